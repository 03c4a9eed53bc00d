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


class FusedMLP:
    """An MLP under a linear head. The other methods follow the last call.

    It holds views of the parameters, which need no `no_grad` and follow their updates.
    """

    def __init__(self, mlp: MLP, head: nn.Linear) -> None:
        layers: Any = [*mlp.layers, head]
        self.parameters = [(layer.weight, layer.bias) for layer in layers]
        self.weights = [weight.detach() for weight, _ in self.parameters]
        self._transposed = [weight.T for weight in self.weights]
        self._biases = [bias.detach()[:, None] for _, bias in self.parameters]
        self._is_relu = isinstance(mlp.activation, nn.ReLU)
        self.inputs: list[Tensor] = []  # Of each layer, and of the head.
        self.summed: list[Tensor] = []  # Each layer's pre-activation.

    @property
    def features(self) -> Array:
        return self.inputs[-1].numpy()

    def __call__(self, inputs: Array) -> Array:
        """From [N, inputs] to [outputs, N]."""
        hidden = torch.from_numpy(inputs.T)
        self.inputs, self.summed = [hidden], []
        for weight, bias in zip(self.weights[:-1], self._biases, strict=False):
            self.summed.append(summed := torch.addmm(bias, weight, hidden))
            self.inputs.append(
                hidden := summed.relu_() if self._is_relu else nn.functional.silu(summed)
            )
        return torch.addmm(self._biases[-1], self.weights[-1], hidden).numpy()

    def backward(self, of_outputs: Array, of_features: Array | None = None) -> Gradients:
        """From the loss's gradient by the outputs, and by any other use of the features."""
        gradient = torch.from_numpy(np.ascontiguousarray(of_outputs))
        gradients, last = Gradients(), len(self.summed)
        for index in range(last, -1, -1):
            weight, bias = self.parameters[index]
            gradients[weight] = torch.mm(gradient, self.inputs[index].T)
            gradients[bias] = gradient.sum(dim=1)
            if index:
                gradient = torch.mm(self._transposed[index], gradient)
                if index == last and of_features is not None:
                    gradient += torch.from_numpy(of_features)
                (relu_backward if self._is_relu else silu_backward)(
                    gradient, self.summed[index - 1]
                )
        return gradients
