"""The cloning loss. Each action head defines its own, and this applies it to a batch."""

from torch import Tensor

from bc.augmentation import Augmentation
from bc.batches import CloningBatch
from demotools.policy.policy import Policy


def features_of(policy: Policy, batch: CloningBatch, augment: Augmentation | None = None) -> Tensor:
    inputs = policy.inputs(batch.sensors, batch.earlier)
    if augment:
        inputs = augment(inputs)
    return policy.backbone(inputs, batch.recurrent)[0]


def cloning_loss(
    policy: Policy, batch: CloningBatch, augment: Augmentation | None = None
) -> Tensor:
    return policy.head.loss(features_of(policy, batch, augment), batch.targets).mean()
