"""One run: its folder, its behaviors, and their orderly end."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import dump_config
from demotools.config.run import RunConfig
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError, Stopped
from demotools.files import atomic_output
from demotools.format.demo_file import as_paths
from demotools.interrupts import stop_requests
from demotools.policy.paths import CHECKPOINT_NAME, folder_name
from demotools.policy.precision import mixed_precision
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.rollout.rollout_worker import BehaviorInfo, RolloutWorker
from demotools.rollout.workers.pool import RestartLimits, open_pool
from demotools.training.behavior_builder import BehaviorBuilder
from demotools.training.behavior_run import BehaviorRun
from demotools.training.behavior_training import BehaviorTraining, CheckpointCallback
from demotools.training.builder import trainer_class
from demotools.training.callbacks import Callback
from demotools.training.checkpoint import Checkpoint
from demotools.training.curriculum import Curriculum
from demotools.training.curves import draw_charts
from demotools.training.demo_cache import DemoCache
from demotools.training.loop import NewBehaviors, TrainingLoop
from demotools.training.pretraining import pretrain_ahead
from demotools.training.run_folder import CONFIG_NAME, CURVE_NAME, RunFolder
from demotools.training.self_play import SelfPlay

logger = logging.getLogger(__name__)


class Run:
    def __init__(self, config: RunConfig, label: str) -> None:
        self.config, self._label = config, label
        self._options = options = config.checkpoint_settings
        may_exist = options.force or options.inference
        self.folder = RunFolder(
            Path(options.results_dir), options.run_id, options.resume, may_exist
        )
        self._device = choose_device(config.torch_settings.device)
        self._rng = np.random.default_rng(config.env_settings.seed)
        self.demos = DemoCache(self._device)
        latest = sorted(self.folder.path.glob(f"*/{CHECKPOINT_NAME}")) if options.resume else []
        self._resumed = {path.parent: Checkpoint.read(path) for path in latest}
        self._runs: list[BehaviorRun] = []
        self._reports: dict[str, dict[str, Any]] = {}
        self._exits = ExitStack()
        self.on_trainer: Callable[[Trainer], None] = lambda _: None  # Called once it is built.
        self.callbacks: Sequence[Callback] = ()
        self.on_checkpoint: CheckpointCallback = lambda *_: None

    @cached_property
    def _builder(self) -> BehaviorBuilder:
        return BehaviorBuilder(self.config, self._label, self.demos, self._rng, self.on_trainer)

    def execute(self, factory: EnvFactory | None, ray: str | None = None) -> dict[str, Any]:
        # The behaviors finish inside the others: they save torch's state, safe from Ctrl-C.
        with (
            seeded_torch(self.config.env_settings.seed),
            mixed_precision(self.config.torch_settings.bfloat16),
            stop_requests() as stop,
            self._exits,
        ):
            try:
                self._clone() if factory is None else self._train_in(factory, ray)
            except Stopped as reason:
                stop.set()
                if reason.args:
                    logger.info("%s", reason)
        return {
            "folder": str(self.folder.path),
            "saved": bool(self._runs) and not self._options.inference,
            "interrupted": stop.is_set(),
            "behaviors": self._reports,
        }

    def _clone(self) -> None:
        runs: dict[str, BehaviorRun] = {}
        for own_name, settings in _sections_to_clone(self.config, self._label).items():
            is_online = self._options.inference or issubclass(
                trainer_class(settings), OnlineTrainer
            )
            if is_online or not settings.demo_paths:
                raise DemotoolsError(
                    f"{self._label}: '{own_name or 'default_settings'}' needs an environment. Name "
                    "one with --env, such as `--env editor` for Unity."
                )
            path = next(iter(settings.demo_paths.values()))
            demos = self.demos.get(path, settings.demo_actions).demos
            name = own_name or demos.behavior or "Behavior"
            runs[name] = self._build(
                name, settings, BehaviorInfo(demos.spec, demos.action_bounds, demos.unity_runtime)
            )
        self._open(list(runs.values()))
        for run in runs.values():
            run.prepare()

    def _train_in(self, factory: EnvFactory, ray: str | None) -> None:
        env, saved = self.config.env_settings, self._resumed.values()
        self._builder.has_workers = is_remote = bool(ray) or env.num_envs > 1
        if is_remote:
            factory.require_repeatable()
        # A resumed run must not replay its first episodes.
        entropy = np.random.SeedSequence([env.seed, sum(checkpoint.steps for checkpoint in saved)])
        seed = int(entropy.generate_state(1)[0])
        lessons: dict[str, int] = {}
        for checkpoint in saved:
            for name, lesson in checkpoint.extras.get("lessons", {}).items():
                lessons[name] = max(lesson, lessons.get(name, 0))
        curriculum = Curriculum(self.config.environment_parameters or {}, seed, lessons)
        self_play = None if self._options.inference else SelfPlay(self._rng)
        limits = RestartLimits(
            env.max_lifetime_restarts, env.restarts_rate_limit_n, env.restarts_rate_limit_period_s
        )
        # A second Unity needs a port and a process, and the parameters are set by the workers.
        if not (factory.unity or factory.is_borrowed or self.config.environment_parameters):
            self._builder.evaluation_factory = factory
        if factory.unity and not factory.unity.player:
            self._builder.pretrained = pretrain_ahead(self.config, self.demos, self._rng)
        # In a thread, a Python environment and the trainer would take turns at the GIL.
        is_threaded = any(each.threaded for each in self.config.behavior_sections.values())
        is_remote |= is_threaded and factory.is_importable
        make_worker = partial(RolloutWorker, factory, seed, None if is_remote else self._device)
        with open_pool(make_worker, env.num_envs, ray, limits, in_subprocess=is_remote) as pool:
            TrainingLoop(pool, self._runs_for, curriculum, self_play, bool(factory.unity)).run()

    def _runs_for(self, behaviors: NewBehaviors) -> dict[str, BehaviorRun]:
        is_the_only_one = len(behaviors) + len(self._runs) == 1
        if not is_the_only_one:
            self._builder.evaluation_factory = None
        unused = self.config.behaviors.keys() - {*behaviors, *(run.name for run in self._runs)}
        runs = {}
        for name, info in behaviors.items():
            own_name, settings = self.config.behavior_for(name, is_the_only_one)
            if unused and settings is self.config.default_settings:
                logger.warning(
                    f"{self._label}: '{name}' has no section, so it gets the defaults. These "
                    f"sections are unused so far: {', '.join(sorted(unused)[:8])}."
                )
            runs[name] = self._build(own_name, settings, info)
        self._open(list(runs.values()))
        return runs

    def _build(self, name: str, settings: BehaviorSettings, info: BehaviorInfo) -> BehaviorRun:
        options, folder = self._options, self.folder.behavior_folder(name)
        resumed = self._resumed.pop(folder, None)
        # A behavior that appears late may not have appeared before the run was stopped.
        if options.resume and not resumed and not self._runs:
            raise DemotoolsError(
                f"{self.folder.path} has no checkpoint of the behavior '{name}'. Resume with "
                "the run's own configuration.yaml, or use --initialize-from."
            )
        run = self._builder.build(name, settings, info, folder, resumed)
        run.callbacks = self.callbacks
        if isinstance(run, BehaviorTraining):
            run.on_checkpoint = self.on_checkpoint
        return run

    def _open(self, runs: list[BehaviorRun]) -> None:
        """Nothing in the folder changes before this, so a refused run costs no earlier one."""
        folders = [folder_name(run.name) for run in (*self._runs, *runs)]
        if shared := [name for name in folders if folders.count(name) > 1]:
            raise DemotoolsError(
                f"{self._label}: two behaviors would share the folder {shared[0]}. Give each its "
                "own name under `behaviors:`."
            )
        if not (self._runs or self._options.inference):
            self._begin()
            self._exits.callback(self._draw_curves)
        for run in runs:
            run.open()
            self._runs.append(run)
            self._exits.callback(self._finish, run)

    def _begin(self) -> None:
        if not self._options.resume:
            self.folder.clear()
        saved = self.config.model_copy(deep=True)
        # Running the saved config again must not overwrite or resume by itself.
        saved.checkpoint_settings.resume = saved.checkpoint_settings.force = False
        with atomic_output(self.folder.path / CONFIG_NAME) as scratch:
            scratch.write_text(dump_config(saved), encoding="utf-8")

    def _draw_curves(self) -> None:
        charts = [each.chart() for each in self._runs if isinstance(each, BehaviorTraining)]
        if charts:
            draw_charts(charts, self.folder.path / CURVE_NAME)

    def _finish(self, run: BehaviorRun) -> None:
        self._reports = {run.name: run.finish()} | self._reports


def _sections_to_clone(config: RunConfig, label: str) -> Mapping[Any, BehaviorSettings]:
    """The behaviors, or if none of their demos exist, the defaults (under None).

    Old configs came with a section for each of Unity's examples, and users filled in `default`.
    """

    def has_demos(settings: BehaviorSettings) -> bool:
        return any(p.exists() for each in settings.demo_paths.values() for p in as_paths(each))

    behaviors, defaults = config.behaviors, config.default_settings
    if not defaults or any(map(has_demos, behaviors.values())):
        return behaviors
    if behaviors and not has_demos(defaults):
        return behaviors
    if behaviors:
        logger.warning(
            f"{label}: the demos of {', '.join(behaviors)} do not exist, so only the default "
            "section is cloned."
        )
    return {None: defaults}
