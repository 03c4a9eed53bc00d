"""A policy's native spaces where no environment states them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from demotools.envs.spaces import Space
from demotools.pictures import has_layout, sensor_frames
from demotools.spec import ActionBounds, ActionSpec, Array, ObservationSpec, SensorKind


def usual_action_space(spec: ActionSpec, bounds: ActionBounds | None) -> Space:
    """A Box, a Discrete or MultiDiscrete, or for hybrid actions a Tuple of a Box and the latter."""
    low, high = np.array(bounds or [[-1, 1]] * spec.continuous_size, np.float32).reshape(-1, 2).T
    box, sizes = spaces.Box(low, high), list(spec.discrete_branches)
    if not sizes:
        return box
    choices = spaces.MultiDiscrete(sizes, start=spec.first_choices)
    if spec.continuous_size:
        return spaces.Tuple((box, choices))
    return choices if sizes[1:] else spaces.Discrete(sizes[0], start=int(spec.first_choices[0]))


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
    if sensor.kind is SensorKind.IMAGE:
        is_one = any(has_layout(values.shape, sensor, last) for last in (False, True))
        is_batch = not is_one or (values.ndim == 4 and len(values) == 1)
        return sensor_frames(values if is_batch else values[None], sensor), is_batch
    if values.dtype.kind in "iu" and values.ndim <= 1 and sensor.size > 1:
        are_choices = ((values >= 0) & (values < sensor.size)).all()
        if values.size != sensor.size:  # A Discrete's values.
            if not are_choices:
                raise ValueError(f"{values} is no choice among {sensor.size}")
            one_hot = values.reshape(-1, 1) == np.arange(sensor.size)
            return one_hot.astype(np.float32), values.ndim == 1
        is_multi_binary = values.dtype.itemsize == 1 and values.max() <= 1
        if are_choices and not is_multi_binary:
            raise ValueError(f"{values} may be one observation, or a batch of a Discrete's values")
    is_batch = values.size != sensor.size or (values.ndim > len(sensor.shape) and len(values) == 1)
    rows = values if is_batch else values[None]
    return rows.reshape(len(rows), *sensor.shape).astype(np.float32), is_batch
