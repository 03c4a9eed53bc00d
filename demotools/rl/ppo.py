"""Proximal policy optimization."""

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap

import numpy as np
import torch
from torch import Tensor

from demotools.config.trainers import PPOSettings
from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy
from demotools.rl import ppo_losses
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.advantages import generalized_advantages
from demotools.rl.batch import Batch, Transitions, obs, split, to_batch
from demotools.rl.buffers import ReplayBuffer, in_blocks, split_sequences
from demotools.rl.critic_states import CriticStates
from demotools.rl.interfaces import TrainingContext
from demotools.rl.optimizer import Optimizer
from demotools.rl.ppo_values import AgentValues, Targets, ValueEstimator
from demotools.rl.residual_inputs import residual_input_filler
from demotools.rl.schedules import learning_rate, quadratic_decay, scheduled
from demotools.spec import Array, SensorKind

_ROWS_AT_ONCE = 4096
_MAX_WEIGHT = 2.0


class PPO(ActorCritic):
    is_on_policy = True

    def __init__(
        self,
        context: TrainingContext,
        estimator: Callable[[TrainingContext], ValueEstimator] = AgentValues,
    ) -> None:
        super().__init__(context)
        self.settings = context.hyperparameters(PPOSettings)
        self.estimator = estimator(context)
        self.critic = self.estimator.critic
        self.to(self.device)
        self.optimizer = Optimizer({"policy": self.policy, "critic": self.critic})
        sequence_length = context.settings.network_settings.sequence_length
        self.rollout = ReplayBuffer(self.settings.buffer_size, sequence_length)
        self._with_residual_inputs = residual_input_filler(self.policy)
        self._critic_states = CriticStates(self.policy, self.critic.backbone)

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        return super().can_train(policy) and policy.has_log_probs

    @classmethod
    def min_initial_noise(cls, hyperparameters: PPOSettings) -> float:
        return hyperparameters.min_initial_noise

    @property
    def steps_until_update(self) -> int:
        return self.rollout.capacity - len(self.rollout)

    @property
    def max_stale_steps(self) -> int:
        """Less than a buffer, since steps that ran past its end would be two updates old."""
        return int(self.rollout.capacity * (15 / 16 if self.context.settings.threaded else 1 / 2))

    def learn(self, transitions: Transitions) -> None:
        if self.is_pretrained and not self.steps:
            self.begin_fine_tuning()
        self.steps += len(transitions)
        transitions = self._critic_states.added_to(self._with_residual_inputs(transitions))
        transitions = self.estimator.add(transitions)
        # Steps past a full buffer start the next one. Their stored `log_prob` keeps that sound.
        while len(transitions) >= (room := self.steps_until_update):
            self.rollout.add(transitions[:room])
            self.update()
            self.estimator.forget(len(self.rollout))
            self.rollout.clear()
            transitions = transitions[room:]
        self.rollout.add(transitions)

    def update(self) -> None:
        settings, metrics, estimator = self.settings, self.context.metrics, self.estimator
        is_warming_up = self.is_pretrained and self.updates < settings.critic_warmup_updates
        step = self.steps - len(self.rollout)
        rate = learning_rate(settings, step, self.context.settings.max_steps)
        coefficients = self.coefficients(step)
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
            advantages, value_targets = self._advantages_and_targets(is_warming_up)
        self._update_signals(novelty=True)

        epochs = max(settings.num_epoch, settings.critic_warmup_epochs * is_warming_up)
        trains_policy = self.signals.is_any_on and not is_warming_up
        columns = weights * advantages, value_targets, torch.arange(len(self.rollout))
        in_sequences = self.policy.lstm_size > 0
        for batch, rows in self._minibatches(epochs, in_sequences, *columns, with_next=False):
            targets = Targets(*rows)
            if trains_policy:
                loss, logged = estimator.loss(batch, targets, self.anchor_policy, coefficients)
            else:
                loss, logged = estimator.critic_loss(batch, targets, coefficients.value)
            self.optimizer.minimize(loss, rate)
            metrics.add(logged)

        if self.cloning:
            metrics.add(self.cloning.update(step, settings.num_epoch))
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

    def _advantages_and_targets(self, is_warming_up: bool) -> tuple[Tensor, Tensor]:
        rollout = to_batch(self.rollout.without_observations(), self.device)
        rewards, values, next_values, baselines = self.estimator.estimates(self.rollout, rollout)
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
        self.signals.log_rewards(rollout, rewards)
        advantages = (
            per_signal if baselines is None else returns - baselines
        ) @ self.signals.shares
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        return advantages, self.critic.rescale(returns, per_signal, self.settings.popart_rate)
