"""What a clone's scores mean, and what to do next. docs/cloning.md shows how far that holds."""

from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings, load
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.format.demo_file import ActionLayout
from demotools.report.scores import Scores, score_actions
from demotools.rollout.actors import Actor, ReorderedActor
from demotools.rollout.policy_map import trained_actor
from demotools.spec import Array

_CLOSE, _WEAK = 0.95, 0.1  # Shares of the actions' variance.
_OVERFIT_GAP = 0.1
_MIN_PRESSES, _MIN_RATE_RATIO = 5, 0.2
_MIN_STEPS = 20

_PLAY_IT = "Measure it with `demotools eval`, or in Unity."


def judge(
    path: Recordings, model: StrPath, *, actions: ActionLayout | None = None
) -> dict[str, Any]:
    """Compare a model with recordings: with the episodes that it has not learned from, if any.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        model: A run's folder, a policy file or an .onnx file.
        actions: Which record holds an observation's action: "next" or "same". None detects it.

    Returns:
        The "verdict", as `clone` gives it.
    """
    demos = load(path, actions)
    if not demos.steps:
        raise DemotoolsError(f"{demos.label} has no steps to compare. Record at least one.")
    with trained_actor(Path(model), demos.behavior, demos.spec, demos.label) as actor:
        return judge_actor(demos, actor)


def judge_actor(demos: Demonstrations, actor: Actor) -> dict[str, Any]:
    if isinstance(actor, ReorderedActor):  # An episode's checksum depends on the sensors' order.
        demos, actor = demos.with_sensors(actor.order), actor.actor
    cloned = getattr(getattr(actor, "policy", None), "cloned_episodes", None)
    steps = np.arange(demos.steps)
    if cloned is None:
        return _verdict(score_actions(demos, actor, steps), None, "unknown")
    is_cloned = np.repeat([each.checksum() in cloned for each in demos.episodes], demos.lengths)
    return verdict_of(demos, actor, steps[~is_cloned], steps[is_cloned])


def verdict_of(
    demos: Demonstrations, actor: Actor, held_out: Array, trained: Array
) -> dict[str, Any]:
    """Either set of steps may be empty."""
    if not len(held_out):
        return _verdict(score_actions(demos, actor, trained), None, "training")
    training = score_actions(demos, actor, trained)["explained"] if len(trained) else None
    return _verdict(score_actions(demos, actor, held_out), training, "held_out")


def _verdict(scores: Scores, training: float | None, scored_on: str) -> dict[str, Any]:
    explained = scores["explained"]
    has_enough = explained is not None and scores["steps"] >= _MIN_STEPS
    needs_data = None
    if has_enough and training is not None:
        needs_data = training - explained > _OVERFIT_GAP
    rating, finding, advice = _rating(scores, needs_data, scored_on) if has_enough else _TOO_LITTLE
    if needs_data:
        advice = f"Record more episodes, from varied starts. {advice}"
    return scores | {
        "scored_on": scored_on,
        "explained_in_training": training,
        "more_data_helps": needs_data,
        "rating": rating,
        "finding": finding,
        "advice": advice,
    }


_TOO_LITTLE = (
    "unknown",
    "The scored steps are too few, or their actions never change, so nothing can be told.",
    "Record more episodes that use every action.",
)


def _rating(scores: Scores, needs_data: bool | None, scored_on: str) -> tuple[str, str, str]:
    missed = [
        f"{action['name']} = {rare['value']:g}"
        for action in scores["actions"]
        for rare in action["rare"]
        if rare["presses"] >= _MIN_PRESSES
        and rare["clone_rate"] < _MIN_RATE_RATIO * rare["recorded_rate"]
    ]
    if missed:
        return (
            "poor",
            f"It seldom or never plays {', '.join(missed[:5])}, which the demonstrator does.",
            "Check that the sensors show when that action is due, and record more uses of it.",
        )
    if scores["explained"] < _WEAK:
        if needs_data:
            return "poor", "It learned its own episodes, and predicts little of others.", _PLAY_IT
        return (
            "unknown",
            "The observations barely predict the actions. A hesitant player looks like this, and "
            "so does one who sees more than the agent.",
            f"Check that the sensors show what the demonstrator acts on. {_PLAY_IT}",
        )
    if scores["explained"] >= _CLOSE and _beats_repeating(scores) and scored_on == "held_out":
        return (
            "good",
            "It follows the demonstrator closely on episodes that it never saw.",
            _PLAY_IT,
        )
    reason = {
        "held_out": "clones with such scores range from failing to better than their demonstrator",
        "training": "it has learned from these very episodes",
        "unknown": "it may have learned from these very episodes",
    }[scored_on]
    return (
        "unknown",
        f"It follows the demonstrator, but recordings alone cannot tell how it plays: {reason}.",
        f"{_PLAY_IT} `clone --env ENV` picks the best checkpoint by playing.",
    )


def _beats_repeating(scores: Scores) -> bool:
    """On average over the actions. A smooth hand is well predicted without any understanding."""
    ratios = [
        (1 - each["clone"]) / max(1 - each["repeat_last"], 1e-9)
        if each["metric"] == "accuracy"
        else each["clone"] / max(each["repeat_last"], 1e-9)
        for each in scores["actions"]
    ]
    return bool(np.mean(ratios) < 1)
