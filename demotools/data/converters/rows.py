"""Shapes of rows that several formats share."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from demotools.episode import Ending, Episode, SensorColumn
from demotools.pictures import channels_first
from demotools.spec import ActionBuffers, Array


def last_step_flags(episode: Episode, ending: Ending) -> Array:
    """Per step, whether the episode ends there in this way."""
    return (np.arange(len(episode)) == len(episode) - 1) & (episode.ending is ending)


def joined_rows(columns: Iterable[SensorColumn]) -> Array:
    """Each row's values of all these sensors, as one vector."""
    arrays = map(np.asarray, columns)
    return np.hstack([rows.reshape(len(rows), math.prod(rows.shape[1:])) for rows in arrays])


def joined_actions(actions: ActionBuffers) -> Array:
    """For formats with one array of actions: discrete choices follow the continuous values."""
    return np.hstack([actions.continuous, actions.discrete.astype(actions.continuous.dtype)])


def is_pixels(column: Any) -> bool:
    return bool(column.dtype == np.uint8 and len(column.shape) == 4)


def pixels_or_floats(rows: Array) -> Array:
    return rows if is_pixels(rows) else rows.astype(np.float32, copy=False)


def from_channels_last(rows: Array) -> Array:
    return channels_first(pixels_or_floats(rows))
