"""Finds the continuous actions that are really keys, as Unity's keyboard axes are."""

import numpy as np

from demotools.spec import Array

_MAX_LEVELS = 5
_DECIMALS = 4
# Input.GetAxis ramps between its values, so a few steps may lie in between.
_MIN_SHARE, _MIN_COVERAGE, _MAX_LOST_VARIANCE = 0.01, 0.7, 0.1
_HELD_STEPS, _MIN_HOLDS = 6, 2
_SETTLING_GAP, _MAX_SETTLING_SHARE = 0.01, 0.05
_MIN_RESTING_SHARE = 0.1


def levels_of(values: Array) -> list[float] | None:
    """The few values that one axis takes, in rising order. None if it is smooth.

    `values` are in the order of their steps. Rounding to the levels may shorten a ramp between two
    of them, but must not erase a value that the demonstrator held.
    """
    values = values[np.isfinite(values)].clip(-1, 1).astype(float).round(_DECIMALS) + 0.0
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _MAX_LEVELS:
        return distinct.tolist() or None
    commonest = np.argsort(counts)[-_MAX_LEVELS:]
    commonest = commonest[counts[commonest] >= _MIN_SHARE * len(values)]
    if counts[commonest].sum() < _MIN_COVERAGE * len(values):
        return None
    # A controller that settles comes ever closer to a value. A key's ramp has even steps.
    gaps = np.abs(values[:, None] - distinct[commonest])
    if ((gaps > 0) & (gaps < _SETTLING_GAP)).any(axis=1).mean() > _MAX_SETTLING_SHARE:
        return None
    levels = np.union1d(distinct[commonest], _held_values(values)).tolist()
    lost = np.square(values - np.take(levels, nearest_level(values, levels))).mean()
    is_faithful = len(levels) <= _MAX_LEVELS and lost <= _MAX_LOST_VARIANCE * values.var()
    return levels if is_faithful else None


def _held_values(values: Array) -> Array:
    """Those that stay for several steps, more than once. Once may be a stutter of the game."""
    firsts = np.flatnonzero(np.diff(values, prepend=np.nan))
    is_held = np.diff(firsts, append=len(values)) >= _HELD_STEPS
    held, times = np.unique(values[firsts[is_held]], return_counts=True)
    return held[times >= _MIN_HOLDS]


def nearest_level(values: Array, levels: list[float]) -> Array:
    return np.abs(values[:, None] - np.array(levels)).argmin(axis=1)


def resting_value(values: Array) -> float | None:
    """Where a stick lies during pauses. A value at a bound is an action that was clipped."""
    inside = values[np.abs(values) < 1].astype(float).round(_DECIMALS)
    distinct, counts = np.unique(inside, return_counts=True)
    is_common = len(inside) and counts.max() >= _MIN_RESTING_SHARE * len(values)
    return float(distinct[counts.argmax()]) if is_common else None
