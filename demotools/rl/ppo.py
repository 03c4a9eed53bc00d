"""Proximal policy optimization."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn

from demotools.config.behavior import PPOSettings
from demotools.nn.adam import Adam
from demotools.nn.critics import ValueNetwork
from demotools.nn.distribution import AgentAction, HybridDistribution
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.advantages import generalized_advantages
from demotools.rl.batch import Batch, Transitions, TransitionStore, in_blocks, to_batch
from demotools.rl.interfaces import TrainingContext
from demotools.rl.schedules import scheduled

_FINAL_BETA = 1e-5
_FINAL_EPSILON = 0.1

# A policy that starts out trained waits for the critic, and is then let go of gradually.
_WARM_UP_UPDATES = 2
_WARM_UP_EPOCHS = 10
_TETHERED_STEPS = 50_000
_TETHER_STIFFNESS = 0.1  # In units of the advantages' spread.


class PPO(ActorCritic):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.settings = cast(PPOSettings, context.settings.hyperparameters)
        network = context.settings.network_settings
        self.critic = ValueNetwork(self.policy.inputs.width, len(self.signals), network).to(
            self.device
        )
        self.optimizer = Adam([*self.policy.parameters(), *self.critic.parameters()])
        self._rollout = TransitionStore(self.settings.buffer_size)

    def absorb(self, transitions: Transitions) -> None:
        while len(transitions) >= (room := self._rollout.capacity - len(self._rollout)):
            self._rollout.add(transitions[:room])
            self._update(to_batch(self._rollout.take(slice(None)), self.device))
            self._rollout.clear()
            transitions = transitions[room:]
        self._rollout.add(transitions)

    def _update(self, rollout: Batch) -> None:
        settings, metrics = self.settings, self.context.metrics
        is_warming_up = self.began_trained and self.updates < _WARM_UP_UPDATES
        progress = self.steps - len(rollout), self.context.settings.max_steps
        rate = self.learning_rate(progress[0])
        beta = scheduled(settings.beta_schedule, settings.beta, _FINAL_BETA, *progress)
        epsilon = scheduled(settings.epsilon_schedule, settings.epsilon, _FINAL_EPSILON, *progress)
        metrics.add({"Policy/Learning Rate": rate, "Policy/Beta": beta, "Policy/Epsilon": epsilon})

        with torch.no_grad():
            old_log_probs = in_blocks(lambda block: self._log_probs(block)[0], rollout)
        self.policy.inputs.observe(rollout.observations)
        # Learned rewards go first, so that they have seen the policy that they are to judge.
        for rows in self._minibatches(settings.num_epoch):
            metrics.add(self.signals.update(rollout[rows]))
        advantages, targets = self._advantages_and_targets(rollout, is_warming_up)

        epochs = max(_WARM_UP_EPOCHS, settings.num_epoch) if is_warming_up else settings.num_epoch
        for rows in self._minibatches(epochs):
            batch = rollout[rows]
            values = self.critic.standardized(self.policy.inputs(batch.observations))
            value_loss = nn.functional.mse_loss(values, targets[rows])
            loss = 0.5 * value_loss
            if self.signals.is_any_on and not is_warming_up:
                log_probs, distribution = self._log_probs(batch)
                log_ratios = log_probs - old_log_probs[rows]
                policy_loss = _clipped_loss(log_ratios, advantages[rows, None], epsilon)
                entropy = distribution.mean_entropy()
                tether = self.tether(batch, distribution, self.steps / _TETHERED_STEPS)
                loss = loss + policy_loss - beta * entropy + _TETHER_STIFFNESS * tether
                metrics.add({"Losses/Policy Loss": policy_loss.abs(), "Policy/Entropy": entropy})
            self.optimizer.minimize(loss, rate)
            metrics.add({"Losses/Value Loss": value_loss})

        if self.cloning:
            metrics.add(self.cloning.update(self.steps - len(rollout)))
        self.updates += 1

    def _minibatches(self, epochs: int) -> Iterator[Tensor]:
        rows = self.settings.buffer_size
        size = min(self.settings.batch_size, rows)
        for _ in range(epochs):
            yield from torch.randperm(rows, device=self.device)[: rows - rows % size].split(size)

    @torch.no_grad()
    def _advantages_and_targets(self, rollout: Batch, is_warming_up: bool) -> tuple[Tensor, Tensor]:
        critic, inputs = self.critic, self.policy.inputs
        rewards = in_blocks(self.signals.rewards, rollout)
        values = in_blocks(lambda block: critic(inputs(block.observations)), rollout)
        next_values = in_blocks(lambda block: critic(inputs(block.next_observations)), rollout)
        errors = self.signals.backups(rollout, rewards, next_values) - values

        # An untrained critic is little use for bootstrapping, so a warm-up takes whole returns.
        lambd = 1.0 if is_warming_up else self.settings.lambd
        horizon = len(rollout) if is_warming_up else self.context.settings.time_horizon
        ended = rollout.terminated | rollout.truncated
        columns = (errors, rollout.agents, ended, self.signals.gammas * lambd)
        sums = generalized_advantages(horizon, *(column.cpu().numpy() for column in columns))
        per_signal = torch.from_numpy(sums).to(self.device)

        self.context.metrics.add(self.signals.tagged("Value Estimate", values.mean(dim=0)))
        self.log_rewards(rollout, rewards)
        advantages = per_signal @ self.signals.shares
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        return advantages, self.critic.rescale(per_signal + values, per_signal)

    def _log_probs(self, batch: Batch) -> tuple[Tensor, HybridDistribution]:
        distribution = self.policy(batch.observations, batch.action_masks)
        action = AgentAction(batch.raw_continuous, batch.discrete)
        return distribution.log_probs(action).joined(), distribution


def _clipped_loss(log_ratios: Tensor, advantages: Tensor, epsilon: float) -> Tensor:
    """One ratio per action dimension, as in ML-Agents, to which users' epsilon is tuned."""
    ratios = log_ratios.clamp_max(10).exp()
    with torch.no_grad():
        clipped_gains = ratios.clamp(1 - epsilon, 1 + epsilon) * advantages
    gains = ratios * advantages
    return -torch.where(gains <= clipped_gains, gains, clipped_gains).mean()
