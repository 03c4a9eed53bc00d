"""One run: its folder, its behaviors' sessions, and their orderly end."""

import logging
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import dump_config
from demotools.config.run import RunConfig
from demotools.envs.agent_env import AgentEnv
from demotools.errors import DemotoolsError
from demotools.files import atomic_output
from demotools.format.demo_file import as_paths
from demotools.interrupts import stop_requests
from demotools.nn.runtime import choose_device, seeded_torch
from demotools.nn.vision import ImageTooSmallError
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.spec import BehaviorSpec
from demotools.training.assembly import DemoLibrary, build_trainer, trainer_class
from demotools.training.checkpoint import Checkpoint
from demotools.training.loop import train_offline, train_online
from demotools.training.run_folder import CONFIG_NAME, LATEST_NAME, RunFolder, find_checkpoint
from demotools.training.session import Session

logger = logging.getLogger(__name__)


class Run:
    def __init__(self, config: RunConfig, label: str) -> None:
        self.config, self._label = config, label
        self._options = options = config.checkpoint_settings
        self.folder = RunFolder(
            Path(options.results_dir), options.run_id, options.resume, options.force
        )
        self._device = choose_device(config.torch_settings.device)
        self._rng = np.random.default_rng(config.env_settings.seed)
        self.demos = DemoLibrary(self._device)
        self._sessions: dict[str, Session] = {}
        self._reports: dict[str, dict[str, Any]] = {}
        self._exits = ExitStack()

    def execute(self, env: AgentEnv | None) -> dict[str, Any]:
        # The sessions close inside the other two: they save torch's state, safe from Ctrl-C.
        with seeded_torch(self.config.env_settings.seed), stop_requests() as stop, self._exits:
            if env is None:
                self._clone(stop)
            else:
                self._train_in(env, stop)
        return {
            "folder": str(self.folder.path),
            "interrupted": stop.is_set(),
            "behaviors": self._reports,
        }

    def _clone(self, stop: Event) -> None:
        trainers: dict[str, tuple[str, Trainer]] = {}
        for own_name, settings in self._sections_to_clone().items():
            if issubclass(trainer_class(settings), OnlineTrainer) or not settings.demo_paths:
                raise DemotoolsError(
                    f"{self._label}: '{own_name or 'default_settings'}' trains by "
                    f"{settings.trainer_type}, which needs an environment. Name one with --env."
                )
            path = next(iter(settings.demo_paths.values()))
            demos = self.demos.get(path, settings.demo_actions).demos
            name = own_name or demos.behavior or "Behavior"
            if name not in trainers:
                trainers[name] = name, self._build(name, settings, demos.spec)
        self._begin(trainers)
        for session in self._sessions.values():
            session.start_clock()
            train_offline(session, stop)

    def _sections_to_clone(self) -> dict[str | None, BehaviorSettings]:
        """The behaviors, or if none of their demos exist, the defaults (under None).

        Old configs came with a section for each of Unity's examples, and users filled in `default`.
        """

        def has_demos(settings: BehaviorSettings) -> bool:
            paths = [path for each in settings.demo_paths.values() for path in as_paths(each)]
            return any(path.exists() for path in paths)

        behaviors, defaults = self.config.behaviors, self.config.default_settings
        if not defaults or any(map(has_demos, behaviors.values())):
            return dict(behaviors.items())
        if behaviors and not has_demos(defaults):
            return dict(behaviors.items())
        if behaviors:
            logger.warning(
                f"{self._label}: the demos of {', '.join(behaviors)} do not exist, so only the "
                "default section is cloned."
            )
        return {None: defaults}

    def _train_in(self, env: AgentEnv, stop: Event) -> None:
        def build(behavior: str, is_the_only_one: bool) -> tuple[str, Trainer]:
            name, settings = self.config.behavior_for(behavior, is_the_only_one)
            return name, self._build(name, settings, env.behavior_specs[behavior])

        def session_for(behavior: str) -> Session:
            if behavior not in self._sessions:
                self._open(behavior, *build(behavior, False))
            return self._sessions[behavior]

        known = list(env.behavior_specs)
        self._begin({behavior: build(behavior, len(known) == 1) for behavior in known})
        # Not the run's seed itself: a resumed run must not replay its first episodes.
        train_online(env, env.reset(int(self._rng.integers(2**31))), session_for, stop)

    def _build(self, name: str, settings: BehaviorSettings, spec: BehaviorSpec) -> Trainer:
        latest = self.folder.behavior_folder(name) / LATEST_NAME
        options, start = self._options, None
        if options.resume:
            if not latest.is_file():
                raise DemotoolsError(
                    f"{self.folder.path} has no checkpoint of the behavior '{name}'. Resume with "
                    "the run's own configuration.yaml, or use --initialize-from."
                )
            start = Checkpoint.read(latest)
        elif source := settings.init_path or options.initialize_from:
            start = Checkpoint.read(find_checkpoint(options.locate(source, name), name))
        try:
            return build_trainer(
                settings, spec, self.demos, self._device, self._rng, start, options.resume
            )
        except ImageTooSmallError as error:
            raise DemotoolsError(f"{self._label}: behaviors.{name}.{error}") from None

    def _begin(self, trainers: dict[str, tuple[str, Trainer]]) -> None:
        """Nothing on disk changes before this, so a refused run costs no earlier one."""
        if not self._options.resume:
            self.folder.clear()
        saved = self.config.model_copy(deep=True)
        # Running the saved config again must not overwrite or resume by itself.
        saved.checkpoint_settings.resume = saved.checkpoint_settings.force = False
        with atomic_output(self.folder.path / CONFIG_NAME) as scratch:
            scratch.write_text(dump_config(saved), encoding="utf-8")
        for behavior, (name, trainer) in trainers.items():
            self._open(behavior, name, trainer)

    def _open(self, behavior: str, name: str, trainer: Trainer) -> None:
        folder = self.folder.behavior_folder(name)
        if any(other.folder == folder for other in self._sessions.values()):
            raise DemotoolsError(
                f"{self._label}: two behaviors would share the folder {folder}. Give each its "
                "own name under `behaviors:`."
            )
        session = self._sessions[behavior] = Session(name, trainer, folder)
        if self._options.resume and session.is_finished:
            logger.warning(
                f"'{name}' already has its {trainer.steps:,} steps. Raise max_steps to train on."
            )
        self._exits.callback(lambda: self._reports.update({name: session.finish()}))
