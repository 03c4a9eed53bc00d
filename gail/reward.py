"""The GAIL reward, which pays for imitating and not for staying alive.

A step earns the discriminator's logit, less the mean logit of the policy's recent steps. So an
average step is worth 0, however far the policy is from the demonstrations.

An episode that terminates rests in an absorbing state. A discriminator's best logit for
that one state is the log ratio of how often each side enters it, so it is counted, not learned.
Ending pays while the demonstrator ends more often than the policy, and costs while it ends less.
That ratio fades as the rates approach, and leaves a policy that dawdles. So under on-policy RL it
is also summed over time, like a Lagrange multiplier, into a bonus for ending.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from demotools import plugins
from demotools.config.rewards import GailSettings
from demotools.episode import Ending
from demotools.errors import DemotoolsError
from demotools.policy.categorical import NO_LABEL, Branches
from demotools.policy.normalizer import EncoderInputs, Normalizer
from demotools.rl.batch import Batch
from demotools.rl.interfaces import RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Optimizer
from demotools.rl.rewards.networks import reward_encoder
from demotools.spec import Array, ObservationSpec
from gail.discriminator import Discriminator
from gail.key_rounding import KeyRounding
from gail.losses import discriminator_loss, gradient_penalty

_ENDING_RATE_FLOOR = 1e-3  # Keeps the ratio finite for a side that never ends.
_PENALTY = "Policy/GAIL Grad Mag Loss"


def _absorbing_steps(gamma: float, ending_rate: float, short_episode: float) -> float:
    """For how many steps an ending is paid: the discounted horizon, or an episode if shorter.

    Any positive number leads to the same rate of endings. Too large a one drowns the steps before
    the ending, and the policy then rushes to whichever end is nearest; so short tasks get less.
    """
    episode = 1 / (ending_rate + _ENDING_RATE_FLOOR)
    horizon = 1 / max(1 - gamma, 1 / episode)
    return max(horizon * episode / (episode + short_episode), 1)


class GailReward(RewardSignal):
    settings_type = GailSettings

    updates: Tensor
    policy_logit: Tensor
    policy_ending_rate: Tensor
    ending_bonus: Tensor

    def __init__(self, settings: GailSettings, context: TrainingContext) -> None:
        super().__init__(settings, context)
        self._settings, self._rng = settings, context.rng
        # A replay buffer's rate of endings lags, and without actions a bad ending looks good too.
        trainer = plugins.load_plugin(plugins.TRAINERS, context.settings.trainer_type)
        self._has_bonus = trainer.is_on_policy and settings.use_actions
        self._demos = context.demos(settings.demo_path)
        self._steps = self._demos.steps
        spec = context.policy.encoded_spec
        self.normalizer = Normalizer(spec, settings.network_settings.normalize)
        self.branches = Branches(spec.action_spec)
        if settings.use_actions:
            action = ObservationSpec((spec.action_spec.continuous_size + self.branches.choices,))
            spec = replace(spec, observation_specs=(*spec.observation_specs, action))
            self._steps = self._steps[(self._demos.discrete[self._steps] != NO_LABEL).all(axis=1)]
            if not len(self._steps):
                raise DemotoolsError(
                    f"{self._demos.label} has no step whose discrete actions are all valid, so "
                    "GAIL cannot compare actions. Set `use_actions: false`."
                )
        demonstrated = self._demos.continuous[self._steps]
        self._rounding = KeyRounding(demonstrated, context.policy.device)
        encoder = reward_encoder(spec, settings.network_settings, context.settings.network_settings)
        self.discriminator = Discriminator(
            encoder, settings.vail_size if settings.use_vail else None
        )
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))
        for name in ("policy_logit", "policy_ending_rate", "ending_bonus"):
            self.register_buffer(name, torch.zeros(()))
        self.to(context.policy.device)
        self.optimizer = Optimizer({"discriminator": self.discriminator})

        for batch in self._demos.batches(self._steps) if self.normalizer.normalize else ():
            self.normalizer.update(batch.observations)
        recorded = self._demos.demos
        weights = self._demos.episode_weights(settings.return_weight)
        self._is_weighted = bool(np.ptp(weights))
        self._cumulative_weights = weights[self._demos.episode_of_step[self._steps]].cumsum()
        is_terminated = [ending is Ending.TERMINATED for ending in recorded.endings]
        # Many formats store no endings. Takes that lead to a goal were stopped on reaching it.
        if set(recorded.endings) == {Ending.UNFINISHED} and self._demos.goals.has_goal:
            is_terminated = [True] * len(recorded)
        self._expert_ending_rate = float(weights @ is_terminated / (weights @ recorded.lengths))
        self._absorbing_steps = _absorbing_steps(
            settings.gamma, self._expert_ending_rate, settings.short_episode_steps
        )

    def inputs(self, batch: Batch) -> EncoderInputs[Tensor]:
        """What the discriminator sees. Actions are in [-1, 1] on both sides."""
        inputs = self.normalizer(batch.observations)
        if not self._settings.use_actions:
            return inputs
        continuous = batch.continuous
        if self._settings.round_to_keys:
            continuous = self._rounding(continuous)
        actions = continuous, self.branches.one_hot(batch.discrete)
        return inputs._replace(vector=torch.cat([inputs.vector, *actions], dim=1))

    def rewards(self, batch: Batch) -> Tensor:
        if not self.updates:
            return torch.zeros_like(batch.rewards)
        logits = self.discriminator(self.inputs(batch))
        ending = self._absorbing_steps * (self._absorbing_logit() + float(self.ending_bonus))
        return (logits - self.policy_logit).add_(batch.terminated, alpha=ending)

    def _absorbing_logit(self) -> float:
        expert_rate = self._expert_ending_rate + _ENDING_RATE_FLOOR
        return math.log(expert_rate / (float(self.policy_ending_rate) + _ENDING_RATE_FLOOR))

    def _sample_steps(self, count: int) -> Array:
        if not self._is_weighted:
            return self._steps[self._rng.integers(len(self._steps), size=count)]
        drawn = self._rng.random(count) * self._cumulative_weights[-1]
        return self._steps[self._cumulative_weights.searchsorted(drawn)]

    def update(self, batch: Batch) -> Metrics:
        settings, updates, steps = self._settings, int(self.updates), self._sample_steps(len(batch))
        sides = self.inputs(self._demos.batch(steps)), self.inputs(batch)
        loss, policy_logits, metrics = discriminator_loss(self.discriminator, *sides)
        interval, rows = settings.gradient_penalty_interval, settings.gradient_penalty_batch_size
        if settings.gradient_penalty and updates % interval == 0:
            metrics[_PENALTY] = gradient_penalty(self.discriminator, *sides, rows)
            loss = loss + settings.gradient_penalty * interval * metrics[_PENALTY]
        self.optimizer.minimize(loss, settings.learning_rate)
        if bottleneck := self.discriminator.bottleneck:
            excess = metrics["Losses/GAIL KL Loss"].detach() - settings.vail_information
            bottleneck.beta = (bottleneck.beta + settings.vail_beta_rate * excess).clamp_min(0)

        self.updates.fill_(updates + 1)
        ending_rate = int(batch.terminated.count_nonzero()) / len(steps)
        for mean, newest, window in [
            (self.policy_logit, float(policy_logits.mean()), settings.logit_window),
            (self.policy_ending_rate, ending_rate, settings.termination_window),
        ]:
            share = min(max(1 / (updates + 1), len(steps) / window), 1)
            mean.fill_((1 - share) * float(mean) + share * newest)
        if self._has_bonus:
            step = settings.ending_bonus_rate * len(steps) / settings.termination_window
            bonus = float(self.ending_bonus) + step * self._absorbing_logit()
            self.ending_bonus.fill_(min(max(bonus, 0), settings.max_ending_bonus))
        return metrics
