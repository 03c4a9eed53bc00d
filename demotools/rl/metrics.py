"""Metrics, averaged between two summaries."""

from collections.abc import Mapping

from torch import Tensor

from demotools.envs.agent_env import Stat

Metrics = Mapping[str, Tensor | float]


class MetricsLogger:
    """By TensorBoard tag. Tensors stay on a GPU until `take`."""

    def __init__(self) -> None:
        self._totals: dict[str, tuple[Tensor | float, int]] = {}
        self._histograms: dict[str, list[float]] = {}

    def add(self, metrics: Metrics, count: int = 1) -> None:
        """Add the sums of `count` values each, to be averaged."""
        for tag, value in metrics.items():
            total, seen = self._totals.get(tag, (0.0, 0))
            if isinstance(value, Tensor):
                value = value.item() if value.is_cpu else value.detach()
            self._totals[tag] = total + value, seen + count

    def add_stat(self, stat: Stat) -> None:
        if stat.aggregation == "latest":
            self._totals.pop(stat.tag, None)
        if stat.aggregation == "histogram":
            self._histograms.setdefault(stat.tag, []).append(stat.value)
        self.add({stat.tag: stat.value}, count=stat.aggregation != "sum")

    def take(self) -> dict[str, float]:
        totals, self._totals = self._totals, {}
        return {tag: float(total) / max(seen, 1) for tag, (total, seen) in totals.items()}

    def take_histograms(self) -> dict[str, list[float]]:
        histograms, self._histograms = self._histograms, {}
        return histograms
