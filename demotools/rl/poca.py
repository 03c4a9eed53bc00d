"""MA-POCA: PPO's actor, with a critic of the whole group and a counterfactual baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from demotools.policy.policy import Policy
from demotools.rl import ppo_losses
from demotools.rl.batch import Batch, GroupStep, Transitions, obs
from demotools.rl.buffers import NO_ROW, ReplayBuffer, in_blocks
from demotools.rl.group_critic import GroupCritic, padded, stacked
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.ppo import PPO
from demotools.rl.ppo_values import Estimates, Targets, batches_of
from demotools.spec import Array

_BASELINE_WEIGHT = 0.5  # Beside the value loss.


class POCA(PPO):
    learns_from_groups = True

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context, GroupValues)


class GroupValues:
    """An agent that ends early is credited with the value of the members who go on."""

    def __init__(self, context: TrainingContext) -> None:
        self._policy, self._signals = context.policy, context.reward_signals
        self._metrics, self._device = context.metrics, context.policy.device
        network = context.settings.network_settings
        self.critic = GroupCritic(self._policy, network, len(self._signals))
        self._groups: list[GroupStep] = []  # By row of the rollout.

    def add(self, steps: Transitions) -> Transitions:
        groups = cast(list[GroupStep], steps.groups)
        self._groups += groups
        of_mates = np.array([step.mate_reward for step in groups], np.float32)
        return replace(steps, rewards=steps.rewards + of_mates)

    def forget(self, count: int) -> None:
        del self._groups[:count]

    def _encoded(self, sensors: Sequence[Tensor]) -> Tensor:
        return self.critic.encoder(self._policy.normalizer(sensors))[0]

    def _values_and_baselines(self, batch: Batch, rows: Array) -> tuple[Tensor, Tensor]:
        """Standardized."""
        critic, mates = self.critic, [self._groups[row].mates for row in rows]
        agent = critic.observing(self._encoded(batch.observations))[:, None]
        is_present = torch.ones(len(agent), 1, dtype=torch.bool, device=agent.device)
        if not (joined := [mate for each in mates for mate in each]):
            values = critic.of_sets(agent, is_present)
            return values, values
        encoded = self._encoded(stacked([mate.sensors for mate in joined], self._device))
        actions = stacked([(mate.continuous, mate.discrete) for mate in joined], self._device)
        embedded = torch.cat([critic.observing(encoded), critic.embed_actions(encoded, *actions)])
        others, has_mate = padded(embedded, 2 * [len(each) for each in mates])
        members = torch.cat([agent.repeat(2, 1, 1), others], dim=1)
        both = critic.of_sets(members, torch.cat([is_present.repeat(2, 1), has_mate], dim=1))
        return both[: len(agent)], both[len(agent) :]

    def _survivors_values(self, rows: Array) -> Tensor:
        survivors = [self._groups[row].survivors for row in rows]
        encoded = self._encoded(stacked([s for each in survivors for s in each], self._device))
        sets = padded(self.critic.observing(encoded), list(map(len, survivors)))
        return self.critic.unstandardized(self.critic.of_sets(*sets))

    def estimates(self, rollout: ReplayBuffer, steps: Batch) -> Estimates:
        judged = [
            (self._signals.rewards(batch), *self._values_and_baselines(batch, rows))
            for rows in in_blocks(np.arange(len(rollout)))
            for batch in batches_of(rollout, rows, self._device)
        ]
        rewards, values, baselines = map(torch.cat, zip(*judged, strict=True))
        values, baselines = map(self.critic.unstandardized, (values, baselines))
        goes_on = np.array([bool(step.survivors) for step in self._groups[: len(rollout)]])
        is_last = rollout.successors == NO_ROW
        next_values = values[rollout.successors]
        next_values[is_last] = 0
        for rows in in_blocks(np.flatnonzero(is_last & goes_on)):
            next_values[rows] = self._survivors_values(rows)
        # Only the task's reward is the group's. A learned one judges the agent's own steps.
        is_shared = torch.tensor([name == "extrinsic" for name in self._signals.by_name])
        discounts = torch.where(
            is_shared.to(self._device), self._signals.gammas, self._signals.discounts(steps)
        )
        self._metrics.add(self._signals.tagged("Baseline Estimate", baselines.mean(dim=0)))
        return Estimates(rewards, values, discounts * next_values, baselines)

    def critic_loss(self, batch: Batch, targets: Targets, weight: float) -> tuple[Tensor, Metrics]:
        value_loss, baseline_loss = (
            nn.functional.mse_loss(each, targets.values)
            for each in self._values_and_baselines(batch, targets.rows.cpu().numpy())
        )
        loss = weight * (value_loss + _BASELINE_WEIGHT * baseline_loss)
        return loss, {"Losses/Value Loss": value_loss, "Losses/Baseline Loss": baseline_loss}

    def loss(
        self, batch: Batch, targets: Targets, anchor: Policy, coefficients: ppo_losses.Coefficients
    ) -> tuple[Tensor, Metrics]:
        loss, metrics = self.critic_loss(batch, targets, coefficients.value)
        policy_loss, logged = ppo_losses.policy_loss(
            self._policy(*obs(batch)), anchor, batch, targets.advantages, coefficients
        )
        return loss + policy_loss, {**metrics, **logged}
