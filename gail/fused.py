"""The gradients of `losses`, for a dense discriminator without VAIL."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from demotools.rl.fused.mlp import FusedMLP, plain_mlp
from demotools.rl.optimizer import Gradients
from demotools.spec import Array
from gail.discriminator import Discriminator


class FusedDiscriminator:
    """Its inputs have a row per step, and both sides have as many."""

    def __init__(self, mlp: FusedMLP) -> None:
        self._mlp = mlp

    @classmethod
    def of(cls, discriminator: Discriminator) -> Self | None:
        mlp = None if discriminator.bottleneck else plain_mlp(discriminator.encoder)
        return (
            cls(FusedMLP(mlp, discriminator.head))
            if mlp and discriminator.head.weight.is_cpu
            else None
        )

    def __call__(self, inputs: Array) -> Tensor:
        return torch.from_numpy(self._mlp(inputs)[0])

    def gradients(self, expert: Array, policy: Array) -> tuple[Gradients, float, dict[str, Any]]:
        """With the mean logit of the policy's steps, and metrics."""
        logits, rows = self._mlp(np.concatenate([expert, policy])).reshape(2, -1), len(expert)
        estimates = 0.5 + 0.5 * np.tanh(0.5 * logits)
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        (expert_logits, policy_logits), sums = logits.sum(axis=1).tolist(), estimates.sum(axis=1)
        metrics = {
            "Losses/GAIL Loss": (float(softplus.sum()) - expert_logits) / rows,
            "Policy/GAIL Expert Estimate": float(sums[0]) / rows,
            "Policy/GAIL Policy Estimate": float(sums[1]) / rows,
        }
        estimates[0] -= 1
        return self._mlp.backward(estimates.reshape(1, -1) / rows), policy_logits / rows, metrics

    def add_penalty(
        self, gradients: Gradients, expert: Array, policy: Array, rows: int, weight: float
    ) -> float:
        """Adds the gradients of `weight * losses.gradient_penalty`, and returns that penalty."""
        mlp, rows = self._mlp, min(rows, len(expert))
        mlp(expert[:rows] + torch.rand(rows, 1).numpy() * (policy[:rows] - expert[:rows]))
        layers = range(len(mlp.summed))
        derivatives = list(map(_swish_derivatives, mlp.summed, mlp.inputs[1:]))
        weights = [gradients[own] for own, _ in mlp.parameters]

        # The logit's gradient by each layer's output and pre-activation, and at last by the input.
        of_outputs, of_summed, gradient = {}, {}, mlp.weights[-1].T.expand(-1, rows)
        for index in reversed(layers):
            of_outputs[index], of_summed[index] = gradient, gradient * derivatives[index][0]
            gradient = mlp.weights[index].T @ of_summed[index]
        penalty = float(gradient.square().sum()) / rows

        # Backward through that pass, which leads from the input up.
        adjoint, through_slopes = gradient * (2 * weight / rows), []
        for index, (slope, curvature) in enumerate(derivatives):
            weights[index].addmm_(of_summed[index], adjoint.T)
            adjoint = mlp.weights[index] @ adjoint
            through_slopes.append(curvature.mul_(of_outputs[index]).mul_(adjoint))
            adjoint *= slope
        weights[-1] += adjoint.sum(dim=1)

        # The slopes depend on the weights too, by way of the forward pass.
        for index in reversed(layers):
            own = through_slopes[index]
            weights[index].addmm_(own, mlp.inputs[index].T)
            gradients[mlp.parameters[index][1]] += own.sum(dim=1)
            if index:
                below = mlp.weights[index].T @ own
                through_slopes[index - 1].addcmul_(below, derivatives[index - 1][0])
        return penalty


def _swish_derivatives(summed: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the second."""
    sigmoid = summed.sigmoid()
    rest = 1 - sigmoid
    slope = torch.addcmul(sigmoid, output, rest)
    return slope, (sigmoid + slope).addcmul_(output, sigmoid, value=-1).mul_(rest)
