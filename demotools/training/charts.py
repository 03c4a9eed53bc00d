"""Learning curves as a picture. A process of its own may draw it, so this needs no torch."""

import io
import math
import warnings
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from demotools.errors import DemotoolsError, Stopped
from demotools.rollout.workers.pool import Pool, RestartLimits, open_pool

_MAX_POINTS = 200
_COLORS = ("#2563eb", "#ea580c")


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
            for step_of_row, at, row_total, row_count in rows:
                self.add(int(step_of_row), at, row_total, int(row_count))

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


def png_of(charts: list[Chart]) -> bytes:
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
    with io.BytesIO() as content, warnings.catch_warnings(action="ignore"):
        figure.savefig(content, format="png")
        return content.getvalue()


class _Worker:
    png_of = staticmethod(png_of)

    def __init__(self, index: int, restarts: int) -> None:
        pass

    def close(self) -> None:
        pass


class Painter(ExitStack):
    """Loading matplotlib takes half a second, which a second core can spend during training."""

    _pool: Pool | None = None

    def start_process(self) -> None:
        if not self._pool:
            no_restarts = RestartLimits(max_lifetime_restarts=0)
            self._pool = self.enter_context(open_pool(_Worker, 1, None, no_restarts, True))
            self._pool.submit(0, "png_of", [Chart("", "", "", {}, 0)])  # Only to load matplotlib.

    def png_of(self, charts: list[Chart]) -> bytes:
        if self._pool:
            with suppress(Stopped, DemotoolsError):  # A stopped run still gets its picture.
                return self._pool.submit(0, "png_of", charts)()
        return png_of(charts)
