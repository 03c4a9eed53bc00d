"""Gymnasium's observation spaces as sensors."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from demotools.envs.spaces import Keys, Space, choices_of, leaves, pick
from demotools.errors import DemotoolsError
from demotools.pictures import PictureForm, picture_form, sensor_frames
from demotools.spec import Array, ObservationSpec

logger = logging.getLogger(__name__)


class Sensor:
    """One leaf. Pictures are channel-first, discrete spaces are one-hot, and the rest is flat."""

    def __init__(self, keys: Keys, space: Space) -> None:
        self.keys, self.space = keys, space
        self.picture: PictureForm | None = None
        self._choices: tuple[Array, Array] | None = None
        name, shape = ".".join(map(str, keys)) or "obs", tuple(map(int, space.shape or ()))
        if isinstance(space, spaces.Box) and space.high.size:
            has_one_range = not space.low.any() and space.high.min() == space.high.max()
            white = float(space.high.max()) if has_one_range else None
            self.picture = picture_form(shape, space.dtype, white)
        if self.picture:
            self.spec = self.picture.sensor(name)
        elif isinstance(space, spaces.Box | spaces.MultiBinary):
            self.spec = ObservationSpec((math.prod(shape),), name)
        else:
            self._choices = choices_of(space, "observation")
            self.spec = ObservationSpec((int(self._choices[0].sum()),), name)

    def encode(self, values: Sequence[Any] | Array) -> Array:
        """Many values of the leaf. Raises ValueError for those that do not fit it."""
        if self._choices is not None:
            sizes, firsts = self._choices
            chosen = np.array(values, np.int64).reshape(len(values), len(sizes)) - firsts
            if ((chosen < 0) | (chosen >= sizes)).any():
                raise ValueError("a discrete value is outside its range")
            one_hot = np.zeros((len(values), self.spec.size), np.float32)
            np.put_along_axis(one_hot, chosen + np.cumsum(sizes) - sizes, 1, axis=1)
            return one_hot
        if self.picture is None:
            return np.array(values, np.float32).reshape(len(values), *self.spec.shape)
        rows = np.array(values)
        is_as_declared = (rows.shape[1:], rows.dtype) == (self.picture.shape, self.space.dtype)
        if is_as_declared and rows.dtype.kind != "f":
            return self.picture.frames(rows)
        return sensor_frames(rows, self.spec, self.picture)


class ObservationCodec:
    """Each leaf of the space is one sensor, in the space's order. Text beside them is left out."""

    def __init__(self, space: Space) -> None:
        self.space, found = space, list(leaves(space))
        kept = [(keys, leaf) for keys, leaf in found if not isinstance(leaf, spaces.Text)] or found
        for keys in (keys for keys, _ in found if keys not in dict(kept)):
            logger.warning(f"The observation '{'.'.join(map(str, keys))}' is text, so is left out.")
        self.sensors = [Sensor(keys, leaf) for keys, leaf in kept]
        self.specs = tuple(sensor.spec for sensor in self.sensors)

    def encode(self, natives: Sequence[Any]) -> list[Array]:
        try:
            return [
                sensor.encode(
                    [pick(each, sensor.keys) for each in natives] if sensor.keys else natives
                )
                for sensor in self.sensors
            ]
        except (ValueError, TypeError, LookupError) as error:
            raise DemotoolsError(
                f"The environment gave an observation that does not fit its space {self.space} "
                f"({error}). Correct its observation_space."
            ) from error
