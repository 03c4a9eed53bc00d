"""The gradients of `losses.discriminator_loss`, for a dense discriminator without VAIL."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from demotools.policy.normalizer import EncoderInputs
from demotools.rl.fused.mlp import FusedMLP, plain_mlp
from demotools.rl.optimizer import Gradients
from gail.discriminator import Discriminator


class FusedDiscriminator:
    def __init__(self, mlp: FusedMLP) -> None:
        self._mlp = mlp

    @classmethod
    def of(cls, discriminator: Discriminator) -> Self | None:
        mlp = None if discriminator.bottleneck else plain_mlp(discriminator.encoder)
        return cls(FusedMLP(mlp, discriminator.head)) if mlp else None

    def __call__(self, inputs: EncoderInputs[Tensor]) -> Tensor:
        return torch.from_numpy(self._mlp(inputs.vector.numpy())[0])

    def gradients(self, expert: Tensor, policy: Tensor) -> tuple[Gradients, Tensor, dict[str, Any]]:
        """With the logits of the policy's steps, and metrics. Both sides have as many rows."""
        logits = self._mlp(np.concatenate([expert.numpy(), policy.numpy()])).reshape(2, -1)
        estimates, rows = 0.5 + 0.5 * np.tanh(0.5 * logits), len(expert)
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        cross_entropy = softplus.sum() - logits[0].sum()
        metrics = {
            "Losses/GAIL Loss": float(cross_entropy) / rows,
            "Policy/GAIL Expert Estimate": float(estimates[0].sum()) / rows,
            "Policy/GAIL Policy Estimate": float(estimates[1].sum()) / rows,
        }
        estimates[0] -= 1
        gradients = self._mlp.backward(estimates.reshape(1, -1) / rows)
        return gradients, torch.from_numpy(logits[1]), metrics
