"""Which record's action explains how the observations change: the assumed one, or its neighbour?"""

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.format.demo_file import ActionLayout
from demotools.spec import Array, SensorKind

_MAX_STEPS = 20_000
_MAX_COLUMNS = 256
_STEPS_PER_COLUMN = 4
_SIGNIFICANT = 8.0  # Times the error that as many random columns would explain.
_DECISIVE = 5.0  # Times what the assumed action explains.


def suggests_other_layout(demos: Demonstrations, layout: ActionLayout) -> bool:
    """Regress o(t+1) - o(t) on o(t) and both actions, and compare what each adds to the other."""
    # A step's action under the other layout is the action of the step before or after it.
    shift = -1 if layout == "next" else 1
    is_inner = np.ones(demos.steps, bool)
    is_inner[demos.first_steps] = is_inner[demos.first_steps + demos.lengths - 1] = False
    steps = np.flatnonzero(is_inner)
    steps = steps[:: len(steps) // _MAX_STEPS + 1]
    rows = demos.observation_rows[steps]
    state, after = _vectors(demos, rows), _vectors(demos, rows + 1)
    assumed, other = _actions(demos, steps), _actions(demos, steps + shift)

    is_finite = np.isfinite(np.hstack([state, after, assumed, other])).all(axis=1)
    state, after, assumed, other = (part[is_finite] for part in (state, after, assumed, other))
    spare = len(state) - state.shape[1] - 2 * assumed.shape[1]
    if not assumed.shape[1] or spare < _STEPS_PER_COLUMN * assumed.shape[1] + 30:
        return False
    change = after - state
    change = change[:, change.std(axis=0) > 0]
    change = change / change.std(axis=0)

    def unexplained(*causes: Array) -> Array:
        inputs = np.hstack([state, *causes])
        inputs = (inputs - inputs.mean(axis=0)) / np.maximum(inputs.std(axis=0), 1e-12)
        centered = change - change.mean(axis=0)
        weights = np.linalg.lstsq(inputs, centered, rcond=1e-5)[0]
        return np.square(centered - inputs @ weights).mean(axis=0)

    floor = unexplained(assumed, other)
    by_other = float((unexplained(assumed) - floor).sum())
    by_assumed = float((unexplained(other) - floor).sum())
    by_chance = float(floor.sum()) * assumed.shape[1] / spare
    return by_other > max(_SIGNIFICANT * by_chance, _DECISIVE * by_assumed, 0.02)


def _vectors(demos: Demonstrations, rows: Array) -> Array:
    columns = [
        column[rows].reshape(len(rows), sensor.size)[:, :_MAX_COLUMNS]
        for sensor, column in zip(demos.spec.observation_specs, demos.observations, strict=True)
        if sensor.kind is SensorKind.VECTOR and sensor.size <= 16 * _MAX_COLUMNS
    ]
    # Small sensors first: they hold the agent's own motion, where rays and grids hold the scene.
    columns.sort(key=lambda column: column.shape[1])
    return np.hstack([np.empty((len(rows), 0)), *columns])[:, :_MAX_COLUMNS]


def _actions(demos: Demonstrations, steps: Array) -> Array:
    columns = [demos.actions.continuous[steps, :_MAX_COLUMNS].astype(np.float64)]
    room = _MAX_COLUMNS
    for choices, size in zip(
        demos.actions.discrete[steps].T, demos.spec.action_spec.discrete_branches, strict=True
    ):
        columns.append(choices[:, None] == np.arange(1, min(size, room)))
        room -= columns[-1].shape[1]
    return np.hstack(columns)
