"""What evaluation ranks policies by: the task's return, or how they arrive at a learned goal."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demotools.data.text import describe_arrivals
from demotools.policy.cameras import FrozenCameras
from demotools.rl.batch import Transitions
from demotools.rl.interfaces import GoalSignal
from demotools.rollout import arrivals
from demotools.rollout.arrivals import ArrivalLog, Outcome, PlayedArrivals
from demotools.rollout.episodes import PlayedEpisode
from demotools.rollout.significance import standard_error
from demotools.training.training import ARRIVAL_RATE, EVALUATION_RETURN, Report, Training

logger = logging.getLogger(__name__)

Score = dict[str, Any]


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

    def add_returns(self, returns: Sequence[float]) -> None:
        self._returns += returns

    def add_transitions(self, transitions: Transitions) -> None:
        pass

    def take_training_rows(self) -> list[Row]:
        returns, self._returns = self._returns, []
        return [Row(total, total) for total in returns]

    def sink(self) -> PlayedArrivals | None:
        return None

    def rows_of(self, played: list[PlayedEpisode], sink: PlayedArrivals | None) -> list[Row]:
        return [
            Row(each.total, each.total) for each in sorted(played, key=lambda each: each.number)
        ]

    def score_of(self, rows: list[Row]) -> Score:
        scores = np.array([each.score for each in rows])
        return {
            "score": float(scores.mean()),
            "standard_error": error if math.isfinite(error := standard_error(scores)) else None,
            "mean_return": float(np.mean([each.total for each in rows])),
            "episodes": len(rows),
        }

    def publish(self, training: Training, score: Score, is_played: bool) -> None:
        training.publish({EVALUATION_RETURN: score["mean_return"]} if is_played else {})

    def report(self, scores: list[Score], shipped: Score) -> Report:
        return {}


class ArrivalMeasure(Measure):
    """How often and how soon episodes end as the good takes do. The return is only reported."""

    def __init__(self, signal: GoalSignal, cameras: FrozenCameras) -> None:
        super().__init__()
        self._signal, self._cameras, self._log = signal, cameras, ArrivalLog(signal)
        demos = signal.demos
        self._usual_steps = float(np.median(demos.demos.lengths[demos.goals.good]))

    @cached_property
    def _people(self) -> Score:
        return arrivals.summary_of(arrivals.recorded_outcomes(self._signal))

    @property
    def training_episodes(self) -> int:
        return len(self._log.finished)

    def introduce(self, name: str) -> None:
        logger.info(f"{name}: in the recordings, {describe_arrivals(self._people)}.")

    def add_transitions(self, transitions: Transitions) -> None:
        self._log.add_transitions(transitions)

    def take_training_rows(self) -> list[Row]:
        outcomes, self._log.finished = self._log.finished, []
        mean = float(np.mean([each.total for each in super().take_training_rows()] or [0]))
        return [self._row(outcome, mean) for outcome in outcomes]

    def sink(self) -> PlayedArrivals:
        return PlayedArrivals(self._signal, self._cameras)

    def rows_of(self, played: list[PlayedEpisode], sink: PlayedArrivals | None) -> list[Row]:
        assert sink is not None
        pairs = sorted(zip(played, sink.log.finished, strict=True), key=lambda each: each[0].number)
        return [self._row(outcome, episode.total) for episode, outcome in pairs]

    def _row(self, outcome: Outcome, total: float) -> Row:
        return Row(arrivals.score_of(outcome, self._usual_steps), total, outcome)

    def score_of(self, rows: list[Row]) -> Score:
        outcomes = [each.outcome for each in rows if each.outcome]
        return super().score_of(rows) | arrivals.summary_of(outcomes)

    def publish(self, training: Training, score: Score, is_played: bool) -> None:
        logger.info(f"{training.name}: step {training.steps:,}, {describe_arrivals(score)}.")
        steps = score["arrival_steps"]
        soon = {"Evaluation/Steps to Arrive": steps} if steps else {}
        training.publish({ARRIVAL_RATE: score["arrival_rate"], **soon})

    def report(self, scores: list[Score], shipped: Score) -> Report:
        clone = next((each for each in scores if not each["steps"]), None)
        agent = shipped if "episodes" in shipped else None
        return {"arrivals": {"people": self._people, "clone": clone, "agent": agent}}
