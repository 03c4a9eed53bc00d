"""Arrays that hold several episodes or copies side by side, taken apart into sequences of steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from demotools.data.importing.changes import signatures
from demotools.data.importing.lazy_rows import LazyRows, TakenRows, values_of
from demotools.data.importing.listing import Arrays, Origin
from demotools.data.importing.roles import ACTIONS, SENSORS, Roles
from demotools.format.limits import FormatError

AXES = ("step", "episode,step", "step,copy")
_FLAGS = ("terminated", "truncated", "done")
_SAMPLED_ROWS = 64
_CLEARLY_SMOOTHER = 2.0


def find_axes(arrays: Arrays, roles: Roles) -> str:
    """What the arrays' leading axes count, as one of `AXES`."""
    actions, seen = arrays[roles.of(*ACTIONS)[0]], arrays[roles.of(*SENSORS)[0]]
    shape = tuple(actions.shape[:2])
    if len(shape) < 2 or shape[1] < 2 or not shape[0] or len(seen.shape) < 2:
        return "step"
    outcomes = [arrays[name] for name in roles.of("reward", *_FLAGS)]
    has_grid = any(tuple(each.shape[:2]) == shape for each in outcomes)
    rows = tuple(seen.shape[:2])
    if rows not in (shape, (shape[0], shape[1] + 1), (shape[0] + 1, shape[1])):
        return "step"
    if not has_grid:
        has_one_per_row = any(
            each.shape[0] == shape[0]
            for each in map(arrays.get, roles.of("reward"))
            if each is not None
        )
        could_be_vectors = len(actions.shape) == 2 and (
            actions.dtype.kind == "f" or len(seen.shape) != 3
        )
        if has_one_per_row or could_be_vectors or len(seen.shape) < 3:
            return "step"
    if has_grid or len(actions.shape) > 2:
        if rows != shape:
            return "episode,step" if rows[1] > shape[1] else "step,copy"
        if axes := _axes_shown(arrays, roles, shape):
            return axes
    raise FormatError(
        f"its first two axes, {shape}, could be episodes and steps, or steps and copies of the "
        "environment; pass --axes episode,step or --axes step,copy, or --axes step for neither"
    )


def _axes_shown(arrays: Arrays, roles: Roles, shape: tuple[int, ...]) -> str | None:
    if any(arrays[name].shape == shape[:1] for name in roles.of("lengths")):
        return "episode,step"
    flags = np.zeros(shape, bool)
    for name in roles.of(*_FLAGS):
        if tuple(arrays[name].shape[:2]) == shape:
            flags |= values_of(arrays[name]).reshape(shape) != 0
    at_last_step, at_last_row = not flags[:, :-1].any(), not flags[:-1].any()
    if at_last_step != at_last_row:
        return "episode,step" if at_last_step else "step,copy"
    # Copies often end together, but one copy hardly ends twice in a row.
    down, across = (flags[1:] & flags[:-1]).any(), (flags[:, 1:] & flags[:, :-1]).any()
    if down != across:
        return "episode,step" if down else "step,copy"
    # An observation is more like the next one than like another episode's.
    seen = np.asarray(arrays[roles.of(*SENSORS)[0]][:_SAMPLED_ROWS])[:, :_SAMPLED_ROWS]
    points = signatures(seen.reshape(-1, *seen.shape[2:])).reshape(*seen.shape[:2], -1)
    if shape[0] == 1:
        return "episode,step"
    change_down, change_across = (np.abs(np.diff(points, axis=axis)).mean() for axis in (0, 1))
    if change_down > _CLEARLY_SMOOTHER * change_across > 0:
        return "episode,step"
    if change_across > _CLEARLY_SMOOTHER * change_down > 0:
        return "step,copy"
    return "episode,step" if shape[0] <= shape[1] and not flags.any() else None


def sequences(arrays: Arrays, roles: Roles, axes: str, origin: Origin) -> Iterator[Arrays]:
    """Each has a row per step, in the order in which they were played."""
    if axes == "step":
        yield from _grouped(arrays, roles)
        return
    shape = tuple(arrays[roles.of(*ACTIONS)[0]].shape[:2])
    if len(shape) < 2:
        raise FormatError(f"its actions have one axis, and not the two of --axes {axes}")
    if axes == "step,copy":
        for copy in range(shape[1]):
            yield {name: _of_copy(column, copy, shape[1]) for name, column in arrays.items()}
        return
    listed = roles.one("lengths")
    lengths = values_of(arrays[listed]).ravel() if listed else np.full(shape[0], shape[1])
    if len(lengths) != shape[0] or not 0 <= lengths.min() <= lengths.max() <= shape[1]:
        raise FormatError(
            f"{listed} does not give the steps of {shape[0]:,} episodes of {shape[1]:,}"
        )
    if padding := int(shape[0] * shape[1] - lengths.sum()):
        origin.warn(f"{padding:,} rows past each episode's length are padding, and are left out")
    for index, length in enumerate(lengths.tolist()):
        yield {
            name: _of_episode(column, index, shape[1], int(length))
            for name, column in arrays.items()
        }


def _of_copy(column: Any, copy: int, copies: int) -> Any:
    if len(column.shape) < 2:  # Such as the time, which all copies share.
        return column
    if column.shape[1] != copies:
        raise FormatError(f"an array of shape {column.shape} lacks the axis of {copies} copies")
    return LazyRows(column, range(column.shape[0]), partial(np.take, indices=copy, axis=1))


def _of_episode(column: Any, index: int, steps: int, length: int) -> Any:
    if len(column.shape) < 2 or column.shape[1] not in (steps, steps + 1):
        return np.asarray(column[index : index + 1])
    rows, kept = column.shape[1], length + column.shape[1] - steps
    if not hasattr(column, "reshape"):
        return np.asarray(column[index : index + 1])[0, :kept]
    flat = column.reshape(column.shape[0] * rows, *column.shape[2:])
    return LazyRows(flat, range(index * rows, index * rows + kept)) if kept else np.empty(0)


def _grouped(arrays: Arrays, roles: Roles) -> Iterator[Arrays]:
    """Rows may be logged as they came, with the copy or the episode of each."""
    steps = arrays[roles.of(*ACTIONS)[0]].shape[0]
    copies, episodes = (
        np.unique(values_of(arrays[name]).ravel(), return_inverse=True)[1]
        if name
        else np.zeros(steps, int)
        for name in map(roles.one, ("copy", "episode"))
    )
    runs = np.count_nonzero(np.diff(episodes)) + 1
    if not steps or (not copies.any() and runs == episodes.max() + 1):
        yield arrays
        return
    for name, column in arrays.items():
        if column.shape[0] != steps:
            raise FormatError(f"its episodes' rows are mixed, so '{name}' needs one for each step")
    order = np.lexsort((episodes, copies))
    for rows in np.split(order, np.flatnonzero(np.diff(copies[order])) + 1):
        yield {name: TakenRows(column, rows) for name, column in arrays.items()}
