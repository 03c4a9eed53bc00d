"""Figures gathered between two summaries."""

from collections.abc import Mapping

from torch import Tensor

Figures = Mapping[str, Tensor | float]


class Metrics:
    """Means by TensorBoard tag. Tensors stay on their device until `take`."""

    def __init__(self) -> None:
        self._totals: dict[str, tuple[Tensor | float, int]] = {}

    def add(self, figures: Figures, count: int = 1) -> None:
        """Add the sums of `count` values each."""
        for tag, value in figures.items():
            total, seen = self._totals.get(tag, (0.0, 0))
            self._totals[tag] = (
                total + (value.detach() if isinstance(value, Tensor) else value),
                seen + count,
            )

    def take(self) -> dict[str, float]:
        totals, self._totals = self._totals, {}
        return {tag: float(total) / seen for tag, (total, seen) in totals.items()}
