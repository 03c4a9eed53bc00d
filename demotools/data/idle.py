"""Steps on which nobody was playing. A step is idle if every action is 0."""

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import ActedBy, Ending, SensorColumn
from demotools.format.images import PngFrames
from demotools.spec import Array

LONG_IDLE, LONG_FREEZE = 100, 30  # Steps.
_VALUES_AT_ONCE = 2**22


def idle_steps(demos: Demonstrations) -> Array:
    actions = demos.actions
    is_pressed = actions.continuous.any(axis=1) | actions.discrete.any(axis=1)
    # A teacher who takes over to do nothing means it.
    return np.asarray(~is_pressed & (demos.acted_by == ActedBy.DEMONSTRATOR))


def stretches(demos: Demonstrations, flags: Array) -> tuple[Array, Array]:
    """The first step and the length of each run of flagged steps within an episode."""
    continues = flags & np.roll(flags, 1)
    continues[demos.first_steps] = False
    firsts = np.flatnonzero(flags & ~continues)
    lasts = np.flatnonzero(flags & ~np.roll(continues, -1))
    return firsts, lasts - firsts + 1


def frozen_steps(demos: Demonstrations) -> Array:
    """Per step, whether it is idle and no sensor changes."""
    is_frozen = idle_steps(demos)
    for column in demos.observations:
        steps = np.flatnonzero(is_frozen)
        is_frozen[steps] = equal_to_next(column, demos.observation_rows[steps])
    return is_frozen


def long_idle_stretches(demos: Demonstrations, is_frozen: Array) -> tuple[Array, Array]:
    """The first step and the length of each that `edit --trim-idle` would shorten by much."""
    firsts, lengths = stretches(demos, idle_steps(demos))
    can_go = ~steps_worth_keeping(demos, is_frozen)

    def count(flags: Array) -> Array:
        sums = np.append(0, flags.cumsum())
        return sums[firsts + lengths] - sums[firsts]

    is_long = (count(can_go) >= LONG_IDLE) | (count(can_go & is_frozen) >= LONG_FREEZE)
    return firsts[is_long], lengths[is_long]


def steps_worth_keeping(demos: Demonstrations, is_frozen: Array, max_idle: int = 0) -> Array:
    """All but the idle steps that can go without making a false transition or a false ending.

    Those are at an episode's start, at its end unless the task ended there, and wherever the
    observations stand still. `max_idle` of each stretch stay, next to the steps that were played.
    No episode goes whole: to do nothing may be the right way to play it.
    """
    idle, keep = idle_steps(demos), np.ones(demos.steps, bool)
    episode_of_step, first_steps = demos.episode_of_step, demos.first_steps
    inner = idle.copy()
    for first, length in zip(*stretches(demos, idle), strict=True):
        episode, stop = episode_of_step[first], first + length
        is_first = first == first_steps[episode]
        is_last = stop == first_steps[episode] + demos.lengths[episode]
        if is_first and not is_last:
            keep[first : max(stop - max_idle, first)] = inner[first:stop] = False
        elif is_last and not is_first and demos.endings[episode] is not Ending.TERMINATED:
            keep[first + max_idle : stop] = inner[first:stop] = False
        elif is_last:
            inner[stop - 1] = False
    for first, length in zip(*stretches(demos, inner & is_frozen), strict=True):
        keep[first + max_idle : first + length] = False
    return keep


def equal_to_next(column: SensorColumn, rows: Array) -> Array:
    """Per row, whether the next row holds the same. Frames are compared as PNG bytes."""
    if isinstance(column, PngFrames):
        return np.array([column.png(row) == column.png(row + 1) for row in rows], bool)
    equal = np.empty(len(rows), bool)
    size = max(_VALUES_AT_ONCE // max(int(np.prod(column.shape[1:])), 1), 1)
    for first in range(0, len(rows), size):
        block = rows[first : first + size]
        same = np.asarray(column[block]) == np.asarray(column[block + 1])
        equal[first : first + size] = same.all(axis=tuple(range(1, same.ndim)))
    return equal
