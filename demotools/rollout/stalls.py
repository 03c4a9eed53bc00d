"""Tells whether an episode ended with the agent standing still."""

from collections.abc import Sequence

import numpy as np

from demotools.spec import Array

STRIDE = 4  # Steps between two samples.
_MAX_VALUES, _MIN_STEPS, _LAST_SHARE = 256, 8, 0.25
_STILL = 0.01  # Of a value's range over the episode.


def sample_of(sensors: Sequence[Array]) -> Array:
    """Large sensors are summed in blocks, so that a small moving object still shows."""
    parts = [each.ravel() for each in sensors]
    for index, part in enumerate(parts):
        if part.size > _MAX_VALUES:
            starts = np.arange(0, part.size, -(-part.size // _MAX_VALUES))
            parts[index] = np.add.reduceat(part, starts, dtype=np.float32)
    return np.concatenate([np.zeros(0, np.float32), *parts])


def has_stalled(samples: Sequence[Array], returns: Sequence[float]) -> bool:
    """Whether the last quarter changed nothing and earned nothing. `returns` are those so far."""
    count = max(int(_LAST_SHARE * len(samples)), _MIN_STEPS // STRIDE + 1)
    if len(samples) < count or returns[-1] > returns[-count]:
        return False
    values = np.nan_to_num(np.stack(samples))
    moves, ranges = np.ptp(values[-count:], axis=0), np.ptp(values, axis=0)
    return bool((moves <= _STILL * ranges).all())
