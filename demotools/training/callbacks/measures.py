"""What evaluation ranks policies by: the task's return, or else a measure from the recordings."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demotools.config.rewards import GailSettings
from demotools.data.text import describe_arrivals
from demotools.policy.cameras import FrozenCameras, cameras_of
from demotools.rl.batch import Transitions
from demotools.rl.interfaces import ArrivalJudge, GoalSignal, OnlineTrainer
from demotools.rollout import arrivals
from demotools.rollout.arrivals import ArrivalLog, Outcome, PlayedArrivals
from demotools.rollout.likeness import Likeness
from demotools.rollout.significance import standard_error
from demotools.training.training import ARRIVAL_RATE, EVALUATION_RETURN, Report, Training

logger = logging.getLogger(__name__)

Score = dict[str, Any]

# A measure from the recordings only stands in for the task, and training has pushed on something
# like it. So a trained policy must lead by this many standard errors.
_STAND_IN_MARGIN = 2.0
_TIE_BREAK = 1e-6


def value_of(score: Score) -> float:
    """A checkpoint of version 2 has only the return."""
    return float(score["score" if "score" in score else "mean_return"])


class Row(NamedTuple):
    """One episode."""

    score: float
    total: float
    outcome: Outcome | None = None


class Measure:
    """The task's return."""

    def __init__(self) -> None:
        self._returns: list[float] = []

    @property
    def training_episodes(self) -> int:
        return len(self._returns)

    def introduce(self, name: str) -> None:
        pass

    def margin(self, scores: list[Score]) -> float:
        """The lead over the starting policy, in standard errors, that a trained one must have."""
        return 0.0

    def add_returns(self, returns: Sequence[float]) -> None:
        self._returns += returns

    def add_transitions(self, transitions: Transitions) -> None:
        pass

    def take_training_rows(self) -> list[Row]:
        returns, self._returns = self._returns, []
        return [Row(total, total) for total in returns]

    def sink(self) -> PlayedArrivals | None:
        return None

    def row_of(self, total: float, outcome: Outcome | None) -> Row:
        """`outcome` is from its `sink`, if it has one."""
        return Row(total, total)

    def score_of(self, rows: list[Row]) -> Score:
        scores = np.array([each.score for each in rows])
        return {
            "score": float(scores.mean()),
            "standard_error": error if math.isfinite(error := standard_error(scores)) else None,
            "mean_return": float(np.mean([each.total for each in rows])),
            "episodes": len(rows),
        }

    def publish(self, training: Training, score: Score, is_played: bool) -> None:
        training.publish(
            {EVALUATION_RETURN: score["mean_return"]} if is_played else {}, score["steps"]
        )

    def report(self, scores: list[Score], shipped: Score) -> Report:
        return {}


class _JudgedMeasure(Measure):
    """From the states that an episode passes through."""

    def __init__(self, judge: ArrivalJudge, cameras: FrozenCameras) -> None:
        super().__init__()
        self._judge, self._cameras, self._log = judge, cameras, ArrivalLog(judge)

    @property
    def training_episodes(self) -> int:
        return len(self._log.finished)

    def add_transitions(self, transitions: Transitions) -> None:
        self._log.add_transitions(transitions)

    def take_training_rows(self) -> list[Row]:
        outcomes, self._log.finished = self._log.finished, []
        totals = [each.total for each in super().take_training_rows()]
        return list(map(self._row, outcomes, totals))

    def sink(self) -> PlayedArrivals:
        return PlayedArrivals(self._judge, self._cameras)

    def row_of(self, total: float, outcome: Outcome | None) -> Row:
        assert outcome is not None
        return self._row(outcome, total)

    def _row(self, outcome: Outcome, total: float) -> Row:
        raise NotImplementedError


class LikenessMeasure(_JudgedMeasure):
    """The task's return. Where there is none, how near episodes stay to the recorded states."""

    def __init__(self, likeness: Likeness, cameras: FrozenCameras) -> None:
        super().__init__(likeness, cameras)
        self._usual_steps = likeness.usual_steps

    def margin(self, scores: list[Score]) -> float:
        return _STAND_IN_MARGIN * _are_unpaid(scores)

    def _likeness(self, outcome: Outcome) -> float:
        """The steps that an early fall leaves out are worth nothing."""
        return outcome.total_progress / max(outcome.steps, self._usual_steps)

    def _row(self, outcome: Outcome, total: float) -> Row:
        return Row(total or _TIE_BREAK * self._likeness(outcome), total, outcome)

    def score_of(self, rows: list[Row]) -> Score:
        values = [self._likeness(each.outcome) for each in rows if each.outcome]
        return super().score_of(rows) | {"likeness": float(np.mean(values))}

    def publish(self, training: Training, score: Score, is_played: bool) -> None:
        if _are_unpaid([score]):
            likeness = f"likeness to the recordings {score['likeness']:.2f}"
            logger.info(f"{training.name}: step {score['steps']:,}, {likeness}.")
        super().publish(training, score, is_played)

    def report(self, scores: list[Score], shipped: Score) -> Report:
        if not _are_unpaid(scores):
            return {}
        found = {"clone": _start_in(scores) or {}, "agent": shipped}
        return {"likeness": {who: each.get("likeness") for who, each in found.items()}}


class ArrivalMeasure(_JudgedMeasure):
    """How often and how soon episodes end as the good takes do. The return is only reported."""

    def __init__(self, signal: GoalSignal, cameras: FrozenCameras) -> None:
        super().__init__(signal.judge, cameras)
        self._signal, demos = signal, signal.demos
        self._usual_steps = float(np.median(demos.demos.lengths[demos.goals.good]))

    @cached_property
    def _people(self) -> Score:
        return arrivals.summary_of(arrivals.recorded_outcomes(self._signal))

    def introduce(self, name: str) -> None:
        logger.info(f"{name}: in the recordings, {describe_arrivals(self._people)}.")

    def margin(self, scores: list[Score]) -> float:
        return _STAND_IN_MARGIN

    def _row(self, outcome: Outcome, total: float) -> Row:
        return Row(arrivals.score_of(outcome, self._usual_steps), total, outcome)

    def score_of(self, rows: list[Row]) -> Score:
        outcomes = [each.outcome for each in rows if each.outcome]
        return super().score_of(rows) | arrivals.summary_of(outcomes)

    def publish(self, training: Training, score: Score, is_played: bool) -> None:
        logger.info(f"{training.name}: step {score['steps']:,}, {describe_arrivals(score)}.")
        steps = score["arrival_steps"]
        soon = {"Evaluation/Steps to Arrive": steps} if steps else {}
        training.publish({ARRIVAL_RATE: score["arrival_rate"], **soon}, score["steps"])

    def report(self, scores: list[Score], shipped: Score) -> Report:
        agent = shipped if "episodes" in shipped else None
        return {"arrivals": {"people": self._people, "clone": _start_in(scores), "agent": agent}}


def measure_for(trainer: OnlineTrainer) -> Measure:
    context, policy = trainer.context, trainer.policy
    if goal := trainer.goal_signal:
        return ArrivalMeasure(goal, policy.cameras)
    gail = context.settings.reward_signals.get("gail")
    if not (isinstance(gail, GailSettings) and context.signals) or context.signals.has_task_reward:
        return Measure()
    # Pixels that are near say little of the states behind them.
    if cameras_of(policy.encoded_spec):
        return Measure()
    likeness = Likeness(context.demos(gail.demo_path).as_stored())
    return LikenessMeasure(likeness.to(policy.device), policy.cameras)


def _start_in(scores: list[Score]) -> Score | None:
    return next((each for each in scores if not each["steps"]), None)


def _are_unpaid(scores: list[Score]) -> bool:
    return not any(each["mean_return"] for each in scores)
