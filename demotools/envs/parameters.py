"""The values of `environment_parameters`, as an environment is told them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Distribution:
    kind: Literal["constant", "uniform", "gaussian", "multirangeuniform"]
    # The value; min and max; mean and deviation; or each interval's min and max.
    numbers: tuple[float, ...]
    seed: int

    def draw(self, rng: np.random.Generator) -> float:
        if self.kind == "constant":
            return self.numbers[0]
        if self.kind == "gaussian":
            return rng.normal(self.numbers[0], self.numbers[1])
        intervals = np.reshape(self.numbers, (-1, 2))
        widths = intervals[:, 1] - intervals[:, 0]
        low, high = rng.choice(intervals, p=widths / widths.sum() if widths.any() else None)
        return rng.uniform(low, high)


class ResetOptions:
    """Draws the parameters anew for each episode of a Python environment."""

    def __init__(self) -> None:
        self._sources: dict[str, tuple[Distribution, np.random.Generator]] = {}

    def update(self, changed: Mapping[str, Distribution]) -> None:
        for name, distribution in changed.items():
            self._sources[name] = distribution, np.random.default_rng(distribution.seed)

    def draw(self) -> dict[str, Any]:
        """The arguments for `reset`: none if there are no parameters."""
        values = {name: float(each.draw(rng)) for name, (each, rng) in self._sources.items()}
        return {"options": values} if values else {}
