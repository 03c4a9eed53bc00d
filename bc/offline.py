"""`trainer_type: bc`: cloning with no environment. Its steps are gradient updates."""

from typing import Any, cast

import numpy as np

from bc.batches import require_labels
from bc.trainer import BCTrainer
from demotools.config.trainers import CloningSettings, OfflineCloningSettings
from demotools.policy.policy import Policy
from demotools.policy.residual import ResidualPolicy
from demotools.report.rating import verdict_from
from demotools.report.verdict import evidence_of, stored_form
from demotools.rl.interfaces import Trainer, TrainingContext
from demotools.rollout.policy_actor import actor_for


class OfflineCloning(Trainer):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        settings = context.settings
        self._demos = context.demos(cast(CloningSettings, settings.behavioral_cloning).demo_path)
        require_labels(self._demos)
        cloning = cast(OfflineCloningSettings, settings.hyperparameters)
        self.bc = BCTrainer(self.policy, self._demos, cloning, context.rng, settings.max_steps)

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        return not isinstance(policy, ResidualPolicy)

    @property
    def skipped_steps(self) -> int:
        return self.bc.skipped_updates

    @property
    def offline_updates_left(self) -> int:
        return max(self.context.settings.max_steps - self.skipped_steps - self.steps, 0)

    def update_offline(self) -> None:
        if not self.bc.updates_left:  # Resumed with a higher max_steps.
            self.bc.restart(self.offline_updates_left)
        self.context.metrics.add(self.bc.update())
        self.steps += 1
        if self.bc.updates == self.bc.first_phase:  # The last moment with episodes held out.
            self.bc.score["verdict"] = self._verdict()
        if self.bc.score and not self.offline_updates_left:
            self.bc.set_action_noise()

    def _verdict(self) -> dict[str, Any]:
        demos, actor = self._demos, actor_for(self.policy.without_cameras(), deterministic=True)
        is_held_out = np.isin(demos.steps, self.bc.held_out.numpy())
        steps = demos.steps[is_held_out], demos.steps[~is_held_out]
        evidence = evidence_of(demos.demos, actor, *steps, demos.episode_checksums, self.bc.total)
        self.policy.evidence = stored_form(evidence, demos.episode_checksums)
        return verdict_from(evidence)

    def report(self) -> dict[str, Any]:
        if not self.bc.score:
            return {}
        score, held_out = dict(self.bc.score), self.bc.validation_steps
        verdict = {"verdict": score.pop("verdict")} if "verdict" in score else {}
        sizes = {"training_steps": len(self._demos.steps) - held_out, "validation_steps": held_out}
        return {"validation": sizes | score} | verdict
