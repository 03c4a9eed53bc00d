"""What the stages of one run share: its config, its folder and its demonstrations."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import dump_config
from demotools.config.networks import NetworkSettings, ResidualOptions
from demotools.config.run import RunConfig
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError, Stopped
from demotools.files import atomic_output
from demotools.interrupts import stop_requests
from demotools.policy.io import load_policy_file
from demotools.policy.paths import CHECKPOINT_NAME, CLONE_FOLDER, SHIPPED_NAME, folder_name
from demotools.policy.precision import mixed_precision
from demotools.policy.runtime import seeded_torch
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.training.behavior import (
    Behavior,
    initial_policy,
    latest_checkpoint,
    require_same_network,
    resumed_behavior,
    with_network_of,
)
from demotools.training.callbacks.checkpoints import Checkpoints
from demotools.training.callbacks.curves import Curves
from demotools.training.callbacks.evaluation import Evaluation
from demotools.training.callbacks.progress import ProgressCallback, ProgressReports
from demotools.training.callbacks.summaries import Summaries, TensorBoard
from demotools.training.charts import Painter
from demotools.training.demo_cache import DemoCache
from demotools.training.mlagents_run import MLAgentsCheckpoint
from demotools.training.run_files import CURVE_NAME, REPORT_NAME, saved_config
from demotools.training.run_folder import RunFolder
from demotools.training.training import Report, Training, TrainingCallback

logger = logging.getLogger(__name__)

_ASKED_NETWORK = "asked_network"
_CLONE_CHECKPOINTS = 1000  # The updates between two, for a clone that RL will start from.


class Run:
    def __init__(
        self,
        config: RunConfig,
        label: str,
        folder: RunFolder,
        demos: DemoCache,
        user_callbacks: Sequence[ProgressCallback] = (),
        callbacks: Sequence[TrainingCallback] = (),
    ) -> None:
        """`label` names the config in messages. `callbacks` come before the usual ones."""
        self.config, self.label, self.folder, self.demos = config, label, folder, demos
        self.options, self._callbacks = config.checkpoint_settings, callbacks
        self._user_callbacks = user_callbacks
        self.rng = np.random.default_rng(config.env_settings.seed)
        self.reports: dict[str, Report] = {}
        self.interrupted, self._painter = False, Painter()
        subfolders = sorted(folder.path.glob("*/")) if self.options.resume else []
        self.checkpoints = {path: each for path in subfolders if (each := latest_checkpoint(path))}
        self._earlier_config = saved_config(folder.path) if self.options.resume else None
        self._names: list[str] = []
        self._trainings: dict[Training, Path] = {}  # With their folders.
        self._saved_config = config.model_copy(deep=True)
        # Running the saved config again must not overwrite or resume by itself.
        saved_options = self._saved_config.checkpoint_settings
        saved_options.resume = saved_options.force = False
        if self._earlier_config:
            saved_options.initialize_from = self._earlier_config.checkpoint_settings.initialize_from

    @contextmanager
    def running(self) -> Iterator[None]:
        """Seeds torch, and turns Ctrl-C into a stop at which each stage saves."""
        with (
            seeded_torch(self.config.env_settings.seed),
            mixed_precision(self.config.torch_settings.bfloat16),
            stop_requests() as stop,
            self._painter,
        ):
            is_complete = False
            try:
                yield
                is_complete = not stop.is_set()
            except Stopped as reason:
                stop.set()
                if reason.args:
                    logger.info("%s", reason)
            finally:
                self.interrupted = stop.is_set()
                if not self.options.inference:
                    are_trained = all(each.is_trained for each in self._trainings)
                    self.folder.end(is_complete and are_trained)
                    if not (is_complete or self.interrupted):
                        self._tell_what_is_saved()
            self._draw_curves()

    def _tell_what_is_saved(self) -> None:
        """After an error, for which the caller gets no result."""
        folders = filter(None, map(self.folder_of, self._trainings))
        if saved := [str(folder) for folder in folders if (folder / CHECKPOINT_NAME).is_file()]:
            logger.info(f"A checkpoint is in {', '.join(saved)}. --resume continues from it.")

    def result(self) -> dict[str, Any]:
        return {
            "folder": str(self.folder.path),
            "saved": bool(self._trainings) and not self.folder.keeps_earlier_run,
            "interrupted": self.interrupted,
            "behaviors": self.reports,
        }

    def behaviors(self, found: Mapping[str, BehaviorInfo]) -> dict[str, Behavior]:
        """By the environment's names for them, which may not be the config's."""
        is_the_only_one = len(found) + len(self._names) == 1
        unused, behaviors = self.config.behaviors.keys() - {*found, *self._names}, {}
        for env_name, info in found.items():
            name, settings = self.config.behavior_for(env_name, is_the_only_one)
            if unused and settings is self.config.default_settings:
                logger.warning(
                    f"{self.label}: '{name}' has no section, so it gets the defaults. These "
                    f"sections are unused so far: {', '.join(sorted(unused)[:8])}."
                )
            behaviors[env_name] = self.behavior(name, settings, info)
        self.claim([behavior.name for behavior in behaviors.values()])
        return behaviors

    def claim(self, names: list[str]) -> None:
        self._names += names
        folders = list(map(folder_name, self._names))
        if shared := [name for name in folders if folders.count(name) > 1]:
            raise DemotoolsError(
                f"{self.label}: two behaviors would share the folder {shared[0]}. Give each its "
                "own name under `behaviors:`."
            )

    def behavior(self, name: str, settings: BehaviorSettings, info: BehaviorInfo) -> Behavior:
        folder = self.folder.behavior_folder(name)
        asked = {_ASKED_NETWORK: settings.network_settings.model_dump(mode="json")}
        if resumed := self.checkpoints.get(folder):
            behavior = resumed_behavior(name, settings, info, resumed)
            if self.options.inference and (shipped := folder / SHIPPED_NAME).is_file():
                behavior = replace(behavior, start=load_policy_file(shipped))
            config = self._earlier_config
            earlier = (config.behaviors.get(name) or config.default_settings) if config else None
            first_asked = earlier.network_settings if earlier else None
            if _ASKED_NETWORK in behavior.extras:
                first_asked = NetworkSettings.model_validate(behavior.extras[_ASKED_NETWORK])
            if behavior.start and not self.options.inference:
                require_same_network(behavior.start, settings, first_asked, earlier)
            asked = {_ASKED_NETWORK: first_asked.model_dump(mode="json")} if first_asked else asked
            return replace(behavior, extras=asked | behavior.extras)
        # A behavior that appears late may not have appeared before the run was stopped.
        if self.options.resume and not (
            self._names or self._trainings or (folder / CLONE_FOLDER).is_dir()
        ):
            raise DemotoolsError(
                f"{self.folder.path} has no checkpoint of the behavior '{name}'. Resume with "
                "the run's own configuration.yaml, or use --initialize-from."
            )
        if start := initial_policy(name, settings, self.options, info.spec):
            self.folder.require_kept([] if self.options.inference else [start.path], name)
        return Behavior(name, settings, info, start, extras=asked)

    def training(
        self,
        behavior: Behavior,
        trainer: Trainer,
        shared_state: Callable[[Training], dict[str, Any]] = lambda _: {},
        evaluation_env: EnvFactory | None = None,
    ) -> Training:
        """With the callbacks that log it, evaluate it and save it in its behavior's folder."""
        name, settings = behavior.name, behavior.settings
        folder = self.folder.behavior_folder(name)
        reports = ProgressReports(self._user_callbacks)
        if self.options.inference:
            return Training(name, trainer, [Summaries(settings.summary_freq), reports])
        self._note_true_settings(behavior, trainer)
        if isinstance(behavior.resumed, MLAgentsCheckpoint):
            behavior.resumed.keep_a_copy()
        if settings.threaded:
            self._painter.start_process()
        first = list(self._callbacks)
        if isinstance(trainer, OnlineTrainer):
            seed = self.config.env_settings.seed
            resumed = behavior.extras if behavior.resumed else None
            # A user's callback gets each score with its policy, and may stop the run there.
            may_lag = not self._user_callbacks and trainer.device.type == "cpu"
            first.append(
                Evaluation(trainer, evaluation_env, seed, folder, self.may_save, resumed, may_lag)
            )
        limits = settings.checkpoint_interval, settings.keep_checkpoints
        last = [reports, Checkpoints(folder, *limits, self.may_save, shared_state)]
        return self._open(behavior, trainer, folder, first, last)

    def clone_training(self, behavior: Behavior, trainer: Trainer) -> Training:
        """For the clone that RL starts from, which has a folder of its own."""
        folder = self.folder.behavior_folder(behavior.name) / CLONE_FOLDER
        checkpoints = Checkpoints(folder, _CLONE_CHECKPOINTS, 0, self.may_save, lambda _: {})
        reports = ProgressReports(self._user_callbacks, precedes_rl=True)
        return self._open(behavior, trainer, folder, [], [reports, checkpoints])

    def _open(
        self,
        behavior: Behavior,
        trainer: Trainer,
        folder: Path,
        first: Sequence[TrainingCallback],
        last: Sequence[TrainingCallback],
    ) -> Training:
        self.folder.begin([behavior.name, *self._names])
        if self.folder.is_new:
            self.may_save()
        logs = [
            Summaries(behavior.settings.summary_freq),
            TensorBoard(folder, trainer.context.settings, trainer.steps),
            Curves(behavior.extras),
        ]
        training = Training(behavior.name, trainer, [*first, *logs, *last], behavior.extras)
        self._trainings[training] = folder
        _ = training.is_exportable  # Warns now of what would otherwise come out at the end.
        return training

    def _note_true_settings(self, behavior: Behavior, trainer: Trainer) -> None:
        """A policy that came from elsewhere has its own network, whatever the config asks for."""
        settings, policy = behavior.settings.model_copy(deep=True), trainer.policy
        settings.network_settings = with_network_of(policy, settings.network_settings)
        if settings.policy.residual and policy.config.residual:
            options = policy.config.residual.model_dump(include=set(ResidualOptions.model_fields))
            settings.policy.residual = ResidualOptions(**options)
        if settings.model_dump() != behavior.settings.model_dump():
            self._saved_config.behaviors[behavior.name] = settings

    def may_save(self, may_replace: bool = True) -> bool:
        if self.folder.keeps_earlier_run and not may_replace:
            return False
        is_trained = any(training.is_trained for training in self._trainings)
        return self.folder.admit(dump_config(self._saved_config), is_trained)

    def clone_report(self, name: str) -> Report | None:
        """That of the clone that RL started from, even if the run has been resumed since."""
        path = self.folder.behavior_folder(name) / CLONE_FOLDER / REPORT_NAME
        with suppress(OSError, ValueError):
            return {
                key: value for key, value in json.loads(path.read_bytes()).items() if key != "curve"
            }
        return None

    def folder_of(self, training: Training) -> Path | None:
        """None if nothing of the training was saved."""
        return None if self.folder.keeps_earlier_run else self._trainings.get(training)

    def _draw_curves(self) -> None:
        latest = {training.name: training for training in self._trainings}
        if latest and not self.folder.keeps_earlier_run:
            charts = [Curves.of(training).chart(training) for training in latest.values()]
            picture = self._painter.png_of(charts)
            with atomic_output(self.folder.path / CURVE_NAME) as scratch:
                scratch.write_bytes(picture)
