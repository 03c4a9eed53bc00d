"""Proximal policy optimization."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from demotools.config.trainers import PPOSettings
from demotools.policy.backbone import Backbone
from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy
from demotools.policy.residual import ResidualPolicy
from demotools.rl import ppo_losses
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.advantages import generalized_advantages
from demotools.rl.batch import (
    CRITIC,
    Batch,
    PolicyInputs,
    Transitions,
    next_obs,
    obs,
    split,
    to_batch,
)
from demotools.rl.buffers import NO_ROW, ReplayBuffer, in_blocks, split_sequences
from demotools.rl.critics import ValueNetwork, critic_backbone
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Optimizer
from demotools.rl.schedules import quadratic_decay, scheduled
from demotools.spec import Array, SensorKind

_ROWS_AT_ONCE = 4096
_MAX_WEIGHT = 2.0


class Estimates(NamedTuple):
    """Each is [steps, signals]."""

    rewards: Tensor
    values: Tensor
    discounted_next_values: Tensor
    baselines: Tensor | None = None  # What advantages are measured from, if not the values.


class PPO(ActorCritic):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.settings = cast(PPOSettings, context.settings.hyperparameters)
        self.critic = self._make_critic()
        self.to(self.device)
        self.optimizer = Optimizer({"policy": self.policy, "critic": self.critic})
        self.rollout = ReplayBuffer(self.settings.buffer_size, self.sequence_length)

    def _make_critic(self) -> ValueNetwork:
        policy, network, backbone = self.policy, self.context.settings.network_settings, None
        if isinstance(policy, ResidualPolicy) or not self.settings.shared_critic:
            backbone = critic_backbone(policy.encoded_spec, policy.config, network)
        return ValueNetwork(backbone, (backbone or policy.backbone).output_size, len(self.signals))

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        return super().can_train(policy) and policy.has_log_probs

    @property
    def critic_backbone(self) -> Backbone | None:
        return self.critic.backbone

    @property
    def steps_until_update(self) -> int:
        return self.rollout.capacity - len(self.rollout)

    @property
    def max_stale_steps(self) -> int:
        """Less than a buffer, since steps that ran past its end would be two updates old."""
        return int(self.rollout.capacity * (15 / 16 if self.context.settings.threaded else 1 / 2))

    def add_transitions(self, transitions: Transitions) -> None:
        """Steps past a full buffer start the next one. Their stored `log_prob` keeps that sound."""
        while len(transitions) >= (room := self.steps_until_update):
            self.rollout.add(transitions[:room])
            self.update()
            self.rollout.clear()
            transitions = transitions[room:]
        self.rollout.add(transitions)

    def update(self) -> None:
        settings, metrics = self.settings, self.context.metrics
        is_warming_up = self.is_pretrained and self.updates < settings.critic_warmup_updates
        step = self.steps - len(self.rollout)
        rate, coefficients = self.learning_rate(step), self.coefficients(step)
        metrics.add(
            {
                "Policy/Learning Rate": rate,
                "Policy/Beta": coefficients.entropy,
                "Policy/Epsilon": coefficients.epsilon,
            }
        )

        weights = self._correct_stale_steps()
        self._update_normalizer()
        self._update_signals(novelty=False)  # They must have seen the policy that they judge.
        with evaluating(self):
            advantages, targets = self._advantages_and_targets(is_warming_up)
        self._update_signals(novelty=True)

        epochs = max(settings.num_epoch, settings.critic_warmup_epochs * is_warming_up)
        trains_policy = self.signals.is_any_on and not is_warming_up
        columns = weights * advantages, targets, torch.arange(len(self.rollout))
        in_sequences = self.policy.lstm_size > 0
        for batch, rows in self._minibatches(epochs, in_sequences, *columns, with_next=False):
            loss, logged = self._loss(batch, rows, coefficients, trains_policy)
            self.optimizer.minimize(loss, rate)
            metrics.add(logged)

        if self.cloning:
            metrics.add(self.cloning.update(step))
        self.updates += 1

    def _update_normalizer(self) -> None:
        if self.policy.normalizer.normalize:
            steps = self.rollout.columns[: len(self.rollout)]
            sensors = (each[:, :0] if each.ndim == 4 else each for each in steps.observations)
            self.policy.update_normalizer([torch.from_numpy(s).to(self.device) for s in sensors])

    def _correct_stale_steps(self) -> Tensor:
        """Decoupled PPO (Hilton et al. 2021). Returns each step's importance weight.

        A step of the policy before would have used up its clipping range in the last update. So its
        ratio is measured from the present policy, and its weight makes up for the difference.
        """
        columns, weights = self.rollout.columns, torch.ones(len(self.rollout), device=self.device)
        stale = np.flatnonzero(columns.policy_version[: len(self.rollout)] < self.policy_version)
        with evaluating(self.policy):
            for rows in in_blocks(stale):
                batch = to_batch(self.rollout.take(rows, with_next=False), self.device)
                present = self.policy(*obs(batch)).log_prob(batch.raw_continuous, batch.discrete)
                weights[rows] = (present - batch.log_prob).sum(dim=1).exp().clamp_max(_MAX_WEIGHT)
                columns.log_prob[rows] = present.cpu().numpy()
        return weights

    @property
    def _batch_size(self) -> int:
        return min(self.settings.batch_size, len(self.rollout))

    def _shuffled_rows(self) -> Array:
        """As many as fill whole minibatches."""
        return self.context.rng.permutation(len(self.rollout))[
            len(self.rollout) % self._batch_size :
        ]

    def _loss(
        self,
        batch: Batch,
        columns: Sequence[Tensor],
        coefficients: ppo_losses.Coefficients,
        trains_policy: bool,
    ) -> tuple[Tensor, Metrics]:
        """`columns` are the batch's advantages, value targets and rows in the rollout."""
        networks, (advantages, targets, _) = (self.policy, self.critic), columns
        if not trains_policy:
            return ppo_losses.critic_loss(*networks, batch, targets, coefficients.value)
        return ppo_losses.ppo_loss(
            *networks, self.anchor_policy, batch, advantages, targets, coefficients
        )

    def coefficients(self, step: int) -> ppo_losses.Coefficients:
        settings, progress = self.settings, (step, self.context.settings.max_steps)
        # In updates, and from the warm-up's end, so that no buffer is too large to be anchored.
        anchored_updates = max(
            settings.anchor_steps / settings.buffer_size, settings.anchor_min_updates
        )
        decay = quadratic_decay(self.updates - settings.critic_warmup_updates, anchored_updates)
        return ppo_losses.Coefficients(
            epsilon=scheduled(
                settings.epsilon_schedule, settings.epsilon, settings.final_epsilon, *progress
            ),
            entropy=scheduled(
                settings.beta_schedule, settings.beta, settings.final_beta, *progress
            ),
            value=settings.value_loss_weight,
            anchor=self.is_pretrained * settings.anchor_strength * decay,
        )

    def _update_signals(self, novelty: bool) -> None:
        if signals := self.signals.learning(novelty):
            for batch, _ in self._minibatches(self.settings.num_epoch, in_sequences=False):
                for signal in signals:
                    self.context.metrics.add(signal.update(batch))

    def _blocks(self, rows: Array | None = None) -> Iterator[Batch]:
        rows = np.arange(len(self.rollout)) if rows is None else rows
        return (to_batch(block, self.device) for block in self.rollout.blocks(rows))

    def _minibatches(
        self, epochs: int, in_sequences: bool, *columns: Tensor, with_next: bool = True
    ) -> Iterator[tuple[Batch, Sequence[Tensor]]]:
        """Each with its own rows of `columns`."""
        rollout, rng, size = self.rollout, self.context.rng, self._batch_size
        # Gathering costs about the same for one small minibatch as for several.
        has_images = self.policy.encoded_spec.sensors_of(SensorKind.IMAGE)
        at_once = size * (1 if has_images else max(_ROWS_AT_ONCE // size, 1))

        def gathered(rows: Array, lengths: Array | None = None) -> tuple[Batch, list[Tensor]]:
            batch = to_batch(rollout.take(rows, with_next), self.device, lengths)
            return batch, [column[rows] for column in columns]

        for _ in range(epochs):
            if in_sequences:
                starts = rng.permutation(np.flatnonzero(rollout.starts_sequence))
                yield from starmap(gathered, split_sequences(*rollout.sequences(starts), size))
                continue
            order = self._shuffled_rows()
            for batch, picked in map(
                gathered, np.split(order, range(at_once, len(order), at_once))
            ):
                pieces = zip(
                    split(batch, size), *(each.split(size) for each in picked), strict=True
                )
                yield from ((piece[0], piece[1:]) for piece in pieces)

    def values(self, inputs: PolicyInputs) -> Tensor:
        standardized = ppo_losses.standardized_values(self.policy, self.critic, inputs)
        return self.critic.unstandardized(standardized)

    def _estimates(self, rollout: Batch) -> Estimates:
        judged = [(self.signals.rewards(b), self.values(obs(b, CRITIC))) for b in self._blocks()]
        rewards, values = map(torch.cat, zip(*judged, strict=True))
        next_values = values[self.rollout.successors]
        lasts = np.flatnonzero(self.rollout.successors == NO_ROW)
        next_values[lasts] = torch.cat(
            [self.values(next_obs(b, CRITIC)) for b in self._blocks(lasts)]
        )
        return Estimates(rewards, values, self.signals.discounts(rollout) * next_values)

    def _advantages_and_targets(self, is_warming_up: bool) -> tuple[Tensor, Tensor]:
        rollout = to_batch(self.rollout.without_observations(), self.device)
        rewards, values, next_values, baselines = self._estimates(rollout)
        errors = rewards + next_values - values

        # An untrained critic is little use for bootstrapping, so a warm-up takes whole returns.
        lambd = 1.0 if is_warming_up else self.settings.lambd
        horizon = len(rollout) if is_warming_up else self.context.settings.time_horizon
        ended = rollout.terminated | rollout.truncated
        columns = (errors, rollout.episode_id, ended, self.signals.gammas * lambd)
        sums = generalized_advantages(horizon, *(column.cpu().numpy() for column in columns))
        per_signal = torch.from_numpy(sums).to(self.device)
        returns = per_signal + values

        explained = ppo_losses.explained_variance(values, returns) @ self.signals.shares
        self.context.metrics.add({"Policy/Explained Variance": explained})
        self.context.metrics.add(self.signals.tagged("Value Estimate", values.mean(dim=0)))
        self.log_rewards(rollout, rewards)
        advantages = (
            per_signal if baselines is None else returns - baselines
        ) @ self.signals.shares
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        return advantages, self.critic.rescale(returns, per_signal, self.settings.popart_rate)
