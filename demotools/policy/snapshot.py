"""A copy of a policy's weights at one moment, to keep or to send to a worker."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from demotools.policy.config import PolicyConfig
from demotools.policy.policy import Policy, copy_of_weights
from demotools.spec import BehaviorSpec


@dataclass(frozen=True, eq=False)
class Snapshot:
    spec: BehaviorSpec
    config: PolicyConfig
    weights: Mapping[str, Tensor]
    version: int = 0  # The updates that the policy had had.

    @staticmethod
    def of(policy: Policy, version: int = 0) -> "Snapshot":
        return Snapshot(policy.spec, policy.config, copy_of_weights(policy), version)
