"""Proximal policy optimization."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from demotools.config.behavior import PPOSettings
from demotools.policy.distributions import AgentAction, HybridDistribution
from demotools.policy.encoders.default import Body
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.advantages import generalized_advantages
from demotools.rl.batch import CRITIC, Batch, Transitions, View, after, before, to_batch
from demotools.rl.buffers import NO_ROW, ReplayBuffer, split_sequences
from demotools.rl.critics import ValueHeads
from demotools.rl.interfaces import TrainingContext
from demotools.rl.optimizer import Adam
from demotools.rl.schedules import scheduled
from demotools.spec import Array

_FINAL_BETA = 1e-5
_FINAL_EPSILON = 0.1
_ROWS_AT_ONCE = 4096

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
        shares_body = self.settings.shared_critic
        self.own_critic_body = None if shares_body else Body(self.policy.spec, network, relu=True)
        self.critic = ValueHeads(self.critic_body.width, len(self.signals))
        self.to(self.device)
        trained = nn.ModuleList([self.policy, self.critic_body, self.critic])
        self.optimizer = Adam(trained.parameters())
        self._rollout = ReplayBuffer(self.settings.buffer_size, self.sequence_length)

    @property
    def critic_body(self) -> Body:
        return self.own_critic_body or self.policy.body

    @property
    def steps_until_update(self) -> int:
        return self._rollout.capacity - len(self._rollout)

    def add_transitions(self, transitions: Transitions) -> None:
        while len(transitions) >= (room := self.steps_until_update):
            self._rollout.add(transitions[:room])
            self._update()
            self._rollout.clear()
            transitions = transitions[room:]
        self._rollout.add(transitions)

    def _update(self) -> None:
        settings, metrics = self.settings, self.context.metrics
        is_warming_up = self.began_trained and self.updates < _WARM_UP_UPDATES
        trains_policy = self.signals.is_any_on and not is_warming_up
        progress = self.steps - len(self._rollout), self.context.settings.max_steps
        rate = self.learning_rate(progress[0])
        beta = scheduled(settings.beta_schedule, settings.beta, _FINAL_BETA, *progress)
        epsilon = scheduled(settings.epsilon_schedule, settings.epsilon, _FINAL_EPSILON, *progress)
        metrics.add({"Policy/Learning Rate": rate, "Policy/Beta": beta, "Policy/Epsilon": epsilon})

        with torch.no_grad():
            old_log_probs = torch.cat(
                [_log_probs(self.policy(*before(block)), block) for block in self._blocks()]
            )
        for block in self._blocks() if self.policy.inputs.normalize else ():
            self.policy.inputs.observe(block.observations)
        self._update_signals(novelty=False)  # They must have seen the policy that they judge.
        advantages, targets = self._advantages_and_targets(is_warming_up)
        self._update_signals(novelty=True)

        epochs = max(_WARM_UP_EPOCHS, settings.num_epoch) if is_warming_up else settings.num_epoch
        minibatches = self._minibatches(
            epochs, self.policy.memory_size > 0, old_log_probs, advantages[:, None], targets
        )
        for batch, (old_log_prob, advantage, target) in minibatches:
            inputs = self.policy.inputs.forward(batch.observations)
            features = self.critic_body.forward(inputs, before(batch, CRITIC).past)
            if settings.shared_critic and not trains_policy:
                features = features.detach()
            value_loss = nn.functional.mse_loss(self.critic.standardized(features), target)
            figures = {"Losses/Value Loss": value_loss}
            loss = 0.5 * value_loss
            if trains_policy:
                if not settings.shared_critic:
                    features = self.policy.body.forward(inputs, before(batch).past)
                distribution = self.policy.distribution(features, batch.action_masks)
                log_probs, entropy = _log_probs(distribution, batch), distribution.mean_entropy()
                gain, slopes = _clipped_gain(log_probs.detach() - old_log_prob, advantage, epsilon)
                loss = loss.sub((slopes * log_probs).sum()).sub(entropy, alpha=beta)
                if self.began_trained:
                    anchor_loss = self.anchor_loss(
                        batch, distribution, self.steps / _TETHERED_STEPS
                    )
                    loss = loss + _TETHER_STIFFNESS * anchor_loss
                figures |= {"Losses/Policy Loss": gain.abs(), "Policy/Entropy": entropy}
            self.optimizer.minimize(loss, rate)
            metrics.add(figures)

        if self.cloning:
            metrics.add(self.cloning.update(progress[0]))
        self.updates += 1

    def _update_signals(self, novelty: bool) -> None:
        if signals := self.signals.learning(novelty):
            for batch, _ in self._minibatches(self.settings.num_epoch, in_sequences=False):
                for signal in signals:
                    self.context.metrics.add(signal.update(batch))

    def _blocks(self, rows: Array | None = None) -> Iterator[Batch]:
        rows = np.arange(len(self._rollout)) if rows is None else rows
        return (to_batch(block, self.device) for block in self._rollout.blocks(rows))

    def _minibatches(
        self, epochs: int, in_sequences: bool, *columns: Tensor
    ) -> Iterator[tuple[Batch, Sequence[Tensor]]]:
        """Each with its own rows of `columns`."""
        rollout, rng = self._rollout, self.context.rng
        size = min(self.settings.batch_size, len(rollout))
        # Gathering costs about the same for one small minibatch as for several.
        at_once = size * (1 if self.policy.inputs.images else max(_ROWS_AT_ONCE // size, 1))

        def gathered(rows: Array, lengths: Array | None = None) -> tuple[Batch, list[Tensor]]:
            batch = to_batch(rollout.take(rows), self.device, lengths)
            return batch, [column[rows] for column in columns]

        for _ in range(epochs):
            if in_sequences:
                starts = rng.permutation(np.flatnonzero(rollout.starts_sequence))
                yield from starmap(gathered, split_sequences(*rollout.chunks(starts), size))
                continue
            order = rng.permutation(len(rollout))[len(rollout) % size :]
            for batch, own in map(gathered, np.split(order, range(at_once, len(order), at_once))):
                pieces = (column.split(size) for column in (*own, *batch.flat()))
                for parts in zip(*pieces, strict=True):
                    yield Batch.from_flat(parts[len(own) :]), parts[: len(own)]

    def values(self, view: View) -> Tensor:
        return self.critic(self.critic_body(self.policy.inputs(view.observations), view.past))

    @torch.no_grad()
    def _advantages_and_targets(self, is_warming_up: bool) -> tuple[Tensor, Tensor]:
        judged = [(self.signals.rewards(b), self.values(before(b, CRITIC))) for b in self._blocks()]
        rewards, values = map(torch.cat, zip(*judged, strict=True))
        next_values = values[self._rollout.successors]
        lasts = np.flatnonzero(self._rollout.successors == NO_ROW)
        next_values[lasts] = torch.cat([self.values(after(b, CRITIC)) for b in self._blocks(lasts)])
        rollout = to_batch(self._rollout.without_observations(), self.device)
        errors = self.signals.td_targets(rollout, rewards, next_values) - values

        # An untrained critic is little use for bootstrapping, so a warm-up takes whole returns.
        lambd = 1.0 if is_warming_up else self.settings.lambd
        horizon = len(rollout) if is_warming_up else self.context.settings.time_horizon
        ended = rollout.terminated | rollout.truncated
        columns = (errors, rollout.episodes, ended, self.signals.gammas * lambd)
        sums = generalized_advantages(horizon, *(column.cpu().numpy() for column in columns))
        per_signal = torch.from_numpy(sums).to(self.device)

        self.context.metrics.add(self.signals.tagged("Value Estimate", values.mean(dim=0)))
        self.log_rewards(rollout, rewards)
        advantages = per_signal @ self.signals.shares
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        return advantages, self.critic.rescale(per_signal + values, per_signal)


def _log_probs(distribution: HybridDistribution, batch: Batch) -> Tensor:
    return distribution.log_probs(AgentAction(batch.raw_continuous, batch.discrete)).joined()


def _clipped_gain(log_ratios: Tensor, advantages: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """PPO's objective, and its slope by each log probability, which is cheaper than autograd's.

    One ratio per action dimension, as in ML-Agents, to which users' epsilon is tuned.
    """
    ratios = log_ratios.clamp_max(10).exp_()
    gains, clipped_gains = ratios * advantages, ratios.clamp_(1 - epsilon, 1 + epsilon) * advantages
    slopes = gains.masked_fill(gains > clipped_gains, 0).div_(gains.numel())
    return gains.minimum(clipped_gains).mean(), slopes
