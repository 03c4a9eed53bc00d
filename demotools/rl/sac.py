"""Soft actor-critic, for hybrid actions."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from demotools.config.trainers import SACSettings
from demotools.policy.categorical import Branches
from demotools.policy.layers import frozen_copy
from demotools.policy.policy import Policy
from demotools.rl import sac_losses
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.batch import CRITIC, Batch, Transitions, concatenate, obs, to_batch
from demotools.rl.buffers import ReplayBuffer
from demotools.rl.critic_states import CriticStates
from demotools.rl.critics import TwinQNetwork
from demotools.rl.demo_replay import demo_transitions, shaped_like
from demotools.rl.interfaces import TrainingContext
from demotools.rl.optimizer import MovingAverage, Optimizer
from demotools.rl.residual_inputs import residual_input_filler
from demotools.rl.reward_check import RewardCheck
from demotools.rl.schedules import learning_rate, quadratic_decay

_UPDATES_PER_ROLLOUT = 4  # Fetching each step by itself would cost about as much as learning it.


class SAC(ActorCritic):
    squash = "tanh"

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.settings = context.hyperparameters(SACSettings)
        policy, network = self.policy, context.settings.network_settings
        replayed = context.settings.demo_replay
        self.branches = Branches(policy.spec.action_spec)
        self.critic = TwinQNetwork(
            policy.encoded_spec,
            policy.config,
            network,
            len(self.signals),
            layer_norm=bool(replayed),
        )
        self.target_critic = frozen_copy(self.critic)
        coefficients = 1 + policy.spec.action_spec.discrete_size
        self.log_entropy_coefficients = nn.Parameter(
            torch.full((coefficients,), math.log(self.settings.init_entcoef))
        )
        self.to(self.device)
        self.critic_optimizer = Optimizer({"critic": self.critic})
        self.actor_optimizer = Optimizer(
            {"policy": policy, "log_entropy_coefficients": self.log_entropy_coefficients}
        )
        self._critic_average = MovingAverage(self.target_critic, self.critic)
        self.replay = ReplayBuffer(self.settings.buffer_size, network.sequence_length)
        self._demos = context.demos(replayed.demo_path).as_played() if replayed else None
        self._demo_rows = (
            int(self.settings.batch_size * replayed.fraction) if replayed and self._demos else 0
        )
        self.demo_replay = ReplayBuffer(
            len(self._demos.steps) if self._demos else 0, network.sequence_length
        )
        self._reward_check = RewardCheck.of_demo_replay(context)
        self._with_residual_inputs = residual_input_filler(policy)
        self._critic_states = CriticStates(policy, self.critic.backbone)
        self._unlogged_steps = 0
        self._updates_due = self._signal_updates_due = 0.0

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        return super().can_train(policy) and policy.samples_through_tanh

    @classmethod
    def min_initial_noise(cls, hyperparameters: SACSettings) -> float:
        return hyperparameters.min_initial_noise

    @property
    def max_stale_steps(self) -> int:
        return math.ceil(_UPDATES_PER_ROLLOUT * self.settings.steps_per_update)

    @torch.no_grad()
    def begin_fine_tuning(self) -> None:
        self.policy.limit_action_noise(self.settings.max_initial_noise)
        self.log_entropy_coefficients.clamp_(max=math.log(self.settings.pretrained_entcoef))
        super().begin_fine_tuning()

    def learn(self, transitions: Transitions) -> None:
        settings, metrics = self.settings, self.context.metrics
        if self.is_pretrained and not self.steps:
            self.begin_fine_tuning()
        self.steps += len(transitions)
        if self._reward_check and self._reward_check.finds_stale(transitions):
            self._reward_check, self._demos, self._demo_rows = None, None, 0
        transitions = self._critic_states.added_to(self._with_residual_inputs(transitions))
        self.replay.add(transitions)
        if self._demos and not len(self.demo_replay):
            for block in demo_transitions(self._demos, self.policy):
                self.demo_replay.add(shaped_like(block, transitions))
        self._log_newest(len(transitions))
        enough = min(max(settings.batch_size, settings.buffer_init_steps), settings.buffer_size)
        if len(self.replay) < enough:
            return
        self._signal_updates_due += len(transitions) / settings.reward_signal_steps_per_update
        while self._signal_updates_due >= 1:
            for signal in self.signals.learning():
                metrics.add(signal.update(self._sample_steps()))
            self._signal_updates_due -= 1
        self._updates_due += len(transitions) / settings.steps_per_update
        while self._updates_due >= 1:
            self.update(self._sample_with_demos())
            self._updates_due -= 1

    def _log_newest(self, added: int) -> None:
        """New steps join the normalizer's statistics and the logs, a batch at a time."""
        self._unlogged_steps += added
        if self._unlogged_steps >= self.settings.batch_size:
            rows = self.replay.newest_rows(self._unlogged_steps)
            newest = to_batch(self.replay.take(rows), self.device)
            self.policy.update_normalizer(newest.observations)
            self.signals.log_rewards(newest, self.signals.rewards(newest))
            self._unlogged_steps = 0

    def _sample_steps(self) -> Batch:
        rows = self.context.rng.integers(len(self.replay), size=self.settings.batch_size)
        return to_batch(self.replay.take(rows), self.device)

    def _sample_with_demos(self) -> Batch:
        rng, size, demo_rows = self.context.rng, self.settings.batch_size, self._demo_rows
        parts, lengths = [], []
        for buffer, count in [(self.replay, size - demo_rows), (self.demo_replay, demo_rows)]:
            if count and self.policy.lstm_size:
                rows, sequence_lengths = buffer.sample_sequences(count, rng)
                parts.append(buffer.take(rows))
                lengths.append(sequence_lengths)
            elif count:
                parts.append(buffer.take(rng.integers(len(buffer), size=count)))
        return to_batch(
            concatenate(parts), self.device, np.concatenate(lengths) if lengths else None
        )

    def update(self, batch: Batch) -> None:
        rate = learning_rate(self.settings, self.steps, self.context.settings.max_steps)
        self.context.metrics.add({"Policy/Learning Rate": rate})
        features, terms = self._update_critic(batch, rate)
        self._update_target_critic()
        is_warming_up = self.is_pretrained and self.updates < self.settings.critic_warmup_updates
        if self.signals.is_any_on and not is_warming_up:
            self._update_actor(batch, features, terms, rate)
        if self.cloning:
            self.context.metrics.add(self.cloning.update(self.steps, minibatches=1))
        self.updates += 1

    @property
    def _entropy_coefficients(self) -> Tensor:
        return self.log_entropy_coefficients.detach().exp()

    def _update_critic(self, batch: Batch, rate: float) -> tuple[Tensor, Tensor]:
        """Returns the critic's features and terms, for the actor's update."""
        outcomes = self.signals.rewards(batch), self.signals.discounts(batch)
        features = sac_losses.critic_features(self.policy, self.critic, obs(batch, CRITIC))
        targets = sac_losses.td_targets(
            self.policy, self.target_critic, batch, *outcomes, self._entropy_coefficients
        )
        terms = self.critic.terms(features, batch.continuous)
        taken = self.critic.weighed(terms, self.branches.one_hot(batch.discrete))
        loss, q, metrics = sac_losses.critic_loss(taken, targets)
        self.critic_optimizer.minimize(loss, rate)
        self.context.metrics.add({**metrics, **self.signals.tagged("Value", q)})
        return features.detach(), terms.detach()

    def _update_target_critic(self) -> None:
        settings = self.settings
        early_tau = settings.initial_tau / max(self.updates / settings.initial_tau_updates, 1)
        self._critic_average.update(max(settings.tau, early_tau))

    def _update_actor(self, batch: Batch, features: Tensor, terms: Tensor, rate: float) -> None:
        settings, coefficients = self.settings, self._entropy_coefficients
        decay = quadratic_decay(
            self.updates - settings.critic_warmup_updates, settings.anchor_updates
        )
        weights = (
            self.signals.shares,
            coefficients,
            self.is_pretrained * settings.anchor_strength * decay,
        )
        networks = self.policy, self.critic, self.anchor_policy
        size = batch.continuous.shape[1]
        loss, entropies, metrics = sac_losses.actor_loss(
            *networks, batch, features, *weights, known_terms=None if size else terms
        )
        gradients = self.actor_optimizer.gradients(loss)
        targets = sac_losses.target_entropies(
            self.branches, batch.action_masks, size, settings.discrete_target_entropy
        )
        gradients[self.log_entropy_coefficients] = sac_losses.entropy_coefficient_gradient(
            entropies, targets
        )
        self.actor_optimizer.step(gradients, rate)

        self.context.metrics.add(metrics)
        if size:
            self.context.metrics.add({"Policy/Continuous Entropy Coeff": coefficients[0]})
        if batch.discrete.shape[1]:
            self.context.metrics.add({"Policy/Discrete Entropy Coeff": coefficients[1:].mean()})

    def get_extra_state(self) -> dict[str, Any]:
        state = super().get_extra_state()
        if self.settings.save_replay_buffer and len(self.replay):
            state["replay"] = self.replay.saved()
        return state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        if "replay" in state:
            self.replay.restore(state["replay"])
