"""Demonstrations as named columns with one row per step."""

from typing import Any

import numpy as np

from demotools.data.loading import Recordings, load
from demotools.episode import ActedBy, Ending
from demotools.errors import DemotoolsError
from demotools.fitting import sensor_order
from demotools.format.wire import ranges
from demotools.spec import Array, BehaviorSpec


def demo_to_buffer(
    path: Recordings, sequence_length: int = 1, expected_behavior_spec: BehaviorSpec | None = None
) -> tuple[BehaviorSpec, dict[str, Any]]:
    """Recordings as columns with a row per step, as ML-Agents' function of this name gives them.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        sequence_length: Each episode is padded to a multiple of it. "masks" is False on the
            padding, and on the steps that an agent played between corrections.
        expected_behavior_spec: If given, recordings that do not fit it are refused.

    Returns:
        The spec, and the columns that docs/format.md lists.
    """
    if sequence_length < 1:
        raise DemotoolsError(f"sequence_length must be at least 1, not {sequence_length}.")
    demos = load(path)
    if expected_behavior_spec is not None:
        remedy = "Use a recording of the same agent."
        wanted = expected_behavior_spec, "the expected spec"
        demos = demos.with_sensors(sensor_order(demos.spec, demos.label, *wanted, remedy))

    padded_lengths = demos.lengths + -demos.lengths % sequence_length
    steps = ranges(demos.first_steps, padded_lengths)
    last_steps = np.repeat(demos.first_steps + demos.lengths - 1, padded_lengths)
    is_real = steps <= last_steps
    steps = np.minimum(steps, last_steps)

    def padded(column: Any, rows: Array = steps, filler: int = 0) -> Any:
        taken = column[rows]
        if isinstance(taken, np.ndarray):  # Compressed frames repeat the last one instead.
            taken[~is_real] = filler
        return taken

    truncated = demos.steps_ending(Ending.TRUNCATED)
    buffer = {
        "continuous_action": padded(demos.actions.continuous),
        "discrete_action": padded(demos.actions.discrete),
        "action_mask": padded(demos.action_masks, filler=True),
        "environment_rewards": padded(demos.rewards),
        "group_reward": padded(demos.group_rewards),
        "done": padded(demos.steps_ending(Ending.TERMINATED) | truncated),
        "interrupted": padded(truncated),
        "masks": is_real & (demos.acted_by[steps] != ActedBy.AGENT),
    }
    rows = demos.observation_rows[steps]
    for index, column in enumerate(demos.observations):
        buffer[f"obs_{index}"] = padded(column, rows)
        buffer[f"next_obs_{index}"] = padded(column, rows + 1)
    return demos.spec, buffer
