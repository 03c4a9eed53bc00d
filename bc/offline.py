"""`trainer_type: bc`: cloning with no environment. Its steps are gradient updates."""

from typing import Any, cast

import torch

from bc.trainer import BCTrainer
from demotools.config.behavior import CloningSettings, OfflineCloningSettings
from demotools.rl.interfaces import Trainer, TrainingContext

_NOISE_RANGE = (0.01, 1 / 3)


class OfflineCloning(Trainer):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        settings = context.settings
        self._demos = context.demos(cast(CloningSettings, settings.behavioral_cloning).demo_path)
        hyperparameters = cast(OfflineCloningSettings, settings.hyperparameters)
        self.fit = BCTrainer(context, self._demos, settings.max_steps, hyperparameters)

    @property
    def offline_updates_left(self) -> int:
        return max(self.context.settings.max_steps - self.steps, 0)

    def update_offline(self) -> None:
        if not self.fit.updates_left:  # Resumed with a higher max_steps.
            self.fit.restart(self.offline_updates_left)
        self.context.metrics.add(self.fit.update())
        self.steps += 1
        if not self.offline_updates_left and self.fit.score:
            # When sampled, the clone varies about as much as it fails to explain.
            errors = torch.tensor(self.fit.score["continuous_error"])
            self.policy.set_action_noise(errors.clamp(*_NOISE_RANGE))

    def report(self) -> dict[str, Any]:
        if not self.fit.score:
            return {}
        held_out = self.fit.validation_steps
        sizes = {"training_steps": len(self._demos.steps) - held_out, "validation_steps": held_out}
        return {"validation": sizes | self.fit.score}
