"""From what was measured of a clone to a rating and advice. docs/benchmarks.md has its record."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

_CLOSE, _WEAK = 0.95, 0.15  # Shares of the actions' variance.
# How much less of the held-out actions than of its own it explains: more data helps, the
# simulation may flatter it, and it has learned its episodes by heart.
_SOME_GAP, _DOUBTFUL_GAP, _WIDE_GAP = 0.1, 0.35, 0.45
_MIN_PRESSES, _MIN_RATE_RATIO = 5, 0.2
_EXACT = 0.05  # Of the error of the commonest action.
_MIN_ACTION_EFFECT = 0.3
_MIN_STEPS, _MIN_EPISODES = 20, 3
# In the simulation: the least lead of the recorded actions over random ones that is trusted, and
# the shares of that lead with which a clone is good or poor.
_MIN_LEAD, _GOOD_SKILL, _POOR_SKILL = 0.15, 0.8, 0.3

_PLAY_IT = "Measure it with `demotools eval`, or in Unity."
_RECORD_MORE = "Record more episodes, from varied starts."


class _Measured(BaseModel):
    """A policy file stores these, so they are checked."""

    model_config = ConfigDict(extra="forbid")


class _Rare(_Measured):
    value: int | float
    presses: int
    recorded_rate: float
    clone_rate: float
    in_time: float


class _Action(_Measured):
    name: str
    metric: Literal["accuracy", "rms_error"]
    clone: float
    repeat_last: float
    commonest: float
    explained: float
    rare: list[_Rare]

    def error(self, who: str) -> float:
        value = getattr(self, who)
        return max(1 - value if self.metric == "accuracy" else value, 1e-9)


class _Simulation(_Measured):
    clone: float
    replay: float
    random: float
    action_effect: float


class Evidence(_Measured):
    steps: int
    explained: float | None
    actions: list[_Action]
    scored_on: Literal["held_out", "training", "unknown"]
    explained_in_training: float | None = None
    scored_episodes: int
    episodes: int  # In all the recordings, without copies and failed takes.
    takes_means: bool = False  # As a Gaussian head does, where another would pick one way.
    simulation: _Simulation | None = None

    @property
    def is_enough(self) -> bool:
        return self.explained is not None and self.steps >= _MIN_STEPS

    @property
    def may_be_good(self) -> bool:
        return self.is_enough and self.scored_on == "held_out" and self.episodes >= _MIN_EPISODES

    @property
    def gap(self) -> float | None:
        if not self.is_enough or self.explained is None or self.explained_in_training is None:
            return None
        return self.explained_in_training - self.explained

    @property
    def skill(self) -> float | None:
        """0 for random actions, and 1 for the recorded ones. None if the model cannot tell them."""
        played = self.simulation
        if not played or played.random - played.replay < _MIN_LEAD:
            return None
        return (played.random - played.clone) / (played.random - played.replay)

    def error_ratio(self, who: str, other: str) -> float:
        return float(np.mean([each.error(who) / each.error(other) for each in self.actions]))


def verdict_from(evidence: Evidence) -> dict[str, Any]:
    needs_data = None if evidence.gap is None else evidence.gap > _SOME_GAP
    rating, finding, advice = _rating(evidence)
    if needs_data and rating != "good" and _RECORD_MORE not in advice:
        advice = f"{_RECORD_MORE} {advice}"
    words = {"rating": rating, "finding": finding, "advice": advice}
    return evidence.model_dump() | {"skill": evidence.skill, "more_data_helps": needs_data} | words


def _rating(evidence: Evidence) -> tuple[str, str, str]:
    if evidence.explained is None:
        finding = "The scored actions never change, so nothing can be told."
        return "unknown", finding, "Record more episodes that use every action."
    if not evidence.is_enough:
        finding = f"{evidence.steps} scored steps are too few to tell anything."
        return "unknown", finding, f"{_RECORD_MORE} {_PLAY_IT}"
    return _poor(evidence) or _good(evidence) or ("unknown", _doubt(evidence), _PLAY_IT)


def _poor(evidence: Evidence) -> tuple[str, str, str] | None:
    """Each case has two signs of failure, since either alone also shows in good clones."""
    explained, gap, skill = evidence.explained or 0, evidence.gap or 0, evidence.skill
    if gap > _WIDE_GAP and explained < _WEAK:
        finding = "It learned its own episodes by heart, and predicts little of others."
        return "poor", finding, _RECORD_MORE
    # A person's actions may be hard to predict, but each is much like the one before.
    is_erratic = evidence.error_ratio("repeat_last", "commonest") > 0.9
    is_idle = evidence.simulation and evidence.simulation.action_effect < _MIN_ACTION_EFFECT
    if explained < _WEAK and is_erratic and is_idle and skill is None:
        finding = (
            "The recorded actions do not follow from the observations, and hardly change them."
        )
        return "poor", finding, "Check that the recordings hold the actions that were played."
    if skill is not None and skill < _POOR_SKILL and explained < _WEAK:
        finding = "In a game simulated from the recordings, it does hardly better than chance."
        return "poor", finding, f"Let `clone --env ENV` try other kinds of clone. {_PLAY_IT}"
    if skill is None and (missed := _missed(evidence)):
        finding = f"It seldom or never plays {missed}, which the demonstrator keeps using."
        advice = "Check that the sensors show when that action is due, and record more uses of it."
        return "poor", finding, advice
    return None


def _missed(evidence: Evidence) -> str:
    """Choices that it leaves out. Doing nothing is none, and neither is an occasional slip."""
    names = [
        f"{action.name} = {rare.value:g}"
        for action in evidence.actions
        for rare in action.rare
        if rare.value
        and rare.presses >= max(_MIN_PRESSES, evidence.scored_episodes)
        and rare.clone_rate < _MIN_RATE_RATIO * rare.recorded_rate
    ]
    return ", ".join(names[:5])


def _good(evidence: Evidence) -> tuple[str, str, str] | None:
    if not evidence.may_be_good or _missed(evidence) or (evidence.gap or 0) > _DOUBTFUL_GAP:
        return None
    caveat, skill = "That is an estimate, which play can confirm.", evidence.skill
    # A smooth hand is well predicted without any understanding.
    is_close = (evidence.explained or 0) >= _CLOSE
    is_exact = evidence.error_ratio("clone", "commonest") < _EXACT
    if is_close and (is_exact or evidence.error_ratio("clone", "repeat_last") < 1):
        finding = "It follows the demonstrator closely on episodes that it never saw."
        return "good", f"{finding} {caveat}", _PLAY_IT
    if skill is not None and skill >= _GOOD_SKILL and not evidence.takes_means:
        finding = "In a game simulated from the recordings, it gets where the takes get."
        return "good", f"{finding} {caveat}", _PLAY_IT
    return None


def _doubt(evidence: Evidence) -> str:
    if evidence.scored_on != "held_out":
        verb = "has" if evidence.scored_on == "training" else "may have"
        reason = f"it {verb} learned from these very episodes"
    elif evidence.episodes < _MIN_EPISODES:
        reason = f"that takes at least {_MIN_EPISODES} different good episodes"
    elif missed := _missed(evidence):
        reason = f"it seldom plays {missed}, which may or may not be needed"
    elif (evidence.gap or 0) > _DOUBTFUL_GAP:
        reason = "it predicts its own episodes much better than others"
    elif evidence.skill is None:
        reason = "it differs from the demonstrator, and the game could not be simulated from them"
    elif evidence.takes_means:
        reason = "where the recorded actions vary, it plays the usual one, which some games punish"
    else:
        reason = "in a game simulated from them, it gets only part of the way"
    return f"The recordings cannot tell how it plays: {reason}."
