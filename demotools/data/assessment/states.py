"""Steps as points, so that "the same situation" has a distance."""

import math
from dataclasses import dataclass

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import SensorColumn
from demotools.spec import Array, BehaviorSpec, ObservationSpec, SensorKind

_CELLS_A_SIDE = 12  # A picture is averaged down to at most so many.
_VALUES_AT_ONCE = 2**22
_MAX_FRAMES, _MAX_FRAME_VALUES, _MAX_STATE_VALUES = 2000, 2**26, 2**23
_LARGEST = 1e15  # Its square still fits in a float32.


def sampled_steps(spec: BehaviorSpec, steps: int, limit: int) -> Array:
    """Fewer where sensors are large. At random, since an even stride could follow the episodes."""
    if pixels := sum(sensor.size for sensor in spec.sensors_of(SensorKind.IMAGE).values()):
        limit = min(limit, _MAX_FRAMES, _MAX_FRAME_VALUES // pixels)
    limit = min(limit, _MAX_STATE_VALUES // max(sum(state_sizes(spec)), 1), steps)
    return np.sort(np.random.default_rng(0).choice(steps, max(limit, 1), replace=False))


def state_sizes(spec: BehaviorSpec) -> list[int]:
    return [_state_size(sensor) for sensor in spec.observation_specs]


def _state_size(sensor: ObservationSpec) -> int:
    if sensor.kind is SensorKind.IMAGE:
        return sensor.shape[0] * math.prod(min(side, _CELLS_A_SIDE) for side in sensor.shape[1:])
    return sensor.shape[1] if sensor.kind is SensorKind.BUFFER and sensor.size else sensor.size


def states_at(demos: Demonstrations, steps: Array, after: bool = False) -> Array:
    """[N, values]: vectors as they are, pictures shrunk, and the sum of a buffer's entities.

    With `after`, the states that these steps led to.
    """
    rows = demos.observation_rows[steps] + after
    parts = [
        _reduced(sensor, column, rows)
        for sensor, column in zip(demos.spec.observation_specs, demos.observations, strict=True)
        if sensor.size
    ]
    return np.hstack([np.zeros((len(rows), 0), np.float32), *parts])


def _reduced(sensor: ObservationSpec, column: SensorColumn, rows: Array) -> Array:
    parts = []
    for block in np.array_split(
        rows, min(len(rows) * sensor.size // _VALUES_AT_ONCE + 1, len(rows))
    ):
        stored = np.asarray(column[block])
        values = np.nan_to_num(stored.astype(np.float32)).clip(-_LARGEST, _LARGEST)
        if sensor.kind is SensorKind.IMAGE:
            values /= 255 if stored.dtype == np.uint8 else 1
            for axis in (2, 3):
                side = values.shape[axis]
                cells = min(side, _CELLS_A_SIDE)
                values = np.add.reduceat(values, np.arange(cells) * side // cells, axis)
                values *= cells / side
        elif sensor.kind is SensorKind.BUFFER:
            values = values.sum(axis=1)
        parts.append(values.reshape(len(block), -1))
    return np.concatenate(parts)


@dataclass(frozen=True)
class Standardizer:
    """To standard deviations, leaving out the values that never change."""

    columns: Array
    mean: Array
    scale: Array

    @staticmethod
    def fitted(spec: BehaviorSpec, states: Array, beside: Array | None = None) -> "Standardizer":
        """States `beside` them give the scale of values that change only there."""
        scale, first = states.std(axis=0, dtype=float), 0
        changes = (states != states[:1]).any(axis=0)
        if beside is not None:
            scale[~changes] = np.abs(beside - states[0]).max(axis=0)[~changes]
            changes = scale > 0
        for sensor, size in zip(spec.observation_specs, state_sizes(spec), strict=True):
            part = slice(first, first := first + size)
            if sensor.kind is SensorKind.IMAGE and changes[part].any():
                # One scale for a picture, or a flicker would weigh as much as a moving object.
                scale[part] = np.sqrt(np.square(scale[part][changes[part]]).mean())
        columns = np.flatnonzero(changes & (scale > 0))
        return Standardizer(columns, states[:, columns].mean(axis=0, dtype=float), scale[columns])

    def __call__(self, states: Array) -> Array:
        return ((states[:, self.columns] - self.mean) / self.scale).astype(np.float32)


def nearest(
    points: Array, among: Array, count: int = 1, groups: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """[N, count] indices into `among`, nearest first, and their root-mean-square distances.

    With the `groups` of both sets, points of the same group are infinitely far apart.
    """
    count, norms = min(count, len(among)), np.square(among).sum(axis=1)
    indices, distances = np.empty((len(points), count), np.int64), np.empty((len(points), count))
    size = max(_VALUES_AT_ONCE // len(among), 1)
    for rows in (slice(first, first + size) for first in range(0, len(points), size)):
        squares = norms - 2 * points[rows] @ among.T
        if groups:
            squares[groups[0][rows, None] == groups[1]] = np.inf
        for rank in range(count):
            found = np.arange(len(squares)), squares.argmin(axis=1)
            exact = np.square(points[rows] - among[found[1]]).sum(axis=1) / max(among.shape[1], 1)
            indices[rows, rank] = found[1]
            distances[rows, rank] = np.where(np.isinf(squares[found]), np.inf, np.sqrt(exact))
            squares[found] = np.inf
    return indices, distances
