"""`trainer_type: residual`: off-policy fine-tuning of a frozen policy, through a residual actor."""

from copy import deepcopy

import numpy as np
import torch

from demotools.config.trainers import ResidualSettings
from demotools.policy.layers import frozen_copy
from demotools.policy.policy import Policy
from demotools.policy.precision import has_large_products, quick_products
from demotools.policy.residual import ResidualPolicy
from demotools.rl import residual_losses, sac_losses
from demotools.rl.actor_critic import ActorCritic
from demotools.rl.batch import Transitions, to_batch
from demotools.rl.critics import TwinQ
from demotools.rl.demo_replay import UnbeatenShare, demo_transitions
from demotools.rl.interfaces import TrainingContext
from demotools.rl.n_step import NStepBatch, NStepBuffer
from demotools.rl.optimizer import MovingAverage, Optimizer
from demotools.rl.residual_inputs import residual_input_filler
from demotools.rl.reward_check import RewardCheck
from demotools.rl.schedules import learning_rate

_RETURN_SAMPLES, _RETURN_STEPS, _RETURN_INTERVAL = 2000, 300, 200
_MIN_RETURN_STD, _BATCHES_AT_ONCE = 1e-6, 16


class ResidualTD3(ActorCritic):
    """The policy's own residual actor is the moving average of the one that is trained."""

    saved = (*ActorCritic.saved, "return_std")
    needs_trained_policy = True
    policy: ResidualPolicy
    anchor_policy: ResidualPolicy

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.settings = settings = context.hyperparameters(ResidualSettings)
        self.actor = deepcopy(self.policy.residual)
        self._hold = self.actor.config.hold_steps
        network = context.settings.network_settings
        hidden = [network.hidden_units] * network.num_layers
        self.critic = TwinQ(self.actor.input_size, self.actor.spec, hidden, len(self.signals), True)
        self.target_critic = frozen_copy(self.critic)
        self.to(self.device)
        self._is_large = has_large_products(self.critic, settings.batch_size)
        self.critic_optimizer = Optimizer({"critic": self.critic}, settings.critic_weight_decay)
        self.actor_optimizer = Optimizer({"actor": self.actor})
        self._critic_average = MovingAverage(self.target_critic, self.critic)
        self._actor_average = MovingAverage(self.policy.residual, self.actor)
        self.replay = NStepBuffer(settings.buffer_size, self._hold, self.signals, self.device)
        self._unbeaten = UnbeatenShare(np.empty(0))
        self.demo_replay = self._demo_buffer()
        self._reward_check = RewardCheck.of_demo_replay(context)
        self._with_residual_inputs = residual_input_filler(self.policy)
        self.return_std = 0.0
        self._updates_due = 0.0

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        return isinstance(policy, ResidualPolicy)

    @classmethod
    def max_hold_steps(cls, hyperparameters: ResidualSettings) -> int:
        return hyperparameters.max_hold_steps

    @property
    def steps_until_update(self) -> int:
        """It counts down, or one short rollout would put all later ones out of step."""
        return self.settings.update_interval - self.steps % self.settings.update_interval

    @property
    def max_stale_steps(self) -> int:
        return self.settings.update_interval

    def _demo_buffer(self) -> NStepBuffer | None:
        if not ((replayed := self.context.settings.demo_replay) and replayed.fraction):
            return None
        if not (demos := self.context.demos(replayed.demo_path).as_played()):
            return None
        if self.signals.has_task_reward:
            self._unbeaten = UnbeatenShare(demos.comparable_returns)
        limit = self.actor.config.limit
        buffer = NStepBuffer(len(demos.steps), 1, self.signals, self.device)
        for block in demo_transitions(demos, self.policy):
            base, _ = self.actor.base_action(torch.from_numpy(block.residual_inputs))
            corrections = (block.continuous - base.numpy()) / self.actor.unit.cpu().numpy()
            buffer.add(block, corrections.clip(-limit, limit))
        return buffer

    def learn(self, transitions: Transitions) -> None:
        self.steps += len(transitions)
        if self._reward_check and self._reward_check.finds_stale(transitions):
            self._reward_check, self.demo_replay, self.return_std = None, None, 0.0
        transitions = self._with_residual_inputs(transitions)
        settings, raw = self.settings, torch.from_numpy(transitions.raw_continuous)
        rewards = self.replay.add(transitions, self.actor.correction(raw).numpy())
        newest = to_batch(transitions, self.device)
        self.policy.update_normalizer(newest.observations)
        self.signals.log_rewards(newest, rewards)
        self._unbeaten.add(transitions)
        if len(self.replay) < min(settings.batch_size, settings.buffer_size):
            return
        self._updates_due += len(transitions) / settings.steps_per_update
        is_filled = len(self.replay) >= min(settings.buffer_init_steps, settings.buffer_size)
        while (count := min(int(self._updates_due), _BATCHES_AT_ONCE)) > 0:
            self._updates_due -= count
            for update in range(self.updates, self.updates + count):
                if not is_filled or update % settings.reward_signal_interval == 0:
                    self._update_signals()
                if is_filled and not self.return_std and update % _RETURN_INTERVAL == 0:
                    self.return_std = self._measure_return_std()
            if is_filled:
                with quick_products(self._is_large):
                    self.update(self._sample(count), count)

    @property
    def _replays(self) -> list[NStepBuffer]:
        return [self.replay, *([self.demo_replay] if self.demo_replay else [])]

    def _update_signals(self) -> None:
        if signals := self.signals.learning():
            settings = self.settings
            rows = self.context.rng.integers(len(self.replay), size=settings.batch_size)
            batch = to_batch(self.replay.steps.take(rows), self.device)
            for signal in signals:
                self.context.metrics.add(signal.update(batch))
            for buffer in self._replays:
                buffer.rescore(settings.batch_size * settings.reward_signal_interval)

    def _measure_return_std(self) -> float:
        """Of the discounted returns so far. It stays 0 for as long as no reward has been seen."""
        returns = []
        for buffer in self._replays:
            buffer.rescore(len(buffer))
            returns.append(
                buffer.sample(_RETURN_SAMPLES, _RETURN_STEPS, 1, self.context.rng).returns
            )
        joined = torch.cat(returns) @ self.signals.shares
        # Where every return is alike, their size is all that there is to go by.
        std = float(torch.maximum(joined.std(), 0.1 * joined.abs().mean()))
        return std if std > _MIN_RETURN_STD else 0.0

    def _sample(self, count: int) -> NStepBatch:
        """`count` minibatches, end to end. Each has its share of recorded steps."""
        settings, replayed = self.settings, self.context.settings.demo_replay
        window = -(-settings.n_steps // self._hold) * self._hold, self._hold, self.context.rng
        fraction = replayed.fraction * self._unbeaten.value if replayed and self.demo_replay else 0
        demo_rows = int(settings.batch_size * fraction)
        parts = [self.replay.sample(count * (settings.batch_size - demo_rows), *window)]
        if self.demo_replay and demo_rows:
            parts.append(self.demo_replay.sample(count * demo_rows, *window))
        columns = (
            torch.cat([each.unflatten(0, (count, len(each) // count)) for each in column], dim=1)
            for column in zip(*parts, strict=True)
        )
        rows = NStepBatch(*(column.flatten(0, 1) for column in columns))
        return rows._replace(returns=rows.returns / (self.return_std or 1))

    def update(self, rows: NStepBatch, count: int = 1) -> None:
        """Makes `count` updates. The target networks move slowly, so one pass serves them all."""
        settings, metrics = self.settings, self.context.metrics
        targets = residual_losses.td_targets(
            self.policy.residual, self.target_critic, rows, settings.target_noise
        )
        columns = targets, self.actor.branches.one_hot(rows.discrete), *rows
        actor_updates = 0
        for target, one_hot, *parts in zip(*(each.chunk(count) for each in columns), strict=True):
            batch = NStepBatch(*parts)
            taken = self.critic(batch.inputs, batch.corrections, one_hot)
            loss, q, logged = sac_losses.critic_loss(taken, target)
            self.critic_optimizer.minimize(loss, settings.critic_learning_rate)
            self.updates += 1
            is_warm = self.updates > settings.critic_warmup_updates and self.return_std
            if is_warm and self.updates % settings.policy_delay == 0:
                self._update_actor(batch)
                actor_updates += 1
        self._critic_average.update(1 - (1 - settings.tau) ** count)
        self._actor_average.update(1 - (1 - settings.actor_tau) ** actor_updates)
        metrics.add({**logged, **self.signals.tagged("Value", q * self.return_std)})

    def _update_actor(self, batch: NStepBatch) -> None:
        settings, anchor = self.settings, self.anchor_policy.residual
        ends = settings.anchor_strength, settings.final_anchor_strength
        progress = min(self.steps / settings.anchor_steps, 1)
        weight = self._hold * float(np.prod(np.power(ends, [1 - progress, progress])))
        loss, logged = residual_losses.actor_loss(
            self.actor,
            anchor,
            self.critic,
            batch,
            self.signals.shares,
            weight,
            settings.choice_weight,
        )
        rate = learning_rate(settings, self.steps, self.context.settings.max_steps)
        self.actor_optimizer.minimize(loss, rate)
        self.context.metrics.add({**logged, "Policy/Learning Rate": rate})
