"""Keeps the discriminator from telling the sides apart by the grain of their actions alone.

A person's keys give exactly -1, 0 or 1, and a stick at rest exactly 0. A policy's noise never
does, so a discriminator could win on that and learn nothing of the task.
"""

import torch
from torch import Tensor

from demotools.data.keys import levels_of, resting_value
from demotools.spec import Array

_DEAD_ZONE = 0.25  # To either side of a stick's resting value.


class KeyRounding:
    """Rounds at random to a level next to the value, so 0.3 is a key down 30% of the time.

    Values beyond an axis's outermost levels stay as they are.
    """

    def __init__(self, demonstrated: Array, device: torch.device) -> None:
        found = {axis: _levels(column) for axis, column in enumerate(demonstrated.T)}
        self._levels = {
            a: torch.tensor(levels, device=device) for a, levels in found.items() if levels
        }

    def __call__(self, continuous: Tensor) -> Tensor:
        if not self._levels:
            return continuous
        rounded = continuous.clone()
        for axis, levels in self._levels.items():
            values = continuous[:, axis].contiguous()
            above = torch.bucketize(values, levels).clamp(1, len(levels) - 1)
            low, high = levels[above - 1], levels[above]
            chosen = torch.where(torch.rand_like(values) * (high - low) < values - low, high, low)
            rounded[:, axis] = torch.where((low <= values) & (values <= high), chosen, values)
        return rounded


def _levels(values: Array) -> list[float] | None:
    if (levels := levels_of(values)) and len(levels) > 1:
        return levels
    rest = resting_value(values)
    return None if rest is None else [rest - _DEAD_ZONE, rest, rest + _DEAD_ZONE]
