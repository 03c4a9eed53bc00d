"""The forward and backward pass of dense layers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from demotools.policy.backbone import Backbone
from demotools.policy.encoders.default import DefaultEncoder
from demotools.policy.layers import MLP
from demotools.rl.optimizer import Gradients
from demotools.spec import Array

_NARROW = 16
# They overwrite the gradient, so that fewer arrays compete for the cache.
_silu_backward = torch.ops.aten.silu_backward.grad_input
_threshold_backward = torch.ops.aten.threshold_backward.grad_input


def silu_backward(gradient: Tensor, summed: Tensor) -> Tensor:
    return _silu_backward(gradient, summed, grad_input=gradient)


def relu_backward(gradient: Tensor, output: Tensor) -> Tensor:
    return _threshold_backward(gradient, output, 0, grad_input=gradient)


def plain_mlp(network: Backbone | nn.Module | None) -> MLP | None:
    """The MLP of a backbone or an encoder on the CPU, if it has nothing else."""
    if isinstance(network, Backbone):
        network = None if network.memory else network.encoder
    if type(network) is not DefaultEncoder or not network.is_only_mlp:
        return None
    mlp = network.mlp
    is_plain = type(mlp) is MLP and type(mlp.activation) in (nn.SiLU, nn.ReLU)
    return mlp if is_plain and all(each.is_cpu for each in mlp.parameters()) else None  # type: ignore[return-value]


def outer_sum(gradient: Tensor, inputs: Tensor) -> Tensor:
    """`gradient.T @ inputs`. NumPy is several times as quick where a side is narrow."""
    if min(gradient.shape[1], inputs.shape[1]) < _NARROW:
        return torch.from_numpy(gradient.numpy().T @ inputs.numpy())
    return gradient.T @ inputs


class FusedMLP:
    """An MLP under a linear head. The other methods follow the last call.

    It holds views of the parameters, which need no `no_grad` and follow their updates.
    """

    def __init__(self, mlp: MLP, head: nn.Linear) -> None:
        layers: Any = mlp.layers
        self._parameters = [(layer.weight, layer.bias) for layer in layers]
        self._layers = [(w.detach(), w.detach().T, b.detach()) for w, b in self._parameters]
        self._head = head.weight, head.bias
        self._weight, self._bias = head.weight.detach().numpy(), head.bias.detach().numpy()[:, None]
        self._is_relu = isinstance(mlp.activation, nn.ReLU)
        self._kept: list[tuple[Tensor, Tensor]] = []  # Each layer's input and pre-activation.
        self.features: Array = np.empty(0)

    def __call__(self, inputs: Array) -> Array:
        """From [N, inputs] to [outputs, N]."""
        hidden, self._kept = torch.from_numpy(inputs), []
        for _, transposed, bias in self._layers:
            self._kept.append((hidden, summed := torch.addmm(bias, hidden, transposed)))
            hidden = summed.relu_() if self._is_relu else nn.functional.silu(summed)
        self.features = hidden.numpy()
        return self._weight @ self.features.T + self._bias

    def backward(self, of_outputs: Array, of_features: Array | None = None) -> Gradients:
        """From the loss's gradient by the outputs, and by any other use of the features."""
        of_head = of_outputs @ self.features, of_outputs.sum(axis=1)
        gradients = Gradients(zip(self._head, map(torch.from_numpy, of_head), strict=True))
        # With one output NumPy's `@` leaves BLAS, and `dot` does not.
        own = np.dot(of_outputs.T, self._weight)
        gradient = torch.from_numpy(own if of_features is None else own + of_features)
        for index in reversed(range(len(self._layers))):
            (weight, bias), (inputs, summed) = self._parameters[index], self._kept[index]
            gradient = (relu_backward if self._is_relu else silu_backward)(gradient, summed)
            gradients[weight], gradients[bias] = outer_sum(gradient, inputs), gradient.sum(dim=0)
            if index:
                gradient = gradient @ self._layers[index][0]
        return gradients
