"""Building blocks that the policy, the critics and the discriminator share."""

import math
from typing import Any

import torch
from torch import Tensor, nn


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
