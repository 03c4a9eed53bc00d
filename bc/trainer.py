"""Fits a policy to demonstrations, for `clone` and for pretraining alike."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from bc.loss import cloning_loss
from bc.samplers import pool_of
from bc.validation import Validator, relative_error, split_by_episode
from demotools.config.behavior import OfflineCloningSettings
from demotools.policy.policy import Policy
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import Stateful, TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Adam

# The higher rate fits many steps of few sensors more closely, and overfits anything else.
_RATES_AT_128_UNITS, _FEW_VALUES, _MANY_STEPS = (3e-3, 1e-2), 32, 3000
_BATCH_SIZE = 256
_CAMERA_BATCH_SIZE, _CAMERA_LEARNING_RATE = 64, 1e-3
_WEIGHT_DECAY = 0.02
_HELD_OUT_PHASE = 0.8  # Of the updates.
_FINAL_PHASE_RATE = 0.3
_CHECKS = 50

# Later weights act better than a few validation steps can show, so they win unless clearly worse.
_TOLERATED_RATIO, _TOLERATED_EXCESS = 1.05, 0.02

# The demonstrations count as this many observations, so that RL shifts their statistics slowly.
_STATISTICS_WEIGHT = 1_000_000


class BCTrainer(Stateful):
    """Trains with episodes held out, goes back if that overfits, then finishes on all episodes."""

    saved = ("updates", "total", "held_out", "least_error", "kept_weights", "kept_at", "score")

    def __init__(
        self,
        context: TrainingContext,
        demos: DemoDataset,
        total: int,
        settings: OfflineCloningSettings,
    ) -> None:
        super().__init__()
        self._context, self._demos = context, demos
        policy = context.policy
        self._peak_rate = settings.learning_rate or _suited_rate(policy, len(demos.steps))
        usual_size = _CAMERA_BATCH_SIZE if policy.inputs.images else _BATCH_SIZE
        self._batch_size = settings.batch_size or usual_size
        self._all_steps = pool_of(context, demos, demos.steps)
        fitted = nn.ModuleList(filter(None, [policy.body, policy.head, policy.mixture]))
        self.optimizer = Adam(fitted.parameters(), _WEIGHT_DECAY)
        _, held_out = split_by_episode(demos, settings.validation_fraction, context.rng)
        self.held_out = torch.from_numpy(held_out)
        self._apply_split()
        self.restart(total)

    def restart(self, total: int) -> None:
        """Plan `total` updates from the policy's present weights."""
        self.updates, self.total = 0, total
        self.least_error = math.inf
        self.kept_weights: dict[str, torch.Tensor] = {}
        self.kept_at = 0
        self.score: dict[str, Any] = {}

    def _apply_split(self) -> None:
        steps, held_out = self._demos.steps, self.held_out.numpy()
        is_held_out = np.isin(steps, held_out)
        self._training_steps = pool_of(self._context, self._demos, steps[~is_held_out])
        self.validation_steps = int(is_held_out.sum())
        scored = steps[is_held_out] if self.validation_steps else steps
        self._validator = Validator(self._context, self._demos, steps[~is_held_out], scored)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._apply_split()

    @property
    def _held_out_updates(self) -> int:
        return math.ceil(self.total * (_HELD_OUT_PHASE if self.validation_steps else 1))

    @property
    def updates_left(self) -> int:
        return max(self.total - self.updates, 0)

    def update(self) -> Metrics:
        policy, first_phase = self._context.policy, self._held_out_updates
        if not policy.inputs.count and policy.inputs.normalize:
            self._standardize_inputs()
        if self.updates < first_phase:
            pool, rate = self._training_steps, _cosine(self.updates / first_phase)
        else:
            # If the first phase overfitted early, the last one is cut short in proportion.
            length = (self.total - first_phase) * self.kept_at / first_phase
            pool = self._all_steps
            rate = _FINAL_PHASE_RATE * _cosine((self.updates - first_phase) / max(length, 1))
        self.updates += 1
        if rate <= 0:
            return {}
        loss = cloning_loss(policy, next(pool.sample(self._batch_size)))
        self.optimizer.minimize(loss, rate * self._peak_rate)
        figures: dict[str, Any] = {"Losses/Pretraining Loss": loss}
        is_check_due = self.updates % max(first_phase // _CHECKS, 1) == 0 or self.updates == 10
        if self.updates == first_phase or (self.updates < first_phase and is_check_due):
            figures |= self._check()
        if self.updates == first_phase:
            policy.load_state_dict(self.kept_weights)
            self.kept_weights = {}
        return figures

    def _standardize_inputs(self) -> None:
        weight = max(_STATISTICS_WEIGHT / len(self._demos.steps), 1)
        for batch in self._demos.batches(self._demos.steps):
            self._context.policy.inputs.observe(batch.observations, weight)

    def _check(self) -> dict[str, float]:
        policy = self._context.policy
        score = self._validator.score()
        error = relative_error(score)
        self.least_error = min(self.least_error, error)
        if (
            not self.kept_weights
            or error <= self.least_error * _TOLERATED_RATIO + _TOLERATED_EXCESS
        ):
            self.kept_weights = {name: value.clone() for name, value in policy.state_dict().items()}
            self.kept_at, self.score = self.updates, score
        figures = {"Losses/Validation Loss": score["loss"]}
        for kind in ("accuracy", "continuous_error"):
            title = kind.replace("_", " ").title()
            figures |= {f"Validation/{title} {i}": value for i, value in enumerate(score[kind])}
        return figures


def _suited_rate(policy: Policy, steps: int) -> float:
    low, high = _RATES_AT_128_UNITS
    rate = low
    if policy.body.is_plain:
        share = min(_FEW_VALUES / len(policy.inputs.mean), 1) * min(steps / _MANY_STEPS, 1)
        rate = max(high * share, low)
    rate *= 128 / max(policy.architecture.network.hidden_units, 128)
    return min(rate, _CAMERA_LEARNING_RATE) if policy.inputs.images else rate


def _cosine(progress: float) -> float:
    return 0.5 + 0.5 * math.cos(math.pi * progress) if progress < 1 else 0.0
