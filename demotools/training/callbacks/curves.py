"""A run's learning curves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from demotools.rl.interfaces import OnlineTrainer
from demotools.rollout.arrivals import recorded_outcomes, summary_of
from demotools.training.charts import Chart, Series
from demotools.training.training import (
    ARRIVAL_RATE,
    EVALUATION_RETURN,
    RETURN,
    Training,
    TrainingCallback,
)

_LOSSES = {"Losses/Pretraining Loss": "training", "Losses/Validation Loss": "held out"}


class Curves(TrainingCallback):
    def __init__(self, resumed: Mapping[str, Any]) -> None:
        self._series = {tag: Series(**saved) for tag, saved in resumed.get("curves", {}).items()}

    @staticmethod
    def of(training: Training) -> "Curves":
        return next((each for each in training.callbacks if isinstance(each, Curves)), Curves({}))

    def series(self, tag: str) -> Series:
        return self._series.setdefault(tag, Series())

    def extras(self) -> dict[str, Any]:
        return {"curves": {tag: asdict(series) for tag, series in self._series.items()}}

    def on_episodes(self, training: Training, returns: Sequence[float]) -> None:
        seconds = round(training.seconds, 2)
        self.series(RETURN).add(training.steps, seconds, sum(returns), len(returns))

    def on_metrics(self, training: Training, metrics: Mapping[str, float], steps: int) -> None:
        for tag in (EVALUATION_RETURN, ARRIVAL_RATE, *_LOSSES):
            if tag in metrics:
                self.series(tag).add(steps, round(training.seconds, 2), metrics[tag])

    def chart(self, training: Training) -> Chart:
        if not isinstance(training.trainer, OnlineTrainer):
            losses = {label: self.series(tag) for tag, label in _LOSSES.items()}
            return Chart(training.name, "updates", "cloning loss", losses)
        if signal := training.trainer.goal_signal:
            people = summary_of(recorded_outcomes(signal))["arrival_rate"]
            rates = {"agent": self.series(ARRIVAL_RATE)}
            return Chart(training.name, "steps", "share of episodes that arrive", rates, people)
        returns = {"agent, while exploring": self.series(RETURN)}
        if EVALUATION_RETURN in self._series:
            returns["agent, in evaluation"] = self.series(EVALUATION_RETURN)
        paths = list(training.settings.demo_paths.values())
        demos = training.trainer.context.demos(paths[0]) if paths else None
        demonstrator = demos.mean_return if demos and demos.has_rewards else None
        return Chart(training.name, "steps", "mean return", returns, demonstrator)
