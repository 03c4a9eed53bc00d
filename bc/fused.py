"""The gradients of `loss.cloning_loss`, for a dense policy with the Gaussian head."""

from typing import Self

import numpy as np
import torch

from bc.batches import CloningBatch
from demotools.policy.categorical import NO_LABEL
from demotools.policy.heads.gaussian import GaussianHead
from demotools.policy.policy import Policy
from demotools.rl.fused.policy import FusedPolicy
from demotools.rl.optimizer import Gradients


class FusedCloning:
    def __init__(self, policy: FusedPolicy, head: GaussianHead) -> None:
        self._policy, self._head = policy, head

    @classmethod
    def of(cls, policy: Policy) -> Self | None:
        own, head = FusedPolicy.of(policy), policy.head
        return cls(own, head) if own and isinstance(head, GaussianHead) else None

    def gradients(self, batch: CloningBatch) -> tuple[Gradients, float]:
        """With the loss."""
        head, targets, labels = self._head, batch.targets, batch.targets.discrete.numpy()
        current = self._policy(self._policy.inputs(batch.sensors), targets.masks.numpy())
        has_label = current.by_choice((labels.T != NO_LABEL).astype(np.float32))
        one_hot = head.branches.one_hot_columns(np.maximum(labels, 0)) * has_label
        loss, of_mean = -np.vdot(one_hot, current.log_probs), current.mean
        if len(of_mean):
            errors = head.squash.errors(
                torch.from_numpy(current.mean), targets.continuous.T
            ).numpy()
            loss += head.squared_error_weight * np.vdot(errors, errors)
            of_mean = errors * (2 * head.squared_error_weight / head.squash.raw_per_action)
        of_logits = current.probabilities * has_label - one_hot
        terms = len(labels) * (len(of_mean) + labels.shape[1])
        gradients = self._policy.backward(current, of_mean / terms, None, of_logits / terms)
        return gradients, float(loss) / terms
