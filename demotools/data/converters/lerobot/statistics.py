"""The figures by which LeRobot's trainers normalize a feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demotools.spec import Array

_PIXELS_ACROSS = 32  # Of a frame, only about so many rows and columns are counted.
_QUANTILES = (1, 10, 50, 90, 99)
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES = 2**14, 2**20


@dataclass(frozen=True)
class Statistics:
    count: int
    low: Array
    high: Array
    mean: Array
    variance: Array
    sample: Array  # Rows for the quantiles: those whose `ranks` are lowest, which is a fair draw.
    ranks: Array

    @staticmethod
    def of(rows: Array, rng: np.random.Generator) -> "Statistics":
        """Per column, or of [N, H, W, 3] frames, per channel and in [0, 1]."""
        if rows.ndim == 4:
            steps = [max(side // _PIXELS_ACROSS, 1) for side in rows.shape[1:3]]
            values = rows[:, :: steps[0], :: steps[1]].reshape(-1, 3, 1, 1) / 255
        else:
            values = rows.reshape(len(rows), -1).astype(np.float64)
        with np.errstate(invalid="ignore"):
            moments = values.min(0), values.max(0), values.mean(0), values.var(0)
        return Statistics(len(rows), *moments, *_thinned(values, rng.random(len(values))))

    def __add__(self, other: "Statistics") -> "Statistics":
        count = self.count + other.count
        share = other.count / count
        with np.errstate(invalid="ignore"):
            shift = other.mean - self.mean
            within = (1 - share) * self.variance + share * other.variance
            return Statistics(
                count,
                np.minimum(self.low, other.low),
                np.maximum(self.high, other.high),
                self.mean + share * shift,
                within + share * (1 - share) * shift**2,
                *_thinned(
                    np.concatenate([self.sample, other.sample]), np.append(self.ranks, other.ranks)
                ),
            )

    def to_json(self) -> dict[str, Any]:
        named = {
            "min": self.low,
            "max": self.high,
            "mean": self.mean,
            "std": np.sqrt(self.variance),
        }
        with np.errstate(invalid="ignore"):
            quantiles = np.percentile(self.sample, _QUANTILES, axis=0)
        named |= {
            f"q{percent:02}": quantile
            for percent, quantile in zip(_QUANTILES, quantiles, strict=True)
        }
        return {name: values.tolist() for name, values in named.items()} | {"count": [self.count]}


def _thinned(sample: Array, ranks: Array) -> tuple[Array, Array]:
    limit = min(_MAX_SAMPLED_ROWS, max(_MAX_SAMPLED_VALUES // sample[0].size, 100))
    kept = np.argpartition(ranks, limit)[:limit] if len(ranks) > limit else slice(None)
    return sample[kept], ranks[kept]


def add_to(totals: dict[str, Statistics], more: dict[str, Statistics]) -> None:
    for key, added in more.items():
        totals[key] = totals[key] + added if key in totals else added
