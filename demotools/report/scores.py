"""How a model's actions compare with recorded ones, beside two players who see nothing."""

from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.data.keys import levels_of, nearest_level
from demotools.rollout.actors import Actor
from demotools.rollout.replay import replay, segments_of, steps_of
from demotools.spec import Array

# People's timing is loose, and a clone may lead them on purpose.
TOLERANCE_STEPS = 5
_RARE_SHARE = 0.15
_MAX_RARE_CHOICES = 16
_TINY = 1e-12

Scores = dict[str, Any]


def score_actions(demos: Demonstrations, actor: Actor, steps: Array) -> Scores:
    """On `steps`, or an even sample of many. Actions that never change there are left out."""
    firsts, lengths = segments_of(demos, steps)
    predicted, steps = replay(demos, actor, firsts, lengths), steps_of(firsts, lengths)
    runs, recorded = _Runs(lengths), demos.actions[steps]
    actions = []
    for axis, (shown, played) in enumerate(
        zip(recorded.continuous.T, predicted.continuous.T, strict=True)
    ):
        shown, played = (np.nan_to_num(each).clip(-1, 1) for each in (shown, played))
        name = f"continuous {axis}"
        if levels := levels_of(demos.actions.continuous[:, axis]):
            choices = nearest_level(shown, levels), nearest_level(played, levels)
            actions.append(_score_keys(name, *choices, levels, runs))
        else:
            actions.append(_score_axis(name, shown, played, runs))
    spec = demos.spec.action_spec
    is_valid = spec.allowed(recorded.discrete, demos.action_masks[steps])
    for branch, size in enumerate(spec.discrete_branches):
        shown = np.where(is_valid[:, branch], recorded.discrete[:, branch], -1)
        played = np.where(is_valid[:, branch], predicted.discrete[:, branch], -1)
        actions.append(_score_keys(f"branch {branch}", shown, played, range(size), runs))
    scored = [each for each in actions if each]
    explained = float(np.mean([each["explained"] for each in scored])) if scored else None
    return {"steps": len(steps), "explained": explained, "actions": scored}


class _Runs:
    """Windows over steps that never reach into a neighbouring run."""

    def __init__(self, lengths: Array) -> None:
        places, stops = np.arange(lengths.sum()), np.repeat(lengths.cumsum(), lengths)
        starts = stops - np.repeat(lengths, lengths)
        self.is_first, self.previous = places == starts, np.maximum(places - 1, starts)
        self._low = np.maximum(places - TOLERANCE_STEPS, starts)
        self._high = np.minimum(places + TOLERANCE_STEPS + 1, stops)

    def smoothed(self, values: Array) -> Array:
        sums = np.append(0, values.cumsum(dtype=float))
        return (sums[self._high] - sums[self._low]) / (self._high - self._low)

    def explained(self, pairs: list[tuple[Array, Array]]) -> float:
        """The share of variance that is explained, step by step or within the tolerance."""
        shares = []
        for series in (
            pairs,
            [
                (self.smoothed(series_of_demo), self.smoothed(other))
                for series_of_demo, other in pairs
            ],
        ):
            error = sum(np.square(np.subtract(*pair, dtype=float)).mean() for pair in series)
            shares.append(
                1 - error / (sum(series_of_demo.var() for series_of_demo, _ in series) + _TINY)
            )
        return float(max(*shares, 0))


def _score_axis(name: str, recorded: Array, played: Array, runs: _Runs) -> Scores | None:
    if recorded.var() < _TINY:
        return None
    later = ~runs.is_first
    repeating = (recorded - recorded[runs.previous])[later] if later.any() else recorded
    return {
        "name": name,
        "metric": "rms_error",
        "clone": float(np.sqrt(np.square(played - recorded).mean())),
        "repeat_last": float(np.sqrt(np.square(repeating).mean())),
        "commonest": float(recorded.std()),
        "explained": runs.explained([(recorded, played)]),
        "rare": [],
    }


def _score_keys(
    name: str, recorded: Array, played: Array, values: Any, runs: _Runs
) -> Scores | None:
    """Both are indices into `values`, or -1 where the recorded choice is not valid."""
    is_valid = recorded >= 0
    choices, counts = np.unique(recorded[is_valid], return_counts=True)
    if len(choices) < 2:
        return None
    is_repeated, later = recorded == recorded[runs.previous], is_valid & ~runs.is_first
    by_count = choices[np.argsort(-counts, kind="stable")][: 4 * _MAX_RARE_CHOICES]
    rare = []
    for choice in np.sort(by_count[1:]):
        is_recorded, other = recorded == choice, played == choice
        if is_recorded.sum() < _RARE_SHARE * is_valid.sum():
            presses = is_recorded & (runs.is_first | ~is_repeated)
            rare.append(
                {
                    "value": values[choice],
                    "presses": int(presses.sum()),
                    "recorded_rate": float(is_recorded[is_valid].mean()),
                    "clone_rate": float(other[is_valid].mean()),
                    "in_time": float((runs.smoothed(other)[presses] > 0).mean()),
                }
            )
    return {
        "name": name,
        "metric": "accuracy",
        "clone": float((recorded == played)[is_valid].mean()),
        "repeat_last": float(is_repeated[later].mean()) if later.any() else 0.0,
        "commonest": float(counts.max() / counts.sum()),
        "explained": runs.explained([(recorded == each, played == each) for each in by_count]),
        "rare": rare[:_MAX_RARE_CHOICES],
    }
