"""Curiosity (Pathak et al., 2017): the error in predicting what an action leads to.

It is measured in features that are learned by telling the action from its result, so noise that
the agent cannot affect is not in them. Scales are ML-Agents', to which users' `strength` is tuned.
"""

import torch
from torch import Tensor, nn

from demotools.config.behavior import LearnedRewardSettings
from demotools.policy.layers import MLP, linear
from demotools.policy.normalizer import Inputs
from demotools.rl.batch import Batch
from demotools.rl.interfaces import RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Adam
from demotools.rl.rewards.networks import reward_body

_MODEL_UNITS = 256
_FORWARD_SHARE = 0.2


def _model(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(MLP(inputs, _MODEL_UNITS, 1), linear(_MODEL_UNITS, outputs))


class CuriosityReward(RewardSignal):
    settings_type = LearnedRewardSettings
    pays_for_novelty = True

    has_learned: Tensor

    def __init__(self, settings: LearnedRewardSettings, context: TrainingContext) -> None:
        super().__init__(settings, context)
        self._settings, self._context = settings, context
        spec = context.policy.spec
        self._action_sizes = [spec.action_spec.continuous_size, spec.action_spec.mask_size]
        self.inputs = Inputs(spec, settings.network_settings.normalize)
        self.body = reward_body(settings, context)
        self.inverse_model = _model(2 * self.body.width, sum(self._action_sizes))
        self.forward_model = _model(self.body.width + sum(self._action_sizes), self.body.width)
        self.register_buffer("has_learned", torch.zeros(()))
        self.optimizer = Adam(self.to(context.policy.device).parameters())

    def _features(self, batch: Batch) -> list[Tensor]:
        sides = (batch.observations, batch.next_observations)
        return [self.body(self.inputs(observations)) for observations in sides]

    def _surprise(self, batch: Batch, features: Tensor, following: Tensor) -> Tensor:
        choices = self._context.policy.branches.one_hot(batch.discrete)
        predicted = self.forward_model(torch.cat([features, batch.continuous, choices], dim=1))
        return 0.5 * (predicted - following).square().sum(dim=1)

    def rewards(self, batch: Batch) -> Tensor:
        most = 1 / max(abs(self._settings.strength), 1e-8)  # At most 1, after `strength`.
        return self._surprise(batch, *self._features(batch)).clamp_max(most) * self.has_learned

    def update(self, batch: Batch) -> Metrics:
        self.inputs.observe(batch.observations)
        features, branches = self._features(batch), self._context.policy.branches
        continuous, logits = self.inverse_model(torch.cat(features, dim=1)).split(
            self._action_sizes, dim=1
        )
        squared_error = (continuous - batch.continuous).square().sum()
        cross_entropy = -branches.pick(branches.log_softmax(logits), batch.discrete).sum()
        inverse_loss = (squared_error + cross_entropy) / len(batch)
        forward_loss = self._surprise(batch, *features).mean()
        loss = _FORWARD_SHARE * forward_loss + (1 - _FORWARD_SHARE) * inverse_loss
        self.optimizer.minimize(loss, self._settings.learning_rate)
        self.has_learned.fill_(1)
        return {
            "Losses/Curiosity Forward Loss": forward_loss,
            "Losses/Curiosity Inverse Loss": inverse_loss,
        }
