"""Finds the continuous actions that are really keys, as Unity's keyboard axes are."""

import numpy as np

from demotools.spec import Array

_MAX_LEVELS = 5
_DECIMALS = 4
# Input.GetAxis ramps between its values, so a few steps may lie in between.
_MIN_SHARE, _MIN_COVERAGE, _MAX_LOST_VARIANCE = 0.01, 0.7, 0.1
_MIN_RESTING_SHARE = 0.1


def levels_of(values: Array) -> list[float] | None:
    """The few values that one axis takes, in rising order. None if it is smooth."""
    values = values[np.isfinite(values)].clip(-1, 1).astype(float)
    distinct, counts = np.unique(values.round(_DECIMALS), return_counts=True)
    if len(distinct) <= _MAX_LEVELS:
        return (distinct + 0.0).tolist() or None
    commonest = np.sort(np.argsort(counts)[-_MAX_LEVELS:])
    commonest = commonest[counts[commonest] >= _MIN_SHARE * len(values)]
    if counts[commonest].sum() < _MIN_COVERAGE * len(values):
        return None
    levels = distinct[commonest] + 0.0
    lost = np.square(values - levels[nearest_level(values, levels.tolist())]).mean()
    return levels.tolist() if lost <= _MAX_LOST_VARIANCE * values.var() else None


def nearest_level(values: Array, levels: list[float]) -> Array:
    return np.abs(values[:, None] - np.array(levels)).argmin(axis=1)


def resting_value(values: Array) -> float | None:
    """Where a stick lies during pauses. A value at a bound is an action that was clipped."""
    inside = values[np.abs(values) < 1].astype(float).round(_DECIMALS)
    distinct, counts = np.unique(inside, return_counts=True)
    is_common = len(inside) and counts.max() >= _MIN_RESTING_SHARE * len(values)
    return float(distinct[counts.argmax()]) if is_common else None
