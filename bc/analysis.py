"""Measurements of a recording, from which `clone` chooses its policy."""

from functools import cached_property

import numpy as np

from bc.pauses import Timeline
from demotools.data.keys import levels_of, nearest_level
from demotools.policy.categorical import NO_LABEL
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import ActionBuffers, Array

_MAX_STEPS, _MAX_VALUES, _MAX_CHOICES = 30_000, 512, 64
_MAX_DELAY = 8
_RANDOM_FEATURES, _FOLDS, _RIDGE = 256, 5, 0.01
_MIN_STEPS_FOR_DELAY = 300
_MIN_DELAY_GAIN = 0.01
_COPY_CORRELATION = 0.99
_POSITION_CONTROL = 0.5  # The share of the actions' variance that is explained linearly.
_TAP_STEPS, _ERASED_VARIANCE, _TAPPED_AXES = 5, 0.3, 1 / 3
_RESTING_SPREAD, _RESTING_SHARE = 0.25, 0.4  # Of Gaussian noise, half that share is so near.


class ActionAnalysis:
    """Actions as two matrices with a row per step: standardized smooth axes, and one-hot keys."""

    def __init__(self, demos: DemoDataset, finds_keys: bool = True) -> None:
        self.demos, self.spec = demos, demos.demos.spec.action_spec
        continuous = demos.continuous[demos.steps]
        self.levels = [levels_of(column) if finds_keys else None for column in continuous.T]
        self.smooth_axes = [axis for axis, levels in enumerate(self.levels) if levels is None]
        self._mean = continuous[:, self.smooth_axes].mean(axis=0)
        self._std = continuous[:, self.smooth_axes].std(axis=0).clip(1e-6)
        self.steps = demos.steps[:: -(-len(demos.steps) // _MAX_STEPS)]
        self.firsts, self.lasts = demos.segment_ends

    def smooth(self, steps: Array) -> Array:
        return self.standardized(self.demos.continuous[steps])

    def standardized(self, continuous: Array) -> Array:
        return (continuous[:, self.smooth_axes] - self._mean) / self._std

    def keys(self, steps: Array) -> Array:
        discrete = self.demos.discrete[steps].astype(np.int32)
        return self.one_hot(ActionBuffers(self.demos.continuous[steps], discrete))

    def one_hot(self, actions: ActionBuffers) -> Array:
        parts = [
            nearest_level(column, levels)[:, None] == np.arange(len(levels))
            for column, levels in zip(actions.continuous.T, self.levels, strict=True)
            if levels
        ]
        for column, size in zip(actions.discrete.T, self.spec.discrete_branches, strict=True):
            folded = np.where(column == NO_LABEL, NO_LABEL, column % _MAX_CHOICES)
            parts.append(folded[:, None] == np.arange(min(size, _MAX_CHOICES)))
        return np.hstack([np.empty((len(actions), 0)), *parts], dtype=np.float32)

    @cached_property
    def _vectors(self) -> Array:
        return self._standardized_vectors(self.steps)

    def _standardized_vectors(self, steps: Array) -> Array:
        vectors = self.demos.vectors(steps)
        return (vectors - vectors.mean(axis=0)) / vectors.std(axis=0).clip(1e-6)

    def reaction_delay(self, rng: np.random.Generator) -> int:
        """The shift at which the observations predict the keys best, on held-out steps."""
        is_usable = self.steps + _MAX_DELAY <= self.lasts[self.steps]
        steps = self.steps[is_usable]
        vectors = np.delete(self._vectors[is_usable], self.copies_of_last_keys, axis=1)
        if len(steps) < _MIN_STEPS_FOR_DELAY or not vectors.shape[1]:
            return 0
        mixing = rng.normal(
            0, 1.5 / np.sqrt(vectors.shape[1]), (vectors.shape[1], _RANDOM_FEATURES)
        )
        features = np.tanh(vectors @ mixing + rng.normal(size=_RANDOM_FEATURES))
        targets = np.hstack([self.keys(steps + shift) for shift in range(_MAX_DELAY + 1)])
        errors = self._held_out_errors(
            steps, np.hstack([vectors[:, :_MAX_VALUES], features]), targets
        )
        errors = errors.reshape(_MAX_DELAY + 1, -1).sum(axis=1)
        return int(errors.argmin()) if errors.min() < (1 - _MIN_DELAY_GAIN) * errors[0] else 0

    def are_position_targets(self, lag: int) -> bool:
        """Whether the smooth axes tell, linearly, where the observations are `lag` steps later.

        A force that is set by feedback is linear in them too, but most of all in the present ones.
        """
        now, later = (self._linear_share(each) for each in (0, lag))
        return later > now > _POSITION_CONTROL

    def _linear_share(self, lag: int) -> float:
        """Of the smooth axes' variance, what a linear map of an observation explains, held out."""
        later = np.minimum(self.steps + lag, self.lasts[self.steps])
        seen = self._standardized_vectors(later)[:, :_MAX_VALUES]
        return 1 - float(self._held_out_errors(self.steps, seen, self.smooth(self.steps)).mean())

    def _held_out_errors(self, steps: Array, features: Array, targets: Array) -> Array:
        """Each target's mean squared error under cross-validated ridge regression."""
        features = np.hstack([features, np.ones((len(features), 1))])
        gram = features.T @ features + _RIDGE * len(features) * np.eye(features.shape[1])
        cross, errors = features.T @ targets, np.zeros(targets.shape[1])
        groups = self.demos.episode_of_step[steps]
        if len(np.unique(groups)) < _FOLDS:
            groups = np.arange(len(steps)) * _FOLDS // len(steps)
        for fold in range(_FOLDS):
            x, y = features[groups % _FOLDS == fold], targets[groups % _FOLDS == fold]
            errors += np.square(x @ np.linalg.solve(gram - x.T @ x, cross - x.T @ y) - y).sum(
                axis=0
            )
        return errors / len(features)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.demos, skips_pauses=True)

    @property
    def paused_share(self) -> float:
        return 1 - len(self._timeline.steps) / len(self.demos.steps)

    def _windows(self, steps: Array, first: int, length: int) -> Array:
        """The smooth axes over so many steps, without pauses: [steps, length, axes]."""
        later = self._timeline.later(steps, first + np.arange(length))
        return self.smooth(later.ravel()).reshape(*later.shape, -1)

    def correlation_time(self, min_correlation: float, max_steps: int) -> int:
        """For how many steps the smooth axes stay correlated by at least `min_correlation`.

        Pauses are left out. Taps are averaged, since a gap between two is no change of plan.
        """
        played = np.intersect1d(self.steps, self._timeline.steps)
        length = _TAP_STEPS if self.has_taps else 1
        variance = self._windows(played, 0, length).mean(axis=1).var(axis=0).clip(1e-6)
        for lag in range(1, max_steps + 1):
            steps = played[self._timeline.steps_left(played) >= lag]
            if len(steps) < len(played) / 2:  # Episodes are not much longer.
                return lag - 1
            now, later = (self._windows(steps, first, length).mean(axis=1) for first in (0, lag))
            if 1 - (np.square(later - now) / variance).mean() / 2 < min_correlation:
                return lag - 1
        return max_steps

    @cached_property
    def has_taps(self) -> bool:
        """Whether the smooth axes mostly rest, and a running median would miss their moves."""
        if not self.smooth_axes:
            return False
        offsets, steps = np.arange(_TAP_STEPS) - _TAP_STEPS // 2, self.steps[:, None]
        around = np.clip(steps + offsets, self.firsts[steps], self.lasts[steps])
        windows, middle = (
            self.smooth(around.ravel()).reshape(*around.shape, -1),
            self.smooth(self.steps),
        )
        # The narrow window catches taps on every other step, which the wide one keeps.
        medians = [np.median(each, axis=1) for each in (windows, windows[:, 1:-1])]
        erased = np.square(middle - medians).mean(axis=1).max(axis=0)
        resting = (np.abs(middle - np.median(middle, axis=0)) < _RESTING_SPREAD).mean(axis=0)
        is_tapped = (erased > _ERASED_VARIANCE * middle.var(axis=0)) & (resting > _RESTING_SHARE)
        return bool(is_tapped.mean() >= _TAPPED_AXES)

    @cached_property
    def copies_of_last_keys(self) -> list[int]:
        """The values of the vector sensors that only report which key was down a step ago."""
        is_later = self.steps > self.firsts[self.steps]
        steps, vectors = self.steps[is_later], self._vectors[is_later]
        if len(steps) < _MIN_STEPS_FOR_DELAY:
            return []
        before = steps - 1
        axes = [axis for axis, levels in enumerate(self.levels) if levels]
        actions = self.demos.continuous[before][:, axes], self.demos.discrete[before]
        candidates = np.hstack([self.keys(before), *actions])
        candidates, vectors = (
            (each - each.mean(axis=0)) / each.std(axis=0).clip(1e-6)
            for each in (candidates, vectors)
        )
        correlations = np.abs(vectors.T @ candidates / len(steps)).max(axis=1, initial=0)
        return np.flatnonzero(correlations > _COPY_CORRELATION).tolist()
