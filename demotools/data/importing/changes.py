"""How observations change from row to row, which shows resets that no flag marks."""

from functools import cached_property
from typing import Any

import numpy as np

from demotools.data.importing.listing import Arrays
from demotools.data.importing.roles import SENSORS, Roles
from demotools.episode import blocks
from demotools.spec import Array

_MAX_VALUES, _MAX_PIXELS, _PROJECTIONS = 256, 2**14, 16
_ROUNDING = 1e-4  # In standard deviations, as are all distances here.
_JUMP = 3.0  # Times the largest usual change.


def signatures(rows: Array) -> Array:
    """A few floats for each row, which are near each other if the rows are."""
    flat = rows.reshape(len(rows), -1)
    if flat.shape[1] <= _MAX_VALUES:
        return np.nan_to_num(flat.astype(np.float64))
    flat = np.nan_to_num(flat[:, :: -(-flat.shape[1] // _MAX_PIXELS)].astype(np.float32))
    weights = np.random.default_rng(0).standard_normal((flat.shape[1], _PROJECTIONS), np.float32)
    return (flat @ weights).astype(np.float64)


def _is_small(column: Any) -> bool:
    return bool(np.prod(column.shape[1:]) <= _MAX_VALUES)


class Changes:
    """Of one sequence. Frames are read only where they are the sole evidence."""

    def __init__(self, arrays: Arrays, roles: Roles, steps: int) -> None:
        self._arrays, self._steps = arrays, steps
        sensors = [
            name for name in roles.of(*SENSORS) if arrays[name].shape[0] in (steps, steps + 1)
        ]
        with_next = {name: later for name in sensors if (later := roles.later_rows("next", name))}
        small = [name for name in with_next or sensors if _is_small(arrays[name])]
        self._sensors = small or list(with_next)[:1]
        self._next = [with_next[name] for name in self._sensors if name in with_next]

    @property
    def is_known(self) -> bool:
        return bool(self._sensors) and self._steps > 1

    def _read(self, names: list[str]) -> Array:
        columns = (np.concatenate(list(map(signatures, blocks(self._arrays[n])))) for n in names)
        return np.hstack([column[: self._steps] for column in columns])

    @cached_property
    def _seen(self) -> Array:
        return self._read(self._sensors)

    @cached_property
    def _following(self) -> Array:
        return self._read(self._next)

    def _distances(self, first: Array, second: Array) -> Array:
        spread = self._seen.std(axis=0)
        return (np.abs(first - second) / np.where(spread > 0, spread, 1)).max(axis=1, initial=0)

    @cached_property
    def _to_next_row(self) -> Array:
        return np.append(self._distances(self._seen[:-1], self._seen[1:]), 0)

    def breaks(self) -> Array:
        """Per step, whether its next observation differs from the next row's observation."""
        if not (self._next and self.is_known):
            return np.zeros(self._steps, bool)
        usual = np.median(self._distances(self._seen, self._following))
        gaps = self._distances(self._following[:-1], self._seen[1:])
        return np.append(gaps > max(_ROUNDING, usual / 4), False)

    def jumps(self, is_usual: Array) -> Array:
        """Per step, whether the next row is far further away than at the steps of `is_usual`."""
        if not (self.is_known and is_usual[:-1].any()):
            return np.zeros(self._steps, bool)
        largest = np.quantile(self._to_next_row[:-1][is_usual[:-1]], 0.99)
        return (self._to_next_row > _JUMP * largest) & (largest > 0)

    def are_zeros(self) -> Array:
        """Per step, whether its observation is all zeros."""
        return np.asarray(~self._seen.any(axis=1)) if self.is_known else np.zeros(self._steps, bool)
