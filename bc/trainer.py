"""Fits a policy to demonstrations, for `clone` and for pretraining alike."""

import math
from typing import Any

import numpy as np
import torch

from bc.augmentation import Augmentation
from bc.batches import BatchMaker
from bc.loss import cloning_loss, features_of
from bc.samplers import sampler_for
from bc.validation import Validator, has_stalled, held_out_steps, relative_error
from demotools.config.trainers import OfflineCloningSettings
from demotools.policy.heads.base import ActionHead, ActionTargets
from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy, copy_of_weights
from demotools.policy.precision import has_large_products, quick_products
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import Stateful
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Optimizer
from demotools.spec import SensorKind

# The defaults of `batch_size` and `learning_rate`. The higher rate fits many steps of few sensors
# more closely, and overfits anything else.
_RATES_AT_128_UNITS, _FEW_VALUES, _MANY_STEPS = (3e-3, 1e-2), 32, 3000
_BATCH_SIZE = 256
_CAMERA_BATCH_SIZE, _CAMERA_LEARNING_RATE = 64, 1e-3
_FITTED_STEPS, _FITTED_FRAMES = 20_000, 1000
_FIRST_CHECK = 10  # Tiny recordings overfit this soon.
_MAX_CHECK_INTERVAL = 500
# Play goes on improving for some thousands of updates, even where the held-out loss does not.
_MIN_UPDATES_BEFORE_STALL = 4000
_WIND_DOWN = 1.5  # After a stall, the first phase ends at this multiple of its updates so far.


class BCTrainer(Stateful):
    """Trains with episodes held out, goes back if that overfits, then finishes on all episodes."""

    saved = ("updates", "total", "held_out", "best_error", "best_weights", "best_update", "score")

    def __init__(
        self,
        policy: Policy,
        demos: DemoDataset,
        settings: OfflineCloningSettings,
        rng: np.random.Generator,
        total: int,
    ) -> None:
        super().__init__()
        self._maker = BatchMaker(policy, demos, settings.action_delay, settings.skip_pauses)
        self._weights = demos.episode_weights(settings.return_weight, settings.infer_marks)
        self._all_steps = sampler_for(self._maker, demos.steps, rng, self._weights)
        self._augment = Augmentation.of(policy, settings)
        self._demos, self._settings, self._rng = demos, settings, rng
        self._peak_rate = settings.learning_rate or default_learning_rate(policy, len(demos.steps))
        has_images = policy.encoded_spec.sensors_of(SensorKind.IMAGE)
        self._batch_size = settings.batch_size or (
            _CAMERA_BATCH_SIZE if has_images else _BATCH_SIZE
        )
        self._is_large = has_large_products(policy, self._batch_size)
        self.optimizer = Optimizer({"policy": policy}, settings.weight_decay)
        self.skipped_updates = 0
        self.restart(total)

    @property
    def _policy(self) -> Policy:
        """Not an attribute, or its weights would be saved with this module's state too."""
        return self._maker.policy

    def restart(self, total: int) -> None:
        """Plan `total` updates from the policy's present weights."""
        self.updates, self.total = 0, total
        self.best_error, self.best_update = math.inf, 0
        self.best_weights: dict[str, torch.Tensor] = {}
        self.score: dict[str, Any] = {}
        self._held_out_losses: list[float] = []
        fraction, cloned = self._settings.validation_fraction, self._policy.cloned_episodes
        self.held_out = torch.from_numpy(held_out_steps(self._demos, cloned, fraction, self._rng))
        self._apply_split()

    def _apply_split(self) -> None:
        steps, weight = self._demos.steps, self._weights
        is_held_out = np.isin(steps, self.held_out.numpy())
        self._training_steps = sampler_for(self._maker, steps[~is_held_out], self._rng, weight)
        self.validation_steps = int(is_held_out.sum())
        scored = steps[is_held_out] if self.validation_steps else steps
        self._validator = Validator(self._maker, steps[~is_held_out], scored, self._rng)

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "demos": self._demos.checksum,
            "progress": [self.skipped_updates, self._held_out_losses],
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.skipped_updates, self._held_out_losses = state.get("progress", (0, []))
        if state["demos"] in (None, self._demos.checksum):
            super().set_extra_state(state)
            self._apply_split()
        else:  # The saved split and score are of other recordings.
            self.restart(max(state["total"] - state["updates"], 0))

    @property
    def first_phase(self) -> int:
        """Its number of updates."""
        final_fraction = self._settings.final_phase_fraction if self.validation_steps else 0
        return math.ceil(self.total * (1 - final_fraction))

    @property
    def updates_left(self) -> int:
        return max(self.total - self.updates, 0)

    def update(self) -> Metrics:
        policy, first_phase = self._policy, self.first_phase
        if policy.normalizer.lacks_statistics:
            self._fit_normalizer()
        if not self.updates and policy.cloned_episodes == set():
            self._fit_history_and_head()
        if self.updates < first_phase:
            sampler, rate = self._training_steps, _cosine(self.updates / first_phase)
            rate = min(
                rate, (self.updates + 1) / max(self._settings.warmup_fraction * self.total, 1)
            )
        else:
            # If the first phase overfitted early, the last one is cut short in proportion.
            length = (self.total - first_phase) * self.best_update / first_phase
            sampler, progress = self._all_steps, (self.updates - first_phase) / max(length, 1)
            rate = self._settings.final_phase_rate * _cosine(progress)
        self.updates += 1
        if rate <= 0:
            return {}
        with quick_products(self._is_large):
            loss = cloning_loss(policy, next(sampler.sample(self._batch_size)), self._augment)
            self.optimizer.minimize(loss, rate * self._peak_rate)
        metrics: dict[str, Any] = {"Losses/Pretraining Loss": loss.detach()}
        interval = min(first_phase // self._settings.validation_checks or 1, _MAX_CHECK_INTERVAL)
        is_check_due = self.updates % interval == 0 or self.updates == _FIRST_CHECK
        if self.updates == first_phase or (self.updates < first_phase and is_check_due):
            metrics |= self._validate()
            self._wind_down_if_stalled()
        if self.updates == first_phase:
            policy.load_state_dict(self.best_weights)
            self.best_weights = {}
        return metrics

    def _wind_down_if_stalled(self) -> None:
        patience = self._settings.patience
        may_stall = patience and self.validation_steps and self.updates >= _MIN_UPDATES_BEFORE_STALL
        if may_stall and has_stalled(self._held_out_losses, patience):
            total = min(
                math.ceil(self.total * _WIND_DOWN * self.updates / self.first_phase), self.total
            )
            self.skipped_updates += self.total - total
            self.total = total

    def _fit_normalizer(self) -> None:
        # The demonstrations count as many observations, so that RL shifts their statistics slowly.
        weight = max(self._settings.normalizer_weight / len(self._demos.steps), 1)
        is_fitted = bool(self._policy.normalizer.count)
        for batch in self._demos.batches(self._demos.steps):
            self._policy.normalizer.update(batch.observations, weight, only_new_values=is_fitted)

    def _fit_history_and_head(self) -> None:
        policy, steps = self._policy, self._training_steps.steps
        if not policy.history and type(policy.head).fit is ActionHead.fit:
            return
        has_images = policy.encoded_spec.sensors_of(SensorKind.IMAGE)
        steps = steps[:: -(-len(steps) // (_FITTED_FRAMES if has_images else _FITTED_STEPS))]
        with evaluating(policy):
            if policy.history:
                batch = self._maker.batch(steps)
                assert batch.earlier is not None
                policy.history.fit(policy.normalizer.joined_vectors(batch.sensors), batch.earlier)
            batches = sampler_for(self._maker, steps, self._rng).in_order()
            pairs = [(features_of(policy, b, self._augment), b.targets) for b in batches]
            features, targets = zip(*pairs, strict=True)
            columns: Any = (
                None if c[0] is None else torch.cat(c) for c in zip(*targets, strict=True)
            )
            policy.head.fit(torch.cat(features), ActionTargets(*columns))

    def set_action_noise(self) -> None:
        """When sampled, the clone varies about as much as it fails to explain."""
        limits = self._settings.min_action_noise, self._settings.max_action_noise
        self._policy.head.set_action_noise(
            torch.tensor(self.score["continuous_error"]).clamp(*limits)
        )

    def _validate(self) -> dict[str, float]:
        score, settings = self._validator.score(), self._settings
        error = relative_error(score)
        self._held_out_losses.append(score["loss"])
        self.best_error = min(self.best_error, error)
        limit = self.best_error * settings.overfit_ratio + settings.overfit_margin
        if not (self.best_weights and settings.early_stopping) or error <= limit:
            self.best_weights = dict(copy_of_weights(self._policy))
            self.best_update, self.score = self.updates, score
        metrics = {"Losses/Validation Loss": score["loss"]}
        for kind in ("accuracy", "continuous_error"):
            title = kind.replace("_", " ").title()
            metrics |= {f"Validation/{title} {i}": value for i, value in enumerate(score[kind])}
        return metrics


def default_learning_rate(policy: Policy, steps: int) -> float:
    (rate, high), spec, network = _RATES_AT_128_UNITS, policy.encoded_spec, policy.config.network
    has_goal = any(sensor.is_goal for sensor in spec.observation_specs)
    is_mlp = spec.vector_size == sum(sensor.size for sensor in spec.observation_specs)
    if is_mlp and not (network.memory or (has_goal and network.goal_conditioning_type == "hyper")):
        rate = max(
            high * min(_FEW_VALUES / spec.vector_size, 1) * min(steps / _MANY_STEPS, 1), rate
        )
    rate *= 128 / max(network.hidden_units, 128)
    return min(rate, _CAMERA_LEARNING_RATE) if spec.sensors_of(SensorKind.IMAGE) else rate


def _cosine(progress: float) -> float:
    return 0.5 + 0.5 * math.cos(math.pi * progress) if progress < 1 else 0.0
