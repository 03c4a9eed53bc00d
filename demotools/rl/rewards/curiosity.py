"""Curiosity (Pathak et al., 2017): the error in predicting what an action leads to.

It is measured in features that are learned by telling the action from its result, so noise that
the agent cannot affect is not in them. Scales are ML-Agents', to which users' `strength` is tuned.
"""

import torch
from torch import Tensor, nn

from demotools.config.rewards import CuriositySettings
from demotools.policy.categorical import Branches
from demotools.policy.layers import MLP, linear
from demotools.policy.normalizer import Normalizer
from demotools.rl.batch import Batch
from demotools.rl.interfaces import RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Optimizer
from demotools.rl.rewards.networks import reward_encoder


def forward_errors(
    model: nn.Module, branches: Branches, batch: Batch, features: Tensor, next_features: Tensor
) -> Tensor:
    inputs = torch.cat([features, batch.continuous, branches.one_hot(batch.discrete)], dim=1)
    return 0.5 * (model(inputs) - next_features).square().sum(dim=1)


def inverse_loss(
    model: nn.Module, branches: Branches, batch: Batch, features: Tensor, next_features: Tensor
) -> Tensor:
    predicted = model(torch.cat([features, next_features], dim=1))
    continuous, logits = predicted.split([batch.continuous.shape[1], branches.choices], dim=1)
    cross_entropy = -branches.gather(branches.log_softmax(logits), batch.discrete).sum()
    return ((continuous - batch.continuous).square().sum() + cross_entropy) / len(batch)


class CuriosityReward(RewardSignal):
    settings_type = CuriositySettings
    pays_for_novelty = True

    has_learned: Tensor

    def __init__(self, settings: CuriositySettings, context: TrainingContext) -> None:
        super().__init__(settings, context)
        self._settings = settings
        spec, network = context.policy.encoded_spec, settings.network_settings
        self.branches = Branches(spec.action_spec)
        self.normalizer = Normalizer(spec, network.normalize)
        self.encoder = reward_encoder(spec, network, context.settings.network_settings)
        features, units = self.encoder.output_size, settings.model_units
        actions = spec.action_spec.continuous_size + spec.action_spec.mask_size
        self.inverse_model = nn.Sequential(MLP(2 * features, units, 1), linear(units, actions))
        self.forward_model = nn.Sequential(
            MLP(features + actions, units, 1), linear(units, features)
        )
        self.register_buffer("has_learned", torch.zeros(()))
        self.optimizer = Optimizer(dict(self.to(context.policy.device).named_children()))

    def _features(self, batch: Batch) -> list[Tensor]:
        sides = (batch.observations, batch.next_observations)
        return [self.encoder(self.normalizer(observations)) for observations in sides]

    def rewards(self, batch: Batch) -> Tensor:
        errors = forward_errors(self.forward_model, self.branches, batch, *self._features(batch))
        limit = 1 / max(abs(self._settings.strength), 1e-8)  # At most 1, after `strength`.
        return errors.clamp_max(limit) * self.has_learned

    def update(self, batch: Batch) -> Metrics:
        self.normalizer.update(batch.observations)
        features = self._features(batch)
        inverse = inverse_loss(self.inverse_model, self.branches, batch, *features)
        forward = forward_errors(self.forward_model, self.branches, batch, *features).mean()
        loss = inverse.lerp(forward, self._settings.forward_loss_weight)
        self.optimizer.minimize(loss, self._settings.learning_rate)
        self.has_learned.fill_(1)
        return {"Losses/Curiosity Forward Loss": forward, "Losses/Curiosity Inverse Loss": inverse}
