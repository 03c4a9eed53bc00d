"""What `demotools inspect` reports, as plain values that JSON can hold."""

import math
from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings, files_of_episodes, load_recordings
from demotools.episode import ActedBy, Ending, Mark
from demotools.format.demo_file import ActionLayout
from demotools.spec import Array


def inspect(
    path: Recordings, actions: ActionLayout | None = None, *, list_episodes: bool = False
) -> dict[str, Any]:
    """Summarize recordings as one set.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        list_episodes: Add each episode's return, length and ending.

    Returns:
        The spec, the counts, and statistics of the returns, lengths and actions.
    """
    demos = load_recordings(path, actions, keep_sensors=False)
    summary = summarize(demos)
    if list_episodes:
        has_marks = any(demos.marks)
        rows = zip(demos.lengths.tolist(), demos.returns.tolist(), demos.endings, strict=True)
        summary["episode_list"] = [
            {
                "length": length,
                "return": total if math.isfinite(total) else None,
                "ending": ending.value,
            }
            | ({"mark": mark.word} if has_marks else {})
            for (length, total, ending), mark in zip(rows, demos.marks, strict=True)
        ]
        for row, file in zip(
            summary["episode_list"], files_of_episodes(path, actions) or (), strict=False
        ):
            row["file"] = file
    return summary


def summarize(demos: Demonstrations) -> dict[str, Any]:
    spec, is_taught = demos.spec.action_spec, demos.acted_by != ActedBy.AGENT
    return {
        "files": [str(file) for file in demos.files],
        "behavior": demos.behavior,
        "episodes": len(demos.lengths),
        "steps": demos.steps,
        "endings": {ending.value: demos.endings.count(ending) for ending in Ending},
        "marks": {mark.word: demos.marks.count(mark) for mark in (Mark.GOOD, Mark.BAD)},
        "acted_by": {who.name.lower(): int((demos.acted_by == who).sum()) for who in ActedBy},
        **statistics(demos.returns, "_return"),
        **statistics(demos.lengths, "_length"),
        "observations": [
            {
                "name": sensor.name,
                "kind": sensor.kind.value,
                "shape": list(sensor.shape),
                "goal": sensor.is_goal,
            }
            for sensor in demos.spec.observation_specs
        ],
        "continuous_size": spec.continuous_size,
        "discrete_branches": list(spec.discrete_branches),
        "continuous_actions": [
            statistics(column) for column in demos.actions.continuous[is_taught].T
        ],
        "discrete_actions": _histograms(demos, is_taught),
    }


def statistics(values: Array, suffix: str = "") -> dict[str, float | None]:
    """Mean, std, min and max, each None if there is no finite value for it."""
    values = values.astype(np.float64)
    figures = {}
    for name, measure in {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max}.items():
        with np.errstate(invalid="ignore"):
            figure = float(measure(values)) if len(values) else math.nan  # type: ignore[operator]
        figures[name + suffix] = figure if math.isfinite(figure) else None
    return figures


def _histograms(demos: Demonstrations, steps: Array) -> list[dict[str, Any]]:
    spec, choices = demos.spec.action_spec, demos.actions.discrete[steps]
    exists, allowed = spec.in_range(choices), spec.allowed(choices, demos.action_masks[steps])
    return [
        {
            "counts": np.bincount(choices[exists[:, branch], branch], minlength=size).tolist(),
            "out_of_range": int((~exists[:, branch]).sum()),
            "masked": int((exists[:, branch] & ~allowed[:, branch]).sum()),
        }
        for branch, size in enumerate(spec.discrete_branches)
    ]
