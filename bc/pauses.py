"""Pauses: steps on which nothing changes, until the demonstrator decides to go on.

Nothing in the observations tells when a pause ends, so a clone that learns one may never end it.
A wait that the game ends, as at a red light, is no pause.
"""

import numpy as np

from demotools.data.idle import equal_to_next
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import Array, SensorKind

_STILL = 0.2  # Of a value's usual change in one step. Simulated objects at rest still tremble.


def paused_steps(demos: DemoDataset) -> Array:
    """A flag for each of `demos.steps`."""
    steps, (firsts, lasts) = demos.steps, demos.segment_ends
    is_first, is_last = steps == firsts[steps], steps == lasts[steps]
    # An episode's first action continues nothing, so it counts as held if the next is the same.
    before = np.where(is_first, np.minimum(steps + 1, lasts[steps]), steps - 1)
    is_held = _are_still(demos.continuous[steps] - demos.continuous[before])
    is_held &= (demos.discrete[steps] == demos.discrete[before]).all(axis=1)
    after = np.where(is_last, steps, steps + 1)
    vectors = demos.vectors(steps)
    changes = demos.vectors(after) - vectors
    is_still = is_held & ~is_last & _are_still(changes)
    for kind in (SensorKind.IMAGE, SensorKind.BUFFER):
        for index in demos.demos.spec.sensors_of(kind):
            rows = demos.demos.observation_rows[steps[is_still]]
            is_still[is_still] = equal_to_next(demos.demos.observations[index], rows)
    moving = np.flatnonzero(~is_still)
    next_moving = moving[moving.searchsorted(np.arange(len(steps)))]
    # Small changes that add up are slow motion, and no pause.
    stays = (np.abs(vectors[next_moving] - vectors) <= _usual(changes)).all(axis=1)
    return is_still & stays & ~is_held[next_moving]


def _usual(changes: Array) -> Array:
    return np.sqrt(np.square(changes).mean(axis=0))


def _are_still(changes: Array) -> Array:
    return np.asarray((np.abs(changes) <= _STILL * _usual(changes)).all(axis=1))


class Timeline:
    """The order of the recorded steps, with or without their pauses."""

    def __init__(self, demos: DemoDataset, skips_pauses: bool) -> None:
        self.steps = demos.steps[~paused_steps(demos)] if skips_pauses else demos.steps
        _, self._lasts = demos.segment_ends
        self._places = self.steps.searchsorted(np.arange(len(self._lasts)))

    def later(self, steps: Array, offsets: Array) -> Array:
        """[steps, offsets]: the step that comes so much later, or else its episode's last."""
        last_places = self._places[self._lasts[steps]]
        return self.steps[np.minimum(self._places[steps, None] + offsets, last_places[:, None])]

    def steps_left(self, steps: Array) -> Array:
        return self._places[self._lasts[steps]] - self._places[steps]
