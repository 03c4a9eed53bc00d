"""The forward and backward pass of `TwinQ`."""

import numpy as np
import torch
from torch import Tensor

from demotools.rl.critics import TwinQ
from demotools.rl.fused.mlp import relu_backward
from demotools.rl.optimizer import Gradients
from demotools.spec import Array


class FusedTwinQ:
    """The other methods follow the last call."""

    def __init__(self, twins: TwinQ) -> None:
        self._parameters = list(zip(twins.weights, twins.biases, strict=True))
        self._weights = [weight.detach() for weight in twins.weights]
        self._layers = [(weight.detach().mT, bias.detach().mT) for weight, bias in self._parameters]
        self._output_shape = twins.output_shape
        self._inputs: list[Tensor] = []

    def __call__(self, features: Array, continuous: Array, choice_weights: Array) -> Array:
        """[2, signals, N]. `features` has a row per step, and the others a column."""
        inputs = np.concatenate([features.T, continuous]) if len(continuous) else features.T
        hidden, self._inputs = torch.from_numpy(inputs).expand(2, -1, -1), []
        for weight, bias in self._layers:
            self._inputs.append(hidden.relu_() if self._inputs else hidden)
            hidden = torch.baddbmm(bias, weight, hidden)
        self._terms = hidden.numpy().reshape(2, *self._output_shape, -1)
        self._term_weights = np.empty(self._terms.shape[2:], np.float32)
        self._term_weights[0], self._term_weights[1:] = 1, choice_weights
        return (self._terms * self._term_weights).sum(axis=2)

    def _of_outputs(self, of_q: Array) -> Tensor:
        of_terms = of_q[:, :, None] * self._term_weights
        return torch.from_numpy(of_terms.reshape(2, -1, of_q.shape[2]))

    def backward(self, of_q: Array) -> Gradients:
        gradient, gradients = self._of_outputs(of_q), Gradients()
        for index in reversed(range(len(self._layers))):
            (weight, bias), inputs = self._parameters[index], self._inputs[index]
            gradients[weight] = torch.bmm(inputs, gradient.mT)
            gradients[bias] = gradient.sum(dim=2).view_as(bias)
            if index:
                gradient = relu_backward(torch.bmm(self._weights[index], gradient), inputs)
        return gradients

    def action_gradients(self, of_q: Array, continuous_size: int) -> tuple[Array, Array]:
        """By the continuous actions, and by the weights of the choices."""
        of_choices = (of_q[:, :, None] * self._terms[:, :, 1:]).sum(axis=(0, 1))
        if not continuous_size:
            return of_choices[:0], of_choices
        gradient = self._of_outputs(of_q)
        for weight, inputs in zip(self._weights[:0:-1], self._inputs[:0:-1], strict=True):
            gradient = relu_backward(torch.bmm(weight, gradient), inputs)
        of_actions = torch.bmm(self._weights[0][:, -continuous_size:], gradient)
        return of_actions.numpy().sum(axis=0), of_choices
