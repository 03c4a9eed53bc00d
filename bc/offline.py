"""`trainer_type: bc`: cloning with no environment. Its steps are gradient updates."""

from typing import Any, cast

import torch

from bc.trainer import BCTrainer
from demotools.config.trainers import CloningSettings, OfflineCloningSettings
from demotools.rl.interfaces import Trainer, TrainingContext


class OfflineCloning(Trainer):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        settings = context.settings
        self._demos = context.demos(cast(CloningSettings, settings.behavioral_cloning).demo_path)
        self.settings = cast(OfflineCloningSettings, settings.hyperparameters)
        self.bc = BCTrainer(
            self.policy, self._demos, self.settings, context.rng, settings.max_steps
        )

    @property
    def offline_updates_left(self) -> int:
        return max(self.context.settings.max_steps - self.steps, 0)

    def update_offline(self) -> None:
        if not self.bc.updates_left:  # Resumed with a higher max_steps.
            self.bc.restart(self.offline_updates_left)
        self.context.metrics.add(self.bc.update())
        self.steps += 1
        if not self.offline_updates_left and self.bc.score:
            # When sampled, the clone varies about as much as it fails to explain.
            errors = torch.tensor(self.bc.score["continuous_error"])
            limits = self.settings.min_action_noise, self.settings.max_action_noise
            self.policy.head.set_action_noise(errors.clamp(*limits))

    def report(self) -> dict[str, Any]:
        if not self.bc.score:
            return {}
        held_out = self.bc.validation_steps
        sizes = {"training_steps": len(self._demos.steps) - held_out, "validation_steps": held_out}
        return {"validation": sizes | self.bc.score}
