"""Building blocks that the policy, the critics and the discriminator share."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from demotools.spec import BehaviorSpec

NORMALIZED_LIMIT = 5.0
_CONSTANT_STD = 1e-6


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(max(inputs, 1)))
    nn.init.zeros_(layer.bias)
    return layer


class MLP(nn.Module):
    """Swish layers, or ReLU ones. `width` is the size of the output."""

    def __init__(self, inputs: int, hidden_units: int, num_layers: int, relu: bool = False) -> None:
        super().__init__()
        self._activation: Any = torch.relu_ if relu else nn.functional.silu
        sizes = [inputs, *[hidden_units] * num_layers]
        self.layers = nn.ModuleList(linear(size, hidden_units) for size in sizes[:-1])
        self.width = sizes[-1]
        # At these sizes, going through each layer's module costs as much as its arithmetic.
        self.weights: list[Any] = [(layer.weight, layer.bias) for layer in self.layers]

    def forward(self, features: Tensor) -> Tensor:
        for weight, bias in self.weights:
            features = self._activation(nn.functional.linear(features, weight, bias))
        return features


class VectorInput(nn.Module):
    """Joins the sensors into one vector, standardized by running statistics if `normalize`."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, spec: BehaviorSpec, normalize: bool) -> None:
        super().__init__()
        self.normalize = normalize
        self.width = sum(sensor.size for sensor in spec.observation_specs)
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(self.width, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(self.width, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    def forward(self, observations: Sequence[Tensor]) -> Tensor:
        joined = _join(observations)
        if not self.normalize:
            return joined
        return (joined - self.shift).mul_(self.scale).clamp_(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)

    @torch.no_grad()
    def observe(self, observations: Sequence[Tensor], weight: float = 1.0) -> None:
        """Add rows to the statistics, each counting as `weight` observations."""
        if not self.normalize:
            return
        rows = _join(observations).double()
        mean = rows.mean(dim=0)
        self.count += weight * len(rows)
        share, offset = weight * len(rows) / self.count, mean - self.mean
        self.variance.lerp_((rows - mean).square().mean(dim=0) + (1 - share) * offset**2, share)
        self.mean += share * offset
        std = self.variance.sqrt()
        self.shift.copy_(self.mean)
        # A value that has never changed keeps its scale, or its first change would saturate.
        self.scale.copy_(torch.where(std > _CONSTANT_STD, 1 / std, 1))


def _join(observations: Sequence[Tensor]) -> Tensor:
    if len(observations) == 1:
        return observations[0].flatten(1)
    return torch.cat([sensor.flatten(1) for sensor in observations], dim=1)
