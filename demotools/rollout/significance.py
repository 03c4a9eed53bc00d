"""How sure a mean return is, and whether two policies differ."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from demotools.spec import Array

_FALSE_ALARMS, _FLIPS, _MAX_FLIPPED = 0.05, 10_000, 300
_ERRORS_FOR_POWER = 2.8  # A difference of so many standard errors is found four times in five.


def standard_error(values: Array) -> float:
    """Of their mean. NaN for fewer than two."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else math.nan


def p_value(differences: Array) -> float:
    """The chance of so large a mean if each sign were a coin's. Returns are seldom normal."""
    if not (size := np.linalg.norm(differences)):
        return 1.0
    total = abs(differences.sum())
    if len(differences) > _MAX_FLIPPED:
        return 2 * NormalDist().cdf(-total / size)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, len(differences)))
    return float((np.abs(signs @ differences) >= total * (1 - 1e-9)).mean())


def compare_returns(first: Array, second: Array, comparisons: int = 1) -> dict[str, Any]:
    """Of episodes with the same seeds. With more `comparisons`, each must be clearer."""
    count = min(len(first), len(second))
    differences = np.nan_to_num(first[:count] - second[:count])
    mean, error = float(differences.mean()) if count else 0.0, standard_error(differences)
    differs = (p := p_value(differences)) < _FALSE_ALARMS / comparisons
    needed = None
    if mean and not differs and count > 1:
        needed = max(math.ceil(count * (_ERRORS_FOR_POWER * error / mean) ** 2), 2 * count)
    return {
        "difference": mean,
        "standard_error": error if count > 1 else None,
        "p_value": p,
        "differs": differs,
        "episodes_needed": needed,
    }
