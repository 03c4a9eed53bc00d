"""Soft actor-critic, for hybrid actions."""

import math
from copy import deepcopy
from typing import Any, cast

import torch
from torch import Tensor, nn

from demotools.config.behavior import SACSettings
from demotools.policy.distributions import HybridDistribution
from demotools.policy.encoders.default import Body
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.batch import CRITIC, Batch, Transitions, View, after, before, to_batch
from demotools.rl.buffers import ReplayBuffer
from demotools.rl.critics import TwinQNetwork
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Adam

_DISCRETE_ENTROPY_SHARE = 0.2  # Of a uniform choice's entropy.

# A reward travels back one step per 1 / tau updates. At first that must be quicker, or the policy
# stops exploring while the values of most states are still noise.
_EARLY_TAU = 0.05
_EARLY_UPDATES = 1000

# A policy that starts out trained waits for the critic, and is then let go of gradually.
_WARM_UP_UPDATES = 500
_TETHERED_UPDATES = 10_000
# Entropy and noise meant for exploring from nothing would drown what such a policy knows.
_TRAINED_ENTROPY_COEFFICIENT = 0.01
_TRAINED_NOISE = 1 / 3


class SAC(ActorCritic):
    squash = "tanh"

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.settings = cast(SACSettings, context.settings.hyperparameters)
        actions, network = self.policy.spec.action_spec, context.settings.network_settings
        self.critic = TwinQNetwork(self.policy.spec, len(self.signals), network)
        self.target_critic = deepcopy(self.critic).requires_grad_(False)
        # One coefficient for the continuous actions, then one for each branch.
        self.log_entropy_coefficients = nn.Parameter(
            torch.full((1 + actions.discrete_size,), math.log(self.settings.init_entcoef))
        )
        self.to(self.device)
        self.critic_optimizer = Adam(self.critic.parameters())
        self.actor_optimizer = Adam([*self.policy.parameters(), self.log_entropy_coefficients])
        self._tracked = list(
            zip(self.target_critic.parameters(), self.critic.parameters(), strict=True)
        )
        self.replay = ReplayBuffer(self.settings.buffer_size, self.sequence_length)
        self._unreviewed = 0
        self._updates_owed = self._signal_updates_owed = 0.0

    @property
    def critic_body(self) -> Body:
        return self.critic.body

    def add_transitions(self, transitions: Transitions) -> None:
        settings, metrics = self.settings, self.context.metrics
        self.replay.add(transitions)
        self._review(len(transitions))
        enough = min(max(settings.batch_size, settings.buffer_init_steps), settings.buffer_size)
        if len(self.replay) < enough:
            return
        self._signal_updates_owed += len(transitions) / settings.reward_signal_steps_per_update
        while self._signal_updates_owed >= 1:
            for signal in self.signals.learning():
                metrics.add(signal.update(self._sample_steps()))
            self._signal_updates_owed -= 1
        self._updates_owed += len(transitions) / settings.steps_per_update
        while self._updates_owed >= 1:
            self._update(self._sample_chunks() if self.policy.memory_size else self._sample_steps())
            self._updates_owed -= 1

    @torch.no_grad()
    def take_over_trained_policy(self) -> None:
        self.policy.set_action_noise(self.policy.action_noise.clamp_max(_TRAINED_NOISE))
        self.log_entropy_coefficients.clamp_(max=math.log(_TRAINED_ENTROPY_COEFFICIENT))
        super().take_over_trained_policy()

    def _review(self, added: int) -> None:
        """New steps join the observation statistics and the logs, a batch at a time."""
        self._unreviewed += added
        if self._unreviewed >= self.settings.batch_size:
            rows = self.replay.newest_rows(self._unreviewed)
            newest = to_batch(self.replay.take(rows), self.device)
            self.policy.inputs.observe(newest.observations)
            self.log_rewards(newest, self.signals.rewards(newest))
            self._unreviewed = 0

    def _sample_steps(self) -> Batch:
        rows = self.context.rng.integers(len(self.replay), size=self.settings.batch_size)
        return to_batch(self.replay.take(rows), self.device)

    def _sample_chunks(self) -> Batch:
        rows, lengths = self.replay.sample_sequences(self.settings.batch_size, self.context.rng)
        return to_batch(self.replay.take(rows), self.device, lengths)

    def _features(self, critic: TwinQNetwork, view: View) -> Tensor:
        return critic.body.forward(self.policy.inputs.forward(view.observations), view.past)

    def _update(self, batch: Batch) -> None:
        metrics, rate = self.context.metrics, self.learning_rate(self.steps)
        features = self._features(self.critic, before(batch, CRITIC))
        metrics.add({"Policy/Learning Rate": rate, **self._update_critic(batch, features, rate)})
        is_warming_up = self.began_trained and self.updates < _WARM_UP_UPDATES
        if self.signals.is_any_on and not is_warming_up:
            metrics.add(self._update_actor(batch, features.detach(), rate))
        if self.cloning:
            metrics.add(self.cloning.update(self.steps, minibatches=1))
        self.updates += 1

    def _act(self, distribution: HybridDistribution) -> tuple[Tensor, Tensor, Tensor]:
        """Sampled continuous actions, each choice's probability, and entropies [N, 1 + B]."""
        raw = distribution.sample_continuous()
        surprise = -self.policy.squashed_log_probs(distribution, raw).sum(dim=1, keepdim=True)
        entropies = torch.cat([surprise, distribution.branch_entropies()], dim=1)
        return self.policy.squash(raw), distribution.choice_log_probs.exp(), entropies

    @torch.no_grad()
    def q_targets(self, batch: Batch) -> Tensor:
        *action, entropies = self._act(self.policy(*after(batch)))
        features = self._features(self.target_critic, after(batch, CRITIC))
        next_q = self.target_critic(features, *action)
        bonus = entropies @ self.log_entropy_coefficients.exp()
        # Centered, or it would be a wage for staying alive (a fine, where entropy is negative).
        next_values = next_q.amin(dim=0) + (bonus - bonus.mean())[:, None]
        return self.signals.td_targets(batch, self.signals.rewards(batch), next_values)

    def _update_critic(self, batch: Batch, features: Tensor, rate: float) -> Metrics:
        choices = self.policy.branches.one_hot(batch.discrete)
        q = self.critic(features, batch.continuous, choices)
        losses = 0.5 * (q - self.q_targets(batch)).square().mean(dim=(1, 2))
        self.critic_optimizer.minimize(losses.sum(), rate)
        early_tau = _EARLY_TAU * _EARLY_UPDATES / max(self.updates, _EARLY_UPDATES)
        with torch.no_grad():
            for target, source in self._tracked:
                target.lerp_(source, max(self.settings.tau, early_tau))
            return {
                "Losses/Q1 Loss": losses[0],
                "Losses/Q2 Loss": losses[1],
                "Losses/Value Loss": losses.mean(),
                **self.signals.tagged("Value", q.mean(dim=(0, 1))),
            }

    def _update_actor(self, batch: Batch, features: Tensor, rate: float) -> Metrics:
        distribution = self.policy(*before(batch))
        *action, entropies = self._act(distribution)
        q = (self.critic(features, *action) @ self.signals.shares).amin(dim=0)
        coefficients = self.log_entropy_coefficients.detach().exp()
        policy_loss = -(q + entropies @ coefficients).mean()

        excess = (entropies.detach() - self.target_entropies(batch.action_masks)).mean(dim=0)
        loss = policy_loss + self.log_entropy_coefficients @ excess
        # In units of Q, so that the anchor_loss holds alike under any scale of reward.
        stiffness = q.detach().square().mean().sqrt()
        loss = loss + stiffness * self.anchor_loss(
            batch, distribution, self.updates / _TETHERED_UPDATES
        )
        self.actor_optimizer.minimize(loss, rate)

        figures = {
            "Losses/Policy Loss": policy_loss,
            "Policy/Entropy": entropies.detach().sum(dim=1).mean(),
        }
        if batch.continuous.shape[1]:
            figures["Policy/Continuous Entropy Coeff"] = coefficients[0]
        if batch.discrete.shape[1]:
            figures["Policy/Discrete Entropy Coeff"] = coefficients[1:].mean()
        return figures

    def target_entropies(self, masks: Tensor) -> Tensor:
        # Of the allowed choices only: a target that a mask puts out of reach would raise its
        # coefficient without end.
        allowed = self.policy.branches.total(masks.float()).clamp_min(1)
        continuous = -float(self.policy.spec.action_spec.continuous_size)
        return nn.functional.pad(_DISCRETE_ENTROPY_SHARE * allowed.log(), (1, 0), value=continuous)

    def get_extra_state(self) -> dict[str, Any]:
        state = super().get_extra_state()
        if self.settings.save_replay_buffer and len(self.replay):
            state["replay"] = self.replay.saved()
        return state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        if "replay" in state:
            self.replay.restore(state["replay"])
