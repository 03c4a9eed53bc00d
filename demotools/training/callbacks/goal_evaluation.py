"""Evaluation where the task's reward is not used: by how often and how soon the agent arrives."""

import logging
import shutil
from functools import cached_property
from typing import Any

import numpy as np

from demotools.data.text import describe_arrivals
from demotools.files import atomic_output
from demotools.policy.paths import SHIPPED_NAME
from demotools.rl.batch import Transitions
from demotools.rl.interfaces import GoalSignal
from demotools.training.arrivals import (
    ArrivalLog,
    Outcome,
    PlayedArrivals,
    recorded_outcomes,
    score_of,
    summary_of,
)
from demotools.training.callbacks.evaluation import Evaluation
from demotools.training.training import ARRIVAL_RATE, Report, Training

logger = logging.getLogger(__name__)

_MIN_TRAINING_EPISODES = 10


class GoalEvaluation(Evaluation):
    """The run ships the best policy, which is the clone unless a later one beats it."""

    _signal: GoalSignal
    # Without episodes of its own, it scores the clone by the first ones of training.
    _unscored_clone: dict[str, Any] | None = None

    @cached_property
    def _training_log(self) -> ArrivalLog:
        return ArrivalLog(self._signal)

    def on_start(self, training: Training) -> None:
        assert training.trainer.goal_signal is not None
        self._signal = training.trainer.goal_signal
        people = describe_arrivals(summary_of(recorded_outcomes(self._signal)))
        logger.info(f"{training.name}: in the recordings, {people}.")
        if training.is_trained and not (training.steps or self._runner):
            self._unscored_clone = self._content(training)
        super().on_start(training)

    def on_transitions(self, training: Training, transitions: Transitions) -> None:
        if self._runner:
            return
        self._training_log.add_transitions(transitions)
        if self._unscored_clone and (score := self._score(training)):
            self._rank({"steps": 0} | score, self._unscored_clone)
            self._unscored_clone = None

    def _score(self, training: Training) -> dict[str, Any] | None:
        mean, outcomes = None, list[Outcome]()
        if self._runner:
            played = PlayedArrivals(self._signal, training.policy.cameras)
            if (mean := self._play(training, played)[0]) is not None:
                outcomes = played.log.finished
        elif len(self._training_log.finished) >= _MIN_TRAINING_EPISODES:
            outcomes, self._training_log.finished = self._training_log.finished, []
            mean, self._total, self._count = self._total / max(self._count, 1), 0.0, 0
        if not outcomes:
            return None
        demos, summary = self._signal.demos, summary_of(outcomes)
        logger.info(f"{training.name}: step {training.steps:,}, {describe_arrivals(summary)}.")
        usual_steps = float(np.median(demos.demos.lengths[demos.goals.good]))
        # The task's return is only reported.
        return summary | {"score": score_of(outcomes, usual_steps), "mean_return": mean}

    def _metrics(self, score: dict[str, Any]) -> dict[str, float]:
        steps = score["arrival_steps"]
        soon = {"Evaluation/Steps to Arrive": steps} if steps else {}
        return {ARRIVAL_RATE: score["arrival_rate"], **soon}

    def _beats_best(self, score: dict[str, Any], best: dict[str, Any]) -> bool:
        return bool(score["score"] > best["score"])

    def on_end(self, training: Training) -> Report:
        if not (report := super().on_end(training)):
            return report
        with atomic_output(self._best_path.with_name(SHIPPED_NAME)) as scratch:
            shutil.copyfile(self._best_path, scratch)
        assert training.trainer.goal_signal is not None
        arrivals = {
            "people": summary_of(recorded_outcomes(training.trainer.goal_signal)),
            "clone": next((each for each in self._scores if not each["steps"]), None),
            "agent": self._best,
        }
        return report | {"arrivals": arrivals}
