"""Makes each behavior's part of a run, from a checkpoint, another run's policy or nothing."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from demotools.config.behavior import BehaviorSettings
from demotools.config.run import RunConfig
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError
from demotools.fitting import sensor_order
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.policy.growth.transfer import grown
from demotools.policy.io import SavedPolicy, load_policy_file
from demotools.policy.paths import find_policy
from demotools.rl.interfaces import Trainer
from demotools.rl.metrics import MetricsLogger
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.spec import BehaviorSpec
from demotools.training.behavior_run import BehaviorRun
from demotools.training.behavior_training import BehaviorTraining
from demotools.training.builder import build_trainer
from demotools.training.checkpoint import Checkpoint
from demotools.training.demo_cache import DemoCache
from demotools.training.evaluation import Evaluation
from demotools.training.mlagents_run import MLAgentsCheckpoint

logger = logging.getLogger(__name__)

Resumed = Checkpoint | MLAgentsCheckpoint | None


@dataclass
class BehaviorBuilder:
    config: RunConfig
    label: str
    demos: DemoCache
    rng: np.random.Generator
    on_trainer: Callable[[Trainer], None]
    evaluation_factory: EnvFactory | None = None  # None if no copy of the environment can be made.
    has_workers: bool = False
    pretrained: list[tuple[BehaviorSettings, Trainer]] = field(default_factory=list)

    def build(
        self,
        name: str,
        settings: BehaviorSettings,
        info: BehaviorInfo,
        folder: Path,
        resumed: Resumed,
    ) -> BehaviorRun:
        saved = self._saved_policy(name, settings, info.spec, resumed)
        if self.config.checkpoint_settings.inference:
            return _inference_run(name, settings, info.spec, saved)
        try:
            start = resumed if isinstance(resumed, Checkpoint) else saved
            trainer = self._trainer(settings, info, start)
        except ImageTooSmallError as error:
            raise DemotoolsError(f"{self.label}: behaviors.{name}.{error}") from None
        if isinstance(resumed, MLAgentsCheckpoint):
            resumed.keep_a_copy()
            trainer.continue_from(resumed.steps)
        known = saved.policy.unity_runtime if saved else None
        trainer.policy.unity_runtime = info.unity_runtime or known
        self.on_trainer(trainer)
        extras = resumed.extras if resumed else {}
        evaluation = self._evaluation(name, settings, extras.get("evaluation", {}))
        run = BehaviorTraining(name, trainer, folder, extras, evaluation)
        if resumed and run.is_finished:
            logger.warning(
                f"'{name}' already has its {trainer.steps:,} steps. Raise max_steps to train on."
            )
        return run

    def _saved_policy(
        self, name: str, settings: BehaviorSettings, spec: BehaviorSpec, resumed: Resumed
    ) -> SavedPolicy | None:
        if isinstance(resumed, MLAgentsCheckpoint):
            return load_policy_file(resumed.path, spec)
        if resumed:
            return resumed.saved
        options = self.config.checkpoint_settings
        if source := settings.init_path or options.initialize_from:
            return load_policy_file(find_policy(options.locate(source, name), name), spec)
        return None

    def _trainer(
        self, settings: BehaviorSettings, info: BehaviorInfo, start: Checkpoint | SavedPolicy | None
    ) -> Trainer:
        for place, (own, trainer) in enumerate(self.pretrained):
            if own is settings and trainer.policy.spec == info.spec:
                trainer.policy.action_bounds = info.action_bounds
                return self.pretrained.pop(place)[1]
        return build_trainer(settings, info.spec, self.demos, self.rng, start, info.action_bounds)

    def _evaluation(
        self, name: str, settings: BehaviorSettings, resumed: dict[str, Any]
    ) -> Evaluation:
        # An environment that runs in workers may not run here, so that has to be asked for.
        is_wanted = settings.evaluation.episodes or not self.has_workers
        factory = self.evaluation_factory if is_wanted else None
        if settings.evaluation.episodes and not factory:
            logger.warning(
                f"'{name}' is scored on its training episodes. Separate ones need a Python "
                "environment that can be copied, with one behavior and no environment parameters."
            )
        return Evaluation(settings, factory, self.config.env_settings.seed, resumed)


def _inference_run(
    name: str, settings: BehaviorSettings, spec: BehaviorSpec, saved: SavedPolicy | None
) -> BehaviorRun:
    if saved is None:
        raise DemotoolsError(f"'{name}' has no trained policy to play. Train it first.")
    remedy = "Use the one it was trained in."
    sensor_order(saved.policy.spec, str(saved.path), spec, "the environment", remedy)
    return BehaviorRun(name, settings, grown(saved.policy, spec, str(saved.path)), MetricsLogger())
