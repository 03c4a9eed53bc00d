"""`inspect --against`: two sets side by side, and the states that only the second reaches."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from demotools.data.assessment.failures import failed_takes
from demotools.data.assessment.flaws import place_of
from demotools.data.assessment.states import (
    Standardizer,
    nearest,
    sampled_steps,
    state_sizes,
    states_at,
)
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings, load
from demotools.data.summary import summarize
from demotools.episode import ActedBy
from demotools.errors import DemotoolsError
from demotools.fitting import sensor_order
from demotools.format.demo_file import ActionLayout
from demotools.spec import Array, SensorKind, differing_bounds

logger = logging.getLogger(__name__)

_MAX_SHOWN_STATES, _MAX_REACHED_STATES = 20_000, 4000
# A state is unseen beyond this many standard deviations, and this many usual steps, from all
# shown ones. Neither depends on how many takes there are, so thin recordings never cover more.
_MIN_DISTANCE, _USUAL_STEPS = 0.2, 1.25
_FAILED_WEIGHT = 4  # Of a state in an episode that the agent lost.
_RANGE_MARGIN = 0.25  # Of the range that a value was shown in.
_MIN_GROUPS = 5
_MAX_PLACES, _MAX_VALUES = 6, 3


def compare(
    path: Recordings, against: Recordings, *, actions: ActionLayout | None = None
) -> dict[str, Any]:
    """Compare recordings, such as a person's, with others, such as an agent's.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        against: The other recordings, in the same forms.
        actions: Which record holds an observation's action: "next" or "same". None detects it.

    Returns:
        What `inspect` returns for `against`, with the "unseen" states that only it reaches.
    """
    return compare_loaded(load(path, actions), load(against, actions))


def compare_loaded(shown: Demonstrations, reached: Demonstrations) -> dict[str, Any]:
    names = [shown.label, reached.label]
    for name, demos in zip(names, (shown, reached), strict=True):
        if not demos.steps:
            raise DemotoolsError(f"{name} has no steps to compare. Record at least one.")
    remedy = "Compare recordings of the same agent."
    reached = reached.with_sensors(
        sensor_order(reached.spec, names[1], shown.spec, names[0], remedy)
    )
    if differing_bounds(shown.action_bounds, reached.action_bounds):
        logger.warning(f"{' and '.join(names)} have other action bounds, so their actions differ.")
    return summarize(reached) | {"unseen": _Coverage(shown, reached).unseen()}


class _Coverage:
    def __init__(self, shown: Demonstrations, reached: Demonstrations) -> None:
        self._shown, self._reached, spec = shown, reached, shown.spec
        self._is_failed = failed_takes(shown)
        # A failed take shows how to get into trouble, and an agent's own steps show nothing.
        is_lesson = ~self._is_failed[shown.episode_of_step] & (shown.acted_by != ActedBy.AGENT)
        self._lessons = np.flatnonzero(is_lesson if is_lesson.any() else ~is_lesson)
        self._shown_steps = self._lessons[
            sampled_steps(spec, len(self._lessons), _MAX_SHOWN_STATES)
        ]
        self._steps = sampled_steps(spec, reached.steps, _MAX_REACHED_STATES)
        known, self._states = states_at(shown, self._shown_steps), states_at(reached, self._steps)
        self._known_states = known
        standardize = Standardizer.fitted(spec, known, beside=self._states)
        self._known, self._points = standardize(known), standardize(self._states)
        self._standardize = standardize
        self._scale = np.full(known.shape[1], np.inf)
        self._scale[standardize.columns] = standardize.scale
        sizes = state_sizes(spec)
        self._sensors = np.repeat(np.arange(len(sizes)), sizes)
        self._firsts = np.cumsum(sizes) - sizes
        self._is_vector = np.isin(self._sensors, list(spec.sensors_of(SensorKind.VECTOR)))
        self._low, self._high = self._ranges(known.shape[1])
        excess = np.maximum(self._low - self._states, self._states - self._high)
        self._is_outside = excess > _RANGE_MARGIN * (self._high - self._low)

    def _ranges(self, width: int) -> tuple[Array, Array]:
        """Of every step that was shown, so that sampling hides no rare value."""
        low, high = np.full(width, -np.inf), np.full(width, np.inf)
        for index in self._shown.spec.sensors_of(SensorKind.VECTOR):
            column = self._shown.observations[index]
            rows = self._shown.observation_rows[self._lessons]
            values = np.nan_to_num(np.asarray(column)).reshape(len(column), -1)[
                np.union1d(rows, rows + 1)
            ]
            is_of_sensor = self._sensors == index
            low[is_of_sensor], high[is_of_sensor] = values.min(axis=0), values.max(axis=0)
        return low, high

    def _allowed_distance(self) -> float:
        rows = sampled_steps(self._shown.spec, len(self._shown_steps), _MAX_REACHED_STATES)
        following = self._standardize(states_at(self._shown, self._shown_steps[rows], after=True))
        changes = np.square(following - self._known[rows]).sum(axis=1) / max(following.shape[1], 1)
        return max(_USUAL_STEPS * float(np.sqrt(np.median(changes))), _MIN_DISTANCE)

    def _share_among_shown(self, limit: float) -> float:
        """The share of the shown steps that no other take covers."""
        groups = self._shown.episode_of_step[self._shown_steps]
        if len(self._shown) < _MIN_GROUPS:
            groups = self._shown_steps * _MIN_GROUPS // self._shown.steps
        rows = sampled_steps(self._shown.spec, len(groups), _MAX_REACHED_STATES)
        _, distances = nearest(self._known[rows], self._known, groups=(groups[rows], groups))
        return float((distances > limit).mean())

    def _weights(self, rows: Array) -> Array:
        """Where the agent did well, it needs no more recordings, however new the states are."""
        shown, reached = self._shown, self._reached
        is_lost = failed_takes(reached)
        if shown.total_rewards.any() and len(good := shown.returns[~self._is_failed]):
            is_lost |= reached.returns < np.nanmin(good, initial=np.inf) - np.ptp(good)
        return np.where(is_lost[reached.episode_of_step[self._steps[rows]]], _FAILED_WEIGHT, 1)

    def unseen(self) -> dict[str, Any]:
        limit = self._allowed_distance()
        twins, distances = (each[:, 0] for each in nearest(self._points, self._known))
        rows = np.flatnonzero((distances > limit) | self._is_outside.any(axis=1))
        return {
            "share": len(rows) / len(self._steps),
            "share_among_shown": self._share_among_shown(limit),
            "failed_takes": np.flatnonzero(self._is_failed).tolist(),
            "episodes": np.unique(self._reached.episode_of_step[self._steps[rows]]).tolist(),
            "places": [
                self._place(row, twins[row], count) | {"departure": self._departure(row, rows)}
                for row, count in self._clusters(rows, limit)
            ],
        }

    def _departure(self, row: int, unseen_rows: Array) -> dict[str, Any]:
        """Where the episode of `row` first left what was shown. Later, it may be past saving."""
        steps, owners = self._steps[unseen_rows], self._reached.episode_of_step
        return place_of(self._reached, int(steps[owners[steps] == owners[self._steps[row]]].min()))

    def _clusters(self, rows: Array, limit: float) -> Iterator[tuple[int, int]]:
        """The most crowded of these states, then of those that are far from it, and so on."""
        points = self._points[rows]
        norms = np.square(points).sum(axis=1)
        squares = (norms[:, None] + norms - 2 * points @ points.T) / max(points.shape[1], 1)
        radius = max(2 * limit, 0.5 * np.sqrt(points.var(axis=0).mean()) if points.size else 0)
        is_near = (squares <= radius**2) | np.eye(len(rows), dtype=bool)
        is_left, weights = np.ones(len(rows), bool), self._weights(rows)
        for _ in range(_MAX_PLACES):
            if not is_left.any():
                return
            centre = ((is_near[:, is_left] @ weights[is_left]) * is_left).argmax()
            yield rows[centre], int(is_near[centre, is_left].sum())
            is_left &= ~is_near[centre]

    def _place(self, row: int, twin: int, count: int) -> dict[str, Any]:
        state, nearest_state = self._states[row], self._known_states[twin]
        gaps = np.abs(state - nearest_state) / self._scale * self._is_vector
        if self._is_outside[row].any():
            gaps *= self._is_outside[row]
        largest = [each for each in np.argsort(-gaps)[:_MAX_VALUES] if gaps[each] > gaps.max() / 2]
        values = [
            {
                "sensor": int(self._sensors[column]),
                "index": int(column - self._firsts[self._sensors[column]]),
                "value": float(state[column]),
                "nearest": float(nearest_state[column]),
                "low": float(self._low[column]),
                "high": float(self._high[column]),
            }
            for column in largest
        ]
        return place_of(self._reached, int(self._steps[row])) | {
            "share": count / len(self._steps),
            "nearest": place_of(self._shown, int(self._shown_steps[twin])),
            "values": values,
        }
