"""A run's learning curves, and their picture."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from demotools.files import atomic_output
from demotools.rl.interfaces import OnlineTrainer
from demotools.rollout.arrivals import recorded_outcomes, summary_of
from demotools.training.training import (
    ARRIVAL_RATE,
    EVALUATION_RETURN,
    RETURN,
    Training,
    TrainingCallback,
)

_MAX_POINTS = 200
_COLORS = ("#2563eb", "#ea580c")
_LOSSES = {"Losses/Pretraining Loss": "training", "Losses/Validation Loss": "held out"}


@dataclass
class Series:
    """Means over stretches of steps, which double in length whenever there are too many."""

    rows: list[list[float]] = field(default_factory=list)  # Step, seconds, total and count.
    stretch: int = 1

    def add(self, step: int, seconds: float, total: float, count: int = 1) -> None:
        if self.rows and self.rows[-1][0] // self.stretch == step // self.stretch:
            *_, earlier_total, earlier_count = self.rows.pop()
            total, count = total + earlier_total, count + int(earlier_count)
        self.rows.append([step, seconds, total, count])
        if len(self.rows) > _MAX_POINTS:
            rows, self.rows, self.stretch = self.rows, [], 2 * self.stretch
            for own_step, own_seconds, own_total, own_count in rows:
                self.add(int(own_step), own_seconds, own_total, int(own_count))

    def points(self) -> list[tuple[int, float, float]]:
        """Step, seconds and mean."""
        means = ((int(step), at, total / count) for step, at, total, count in self.rows)
        return [point for point in means if math.isfinite(point[2])]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: dict[str, Series]
    demonstrator: float | None = None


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


def draw_charts(charts: list[Chart], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3.6 * len(charts)), dpi=110)
    figure.subplots_adjust(0.12, 0.15 / len(charts), 0.97, 1 - 0.1 / len(charts), hspace=0.4)
    for axes, chart in zip(figure.subplots(len(charts), squeeze=False)[:, 0], charts, strict=True):
        for (label, series), color in zip(chart.series.items(), _COLORS, strict=False):
            steps, _, means = zip(*series.points(), strict=True) if series.points() else [()] * 3
            axes.plot(steps, means, "." * (len(steps) < 20) + "-", label=label, color=color)
        if chart.demonstrator is not None:
            label = f"demonstrator ({chart.demonstrator:.4g})"
            axes.axhline(chart.demonstrator, color="#15803d", linestyle="--", label=label)
        axes.set_title(chart.title, parse_math=False)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.3)
        axes.legend()
    # A name may have letters that the font lacks.
    with atomic_output(path) as scratch, warnings.catch_warnings(action="ignore"):
        figure.savefig(scratch, format="png")
