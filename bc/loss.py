"""The cloning loss. Each action head defines its own, and this applies it to a batch."""

from torch import Tensor

from demotools.policy.heads.base import ActionTargets
from demotools.policy.policy import Policy
from demotools.rl.batch import Batch, obs


def targets_of(batch: Batch) -> ActionTargets:
    return ActionTargets(batch.continuous, batch.discrete, batch.action_masks)


def cloning_loss(policy: Policy, batch: Batch) -> Tensor:
    features = policy.features(batch.observations, obs(batch).recurrent)
    return policy.head.loss(features, targets_of(batch)).mean()
