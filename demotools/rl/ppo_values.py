"""The part of PPO that POCA replaces: a critic, its estimates for a rollout, and the loss."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from demotools.config.trainers import PPOSettings
from demotools.policy.policy import Policy
from demotools.policy.residual import ResidualPolicy
from demotools.rl import ppo_losses
from demotools.rl.batch import CRITIC, Batch, PolicyInputs, Transitions, next_obs, obs, to_batch
from demotools.rl.buffers import NO_ROW, ReplayBuffer
from demotools.rl.critics import ValueNetwork, critic_backbone
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Metrics
from demotools.spec import Array


class Estimates(NamedTuple):
    """Each is [steps, signals]."""

    rewards: Tensor
    values: Tensor
    discounted_next_values: Tensor
    baselines: Tensor | None = None  # What advantages are measured from, if not the values.


class Targets(NamedTuple):
    """One row for each step of a minibatch."""

    advantages: Tensor
    values: Tensor  # Standardized.
    rows: Tensor  # In the rollout.


def batches_of(rollout: ReplayBuffer, rows: Array, device: torch.device) -> Iterator[Batch]:
    return (to_batch(block, device) for block in rollout.blocks(rows))


class ValueEstimator(Protocol):
    """It is no torch module: the trainer holds `critic`, and so saves it."""

    @property
    def critic(self) -> ValueNetwork: ...

    def add(self, steps: Transitions) -> Transitions:
        """Sees the steps that are about to join the rollout, and returns them as they should."""

    def forget(self, count: int) -> None:
        """The oldest `count` steps have left the rollout."""

    def estimates(self, rollout: ReplayBuffer, steps: Batch) -> Estimates:
        """`steps` is the whole rollout, without its observations."""

    def critic_loss(self, batch: Batch, targets: Targets, weight: float) -> tuple[Tensor, Metrics]:
        """For updates that leave the policy as it is."""

    def loss(
        self, batch: Batch, targets: Targets, anchor: Policy, coefficients: ppo_losses.Coefficients
    ) -> tuple[Tensor, Metrics]:
        """Of the critic and the policy together, since they may share a backbone."""


class AgentValues:
    """The value of an agent's own observations."""

    def __init__(self, context: TrainingContext) -> None:
        self._policy, self._signals = policy, signals = context.policy, context.reward_signals
        settings, backbone = context.hyperparameters(PPOSettings), None
        if isinstance(policy, ResidualPolicy) or not settings.shared_critic:
            network = context.settings.network_settings
            backbone = critic_backbone(policy.encoded_spec, policy.config, network)
        width = (backbone or policy.backbone).output_size
        self.critic = ValueNetwork(backbone, width, len(signals))

    def add(self, steps: Transitions) -> Transitions:
        return steps

    def forget(self, count: int) -> None:
        pass

    def values(self, inputs: PolicyInputs) -> Tensor:
        standardized = ppo_losses.standardized_values(self._policy, self.critic, inputs)
        return self.critic.unstandardized(standardized)

    def estimates(self, rollout: ReplayBuffer, steps: Batch) -> Estimates:
        device = self._policy.device
        batches = batches_of(rollout, np.arange(len(rollout)), device)
        judged = [(self._signals.rewards(b), self.values(obs(b, CRITIC))) for b in batches]
        rewards, values = map(torch.cat, zip(*judged, strict=True))
        next_values = values[rollout.successors]
        lasts = np.flatnonzero(rollout.successors == NO_ROW)
        batches = batches_of(rollout, lasts, device)
        next_values[lasts] = torch.cat([self.values(next_obs(b, CRITIC)) for b in batches])
        return Estimates(rewards, values, self._signals.discounts(steps) * next_values)

    def critic_loss(self, batch: Batch, targets: Targets, weight: float) -> tuple[Tensor, Metrics]:
        return ppo_losses.critic_loss(self._policy, self.critic, batch, targets.values, weight)

    def loss(
        self, batch: Batch, targets: Targets, anchor: Policy, coefficients: ppo_losses.Coefficients
    ) -> tuple[Tensor, Metrics]:
        networks = self._policy, self.critic, anchor
        return ppo_losses.ppo_loss(
            *networks, batch, targets.advantages, targets.values, coefficients
        )
