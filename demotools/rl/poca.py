"""MA-POCA: PPO's actor, with a critic of the whole group and a counterfactual baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from demotools.rl import ppo_losses
from demotools.rl.batch import Batch, GroupStep, Transitions, obs
from demotools.rl.buffers import NO_ROW, in_blocks
from demotools.rl.group_critic import GroupCritic, padded, stacked
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.ppo import PPO, Estimates
from demotools.spec import Array

_BASELINE_WEIGHT = 0.5  # Beside the value loss.


class POCA(PPO):
    """An agent that ends early is credited with the value of the members who go on."""

    learns_from_groups = True
    critic: GroupCritic

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self._groups: list[GroupStep] = []  # By row of the rollout.

    def _make_critic(self) -> GroupCritic:
        return GroupCritic(self.policy, self.context.settings.network_settings, len(self.signals))

    def add_transitions(self, transitions: Transitions) -> None:
        groups = cast(list[GroupStep], transitions.groups)
        self._groups += groups
        of_mates = np.array([step.mate_reward for step in groups], np.float32)
        super().add_transitions(replace(transitions, rewards=transitions.rewards + of_mates))

    def update(self) -> None:
        super().update()
        del self._groups[: len(self.rollout)]

    def _encoded(self, sensors: Sequence[Tensor]) -> Tensor:
        return self.critic.encoder(self.policy.normalizer(sensors))[0]

    def _values_and_baselines(self, batch: Batch, rows: Array) -> tuple[Tensor, Tensor]:
        """Standardized."""
        critic, mates = self.critic, [self._groups[row].mates for row in rows]
        agent = critic.observing(self._encoded(batch.observations))[:, None]
        is_present = torch.ones(len(agent), 1, dtype=torch.bool, device=agent.device)
        if not (joined := [mate for each in mates for mate in each]):
            values = critic.of_sets(agent, is_present)
            return values, values
        encoded = self._encoded(stacked([mate.sensors for mate in joined], self.device))
        actions = stacked([(mate.continuous, mate.discrete) for mate in joined], self.device)
        embedded = torch.cat([critic.observing(encoded), critic.embed_actions(encoded, *actions)])
        others, has_mate = padded(embedded, 2 * [len(each) for each in mates])
        members = torch.cat([agent.repeat(2, 1, 1), others], dim=1)
        both = critic.of_sets(members, torch.cat([is_present.repeat(2, 1), has_mate], dim=1))
        return both[: len(agent)], both[len(agent) :]

    def _survivors_values(self, rows: Array) -> Tensor:
        survivors = [self._groups[row].survivors for row in rows]
        encoded = self._encoded(stacked([s for each in survivors for s in each], self.device))
        sets = padded(self.critic.observing(encoded), list(map(len, survivors)))
        return self.critic.unstandardized(self.critic.of_sets(*sets))

    def _estimates(self, rollout: Batch) -> Estimates:
        judged = [
            (self.signals.rewards(batch), *self._values_and_baselines(batch, rows))
            for rows in in_blocks(np.arange(len(rollout)))
            for batch in self._blocks(rows)
        ]
        rewards, values, baselines = map(torch.cat, zip(*judged, strict=True))
        values, baselines = map(self.critic.unstandardized, (values, baselines))
        goes_on = np.array([bool(step.survivors) for step in self._groups[: len(rollout)]])
        is_last = self.rollout.successors == NO_ROW
        next_values = values[self.rollout.successors]
        next_values[is_last] = 0
        for rows in in_blocks(np.flatnonzero(is_last & goes_on)):
            next_values[rows] = self._survivors_values(rows)
        # Only the task's reward is the group's. A learned one judges the agent's own steps.
        is_shared = torch.tensor([name == "extrinsic" for name in self.signals.by_name])
        discounts = torch.where(
            is_shared.to(self.device), self.signals.gammas, self.signals.discounts(rollout)
        )
        self.context.metrics.add(self.signals.tagged("Baseline Estimate", baselines.mean(dim=0)))
        return Estimates(rewards, values, discounts * next_values, baselines)

    def _loss(
        self,
        batch: Batch,
        columns: Sequence[Tensor],
        coefficients: ppo_losses.Coefficients,
        trains_policy: bool,
    ) -> tuple[Tensor, Metrics]:
        advantages, targets, rows = columns
        value_loss, baseline_loss = (
            nn.functional.mse_loss(each, targets)
            for each in self._values_and_baselines(batch, rows.cpu().numpy())
        )
        loss = coefficients.value * (value_loss + _BASELINE_WEIGHT * baseline_loss)
        metrics = {"Losses/Value Loss": value_loss, "Losses/Baseline Loss": baseline_loss}
        if not trains_policy:
            return loss, metrics
        policy_loss, logged = ppo_losses.policy_loss(
            self.policy(*obs(batch)), self.anchor_policy, batch, advantages, coefficients
        )
        return loss + policy_loss, {**metrics, **logged}
