"""One run: its folder, its behaviors, and their orderly end."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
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
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.policy.io import SavedPolicy, load_policy_file
from demotools.policy.paths import CHECKPOINT_NAME, find_policy, folder_name
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.rl.metrics import MetricsLogger
from demotools.rollout.rollout_worker import BehaviorInfo, RolloutWorker
from demotools.rollout.workers.pool import RestartLimits, open_pool
from demotools.spec import BehaviorSpec, require_fit
from demotools.training.behavior_run import BehaviorRun
from demotools.training.behavior_training import BehaviorTraining, CheckpointCallback
from demotools.training.builder import build_trainer, trainer_class
from demotools.training.callbacks import Callback
from demotools.training.checkpoint import Checkpoint
from demotools.training.curriculum import Curriculum
from demotools.training.curves import draw_charts
from demotools.training.demo_cache import DemoCache
from demotools.training.evaluation import Evaluation
from demotools.training.loop import NewBehaviors, TrainingLoop
from demotools.training.mlagents_run import MLAgentsCheckpoint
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
        self._evaluation_factory: EnvFactory | None = None
        self._is_remote = False
        self.on_trainer: Callable[[Trainer], None] = lambda _: None  # Called once it is built.
        self.callbacks: Sequence[Callback] = ()
        self.on_checkpoint: CheckpointCallback = lambda *_: None
        self._pretrained: list[tuple[BehaviorSettings, Trainer]] = []

    def execute(self, factory: EnvFactory | None, ray: str | None = None) -> dict[str, Any]:
        # The behaviors finish inside the other two: they save torch's state, safe from Ctrl-C.
        with seeded_torch(self.config.env_settings.seed), stop_requests() as stop, self._exits:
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
        self._is_remote = is_remote = bool(ray) or env.num_envs > 1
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
            self._evaluation_factory = factory
        if factory.unity and not factory.unity.player:
            self._pretrained = pretrain_ahead(self.config, self.demos, self._rng)
        make_worker = partial(RolloutWorker, factory, seed, None if is_remote else self._device)
        with open_pool(make_worker, env.num_envs, ray, limits) as pool:
            TrainingLoop(pool, self._runs_for, curriculum, self_play).run()

    def _runs_for(self, behaviors: NewBehaviors) -> dict[str, BehaviorRun]:
        is_the_only_one = len(behaviors) + len(self._runs) == 1
        unused = self.config.behaviors.keys() - {*behaviors, *(run.name for run in self._runs)}
        for name in behaviors:
            if (
                unused
                and self.config.behavior_for(name, is_the_only_one)[1]
                is self.config.default_settings
            ):
                logger.warning(
                    f"{self._label}: '{name}' has no section, so it gets the defaults. These "
                    f"sections are unused so far: {', '.join(sorted(unused)[:8])}."
                )
        if not is_the_only_one:
            self._evaluation_factory = None
        runs = {
            name: self._build(*self.config.behavior_for(name, is_the_only_one), info)
            for name, info in behaviors.items()
        }
        self._open(list(runs.values()))
        return runs

    def _build(self, name: str, settings: BehaviorSettings, info: BehaviorInfo) -> BehaviorRun:
        spec, bounds, runtime = info
        options, folder = self._options, self.folder.behavior_folder(name)
        resumed = self._resumed.pop(folder, None)
        # A behavior that appears late may not have appeared before the run was stopped.
        if options.resume and not resumed and not self._runs:
            raise DemotoolsError(
                f"{self.folder.path} has no checkpoint of the behavior '{name}'. Resume with "
                "the run's own configuration.yaml, or use --initialize-from."
            )
        saved, checkpoint = None, resumed if isinstance(resumed, Checkpoint) else None
        if isinstance(resumed, MLAgentsCheckpoint):
            saved = load_policy_file(resumed.path, spec)
        elif checkpoint:
            saved = checkpoint.saved
        elif source := settings.init_path or options.initialize_from:
            saved = load_policy_file(find_policy(options.locate(source, name), name), spec)
        if options.inference:
            return _inference_run(name, settings, spec, saved)
        try:
            ready = (t for own, t in self._pretrained if own is settings and t.policy.spec == spec)
            trainer = next(ready, None) or build_trainer(
                settings, spec, self.demos, self._rng, checkpoint or saved, bounds
            )
        except ImageTooSmallError as error:
            raise DemotoolsError(f"{self._label}: behaviors.{name}.{error}") from None
        if isinstance(resumed, MLAgentsCheckpoint):
            resumed.keep_a_copy()
            trainer.continue_from(resumed.steps)
        trainer.policy.unity_runtime = runtime or (saved.policy.unity_runtime if saved else None)
        self.on_trainer(trainer)
        extras = resumed.extras if resumed else {}
        evaluation = self._evaluation(name, settings, extras.get("evaluation", {}))
        run = BehaviorTraining(name, trainer, folder, extras, evaluation)
        run.on_checkpoint = self.on_checkpoint
        if resumed and run.is_finished:
            logger.warning(
                f"'{name}' already has its {trainer.steps:,} steps. Raise max_steps to train on."
            )
        return run

    def _evaluation(
        self, name: str, settings: BehaviorSettings, resumed: dict[str, Any]
    ) -> Evaluation:
        # An environment that runs in workers may not run here, so that has to be asked for.
        is_wanted = settings.evaluation.episodes or not self._is_remote
        factory = self._evaluation_factory if is_wanted else None
        if settings.evaluation.episodes and not factory:
            logger.warning(
                f"'{name}' is scored on its training episodes. Separate ones need a Python "
                "environment that can be copied, with one behavior and no environment parameters."
            )
        return Evaluation(settings, factory, self.config.env_settings.seed, resumed)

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
            run.callbacks = self.callbacks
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


def _inference_run(
    name: str, settings: BehaviorSettings, spec: BehaviorSpec, saved: SavedPolicy | None
) -> BehaviorRun:
    if saved is None:
        raise DemotoolsError(f"'{name}' has no trained policy to play. Train it first.")
    require_fit(
        saved.policy.spec,
        str(saved.path),
        spec,
        "the environment",
        "Use the one it was trained in.",
    )
    return BehaviorRun(name, settings, saved.policy, MetricsLogger())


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
