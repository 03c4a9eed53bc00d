"""A dense policy's forward and backward pass."""

from typing import Self

import numpy as np
import torch

from demotools.policy.heads.gaussian import LOG_STD_RANGE, GaussianHead
from demotools.policy.layers import MLP
from demotools.policy.normalizer import ArrayNormalizer
from demotools.policy.policy import Policy
from demotools.rl.fused.distribution import ArrayDistribution, ArrayHead, plain_head
from demotools.rl.fused.mlp import FusedMLP, plain_mlp
from demotools.rl.optimizer import Gradients
from demotools.spec import Array


class FusedPolicy:
    def __init__(self, policy: Policy, mlp: MLP, head: GaussianHead) -> None:
        self._normalizer, self._mlp = ArrayNormalizer(policy.normalizer), FusedMLP(mlp, head.output)
        self._log_std, self._log_std_weights = head.log_std, head.log_std_weights
        self.head = ArrayHead(head)

    @classmethod
    def of(cls, policy: Policy) -> Self | None:
        mlp, head = plain_mlp(policy.backbone), plain_head(policy)
        is_dense = mlp is not None and not policy.config.changes_inputs
        return cls(policy, mlp, head) if is_dense and mlp and head else None

    def inputs(self, sensors: list[torch.Tensor]) -> Array:
        return self._normalizer([each.numpy() for each in sensors])

    def __call__(self, inputs: Array, masks: Array) -> ArrayDistribution:
        outputs = self._mlp(inputs)
        return self.head.distribution(outputs, self._mlp.features, masks)

    def backward(
        self, last: ArrayDistribution, of_mean: Array, of_log_std: Array | None, of_logits: Array
    ) -> Gradients:
        """`last` is what the last call gave. Each gradient has a column per step."""
        gradients: Gradients = {}
        of_features = None
        if self.head.size and of_log_std is not None:
            if (weights := self._log_std_weights) is not None:
                low, high = LOG_STD_RANGE
                of_log_std = of_log_std * ((last.log_std > low) & (last.log_std < high))
                gradients[weights] = torch.from_numpy(self._mlp.features @ of_log_std.T)
                of_features = np.dot(weights.detach().numpy(), of_log_std)
            gradients[self._log_std] = torch.from_numpy(of_log_std.sum(axis=1))
        of_outputs = np.concatenate([of_mean, of_logits * last.masks])
        return gradients | self._mlp.backward(of_outputs, of_features)
