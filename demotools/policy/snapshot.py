"""A policy's weights at one moment, to keep or to send to a worker."""

from dataclasses import dataclass

from torch import Tensor

from demotools.policy.policy import Architecture, Policy
from demotools.spec import BehaviorSpec


@dataclass(frozen=True, eq=False)
class Snapshot:
    spec: BehaviorSpec
    architecture: Architecture
    weights: dict[str, Tensor]

    @staticmethod
    def of(policy: Policy) -> "Snapshot":
        weights = {name: value.to("cpu", copy=True) for name, value in policy.state_dict().items()}
        return Snapshot(policy.spec, policy.architecture, weights)
