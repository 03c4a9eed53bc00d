"""A policy's native spaces where no environment states them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from demotools.envs.spaces import Space
from demotools.spec import ActionBounds, ActionSpec, Array, ObservationSpec


def usual_action_space(spec: ActionSpec, bounds: ActionBounds | None) -> Space:
    """A Box, a Discrete or MultiDiscrete, or for hybrid actions a Tuple of a Box and the latter."""
    low, high = np.array(bounds or [[-1, 1]] * spec.continuous_size, np.float32).reshape(-1, 2).T
    box, sizes = spaces.Box(low, high), list(spec.discrete_branches)
    if not sizes:
        return box
    if spec.continuous_size:
        return spaces.Tuple((box, spaces.MultiDiscrete(sizes)))
    return spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0])


def sensor_rows(sensors: tuple[ObservationSpec, ...], given: Any) -> tuple[list[Array], bool]:
    """One observation or a batch as rows, and whether it was a batch. Raises ValueError."""
    if isinstance(given, Mapping):
        parts = [_entry(given, sensor.name) for sensor in sensors]
    else:
        parts = list(given) if len(sensors) > 1 else [given]
    found = [_rows(sensor, np.asarray(part)) for sensor, part in zip(sensors, parts, strict=True)]
    return [rows for rows, _ in found], found[0][1]


def _entry(value: Any, name: str) -> Any:
    if name in value:
        return value[name]
    key, _, rest = name.partition(".")
    value = value[key if isinstance(value, Mapping) else int(key)]
    return _entry(value, rest) if rest else value


def _rows(sensor: ObservationSpec, values: Array) -> tuple[Array, bool]:
    is_whole = values.dtype.kind in "iu"
    if is_whole and values.ndim <= 1 and values.size != sensor.size > 1:  # A Discrete's value.
        if ((values < 0) | (values >= sensor.size)).any():
            raise ValueError(f"{values} is no choice among {sensor.size}")
        return (values.reshape(-1, 1) == np.arange(sensor.size)).astype(
            np.float32
        ), values.ndim == 1
    could_be_choices = values.dtype == np.int64 and values.shape == (sensor.size,) != (1,)
    if could_be_choices and ((values >= 0) & (values < sensor.size)).all():
        raise ValueError(f"{values} may be one observation, or a batch of a Discrete's values")
    is_batch = values.size != sensor.size or (values.ndim > len(sensor.shape) and len(values) == 1)
    rows = values if is_batch else values[None]
    if len(sensor.shape) == 3 and rows.shape[1:] != sensor.shape and rows.ndim >= 4:
        rows = np.moveaxis(rows, -1, -3)
    is_pixels = len(sensor.shape) == 3 and rows.dtype == np.uint8
    return rows.reshape(len(rows), *sensor.shape).astype(np.uint8 if is_pixels else "f4"), is_batch
