"""The forward and backward pass of dense layers."""

from typing import Any

import torch
from torch import Tensor, nn

from demotools.policy.backbone import Backbone
from demotools.policy.encoders.default import DefaultEncoder
from demotools.policy.layers import MLP
from demotools.rl.optimizer import Gradients
from demotools.spec import Array

_silu_backward = torch.ops.aten.silu_backward.default
_threshold_backward = torch.ops.aten.threshold_backward.default


def relu_backward(gradient: Tensor, output: Tensor) -> Tensor:
    return _threshold_backward(gradient, output, 0)


def plain_mlp(network: Backbone | nn.Module | None) -> MLP | None:
    """The MLP of a backbone or an encoder on the CPU, if it has nothing else."""
    if isinstance(network, Backbone):
        network = None if network.memory else network.encoder
    if type(network) is not DefaultEncoder or not network.is_only_mlp:
        return None
    mlp = network.mlp
    is_plain = type(mlp) is MLP and type(mlp.activation) in (nn.SiLU, nn.ReLU)
    return mlp if is_plain and all(each.is_cpu for each in mlp.parameters()) else None  # type: ignore[return-value]


class FusedMLP:
    """An MLP under a linear head. Call it without gradients; `backward` follows the last call."""

    def __init__(self, mlp: MLP, head: nn.Linear) -> None:
        layers: Any = mlp.layers
        self._layers = [(layer.weight, layer.bias) for layer in layers]
        self._weight, self._bias = head.weight, head.bias
        self._is_relu = isinstance(mlp.activation, nn.ReLU)
        self._kept: list[tuple[Tensor, Tensor]] = []  # Each layer's input and pre-activation.
        self.features = torch.empty(0)

    def __call__(self, inputs: Array) -> Array:
        """From [N, inputs] to [outputs, N]."""
        hidden, self._kept = torch.from_numpy(inputs), []
        for weight, bias in self._layers:
            self._kept.append((hidden, summed := nn.functional.linear(hidden, weight, bias)))
            hidden = summed.relu_() if self._is_relu else nn.functional.silu(summed)
        self.features = hidden
        return nn.functional.linear(hidden, self._weight, self._bias).numpy().T.copy()

    def backward(self, of_outputs: Array, of_features: Tensor | None = None) -> Gradients:
        """From the loss's gradient by the outputs, and by any other use of the features."""
        gradient = torch.from_numpy(of_outputs)
        gradients: Gradients = {
            self._weight: gradient @ self.features,
            self._bias: torch.from_numpy(of_outputs.sum(axis=1)),
        }
        gradient, above = gradient.T, self._weight
        for (weight, bias), (inputs, summed) in zip(
            reversed(self._layers), reversed(self._kept), strict=True
        ):
            gradient = gradient @ above
            if of_features is not None:
                gradient, of_features = gradient + of_features, None
            gradient = (relu_backward if self._is_relu else _silu_backward)(gradient, summed)
            gradients[weight], gradients[bias] = gradient.T @ inputs, gradient.sum(dim=0)
            above = weight
        return gradients
