"""`behavioral_cloning:` inside PPO and SAC: pretraining, then updates that fade out."""

from collections.abc import Iterator
from typing import cast

from torch import Tensor, nn

from bc.batches import BatchMaker
from bc.loss import cloning_loss
from bc.samplers import sampler_for
from bc.trainer import BCTrainer
from demotools.config.trainers import (
    CloningSettings,
    OfflineCloningSettings,
    PPOSettings,
    SACSettings,
)
from demotools.policy.residual import ResidualPolicy
from demotools.rl.demo_replay import residual_inputs_of
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Optimizer


class CloningUpdate(nn.Module):
    """A residual actor is pulled back to its frozen clone, on the demonstrated observations."""

    def __init__(self, settings: CloningSettings, context: TrainingContext) -> None:
        super().__init__()
        self._settings, self._context = settings, context
        self._demos = context.demos(settings.demo_path)
        self._sampler = sampler_for(
            BatchMaker(context.policy, self._demos),
            self._demos.steps,
            context.rng,
            self._demos.episode_weights(0),
        )
        trainer = cast(PPOSettings | SACSettings, context.settings.hyperparameters)
        self._rate = trainer.learning_rate * settings.strength
        self._batch_size = min(settings.batch_size or trainer.batch_size, len(self._demos.steps))
        # Pretraining would overwrite what an earlier run has learned beyond the demonstrations.
        pretrains = settings.strength > 0 and not context.policy_is_trained
        updates = settings.pretrain_updates if pretrains else 0
        self.bc = BCTrainer(
            context.policy, self._demos, OfflineCloningSettings(), context.rng, updates
        )
        self.optimizer = Optimizer({"policy": context.policy})
        if isinstance(context.policy, ResidualPolicy) and settings.strength:
            self._residual_inputs = residual_inputs_of(self._demos, context.policy)

    @property
    def pretraining_left(self) -> int:
        return self.bc.updates_left

    def pretrain(self) -> Metrics:
        return self.bc.update()

    def update(self, step: int, epochs: int = 1, minibatches: int | None = None) -> Metrics:
        remaining = 1 - step / self._settings.steps if self._settings.steps else 1
        if (rate := self._rate * remaining) <= 0:
            return {}
        losses = []
        for loss in self._losses(self._settings.num_epoch or epochs, minibatches):
            self.optimizer.minimize(loss, rate)
            losses.append(loss.detach())
        return {"Losses/Pretraining Loss": sum(losses) / len(losses)}

    def _losses(self, epochs: int, minibatches: int | None) -> Iterator[Tensor]:
        """Each is computed only when it is asked for, and so with the latest weights."""
        steps, size, policy = self._demos.steps, self._batch_size, self._context.policy
        samples = min(self._settings.samples_per_update or len(steps), len(steps))
        per_epoch = min(minibatches or len(steps), max(samples // size, 1))
        for _ in range(epochs):
            if not isinstance(policy, ResidualPolicy):
                yield from (cloning_loss(policy, b) for b in self._sampler.sample(size, per_epoch))
                continue
            for rows in self._context.rng.integers(len(steps), size=(per_epoch, size)):
                actor, inputs = policy.residual, [column[rows] for column in self._residual_inputs]
                yield actor(*inputs).divergence(actor.uncorrected(*inputs)).mean()
