"""A copy of a policy's weights at one moment, to keep or to send to a worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from demotools.policy.config import PolicyConfig
from demotools.policy.policy import Policy, copy_of_weights
from demotools.policy.residual import build_policy
from demotools.spec import Array, BehaviorSpec


@dataclass(frozen=True, eq=False)
class Snapshot:
    spec: BehaviorSpec
    config: PolicyConfig
    weights: Mapping[str, Tensor]
    version: int = 0  # The updates that the policy had had.

    @staticmethod
    def of(policy: Policy, version: int = 0) -> "Snapshot":
        return Snapshot(policy.spec, policy.config, copy_of_weights(policy), version)

    def policy(self) -> Policy:
        """A new policy with these weights. It leaves torch's random state as it was."""
        with torch.random.fork_rng(devices=[]):
            policy = build_policy(self.spec, self.config)
        policy.load_state_dict(self.weights)
        return policy

    def __reduce__(self) -> tuple[Any, ...]:
        """As arrays, which pickle many times as fast as tensors."""
        arrays = {name: weight.numpy() for name, weight in self.weights.items()}
        return _from_arrays, (self.spec, self.config, arrays, self.version)


def _from_arrays(
    spec: BehaviorSpec, config: PolicyConfig, arrays: Mapping[str, Array], version: int
) -> Snapshot:
    return Snapshot(
        spec, config, {n: torch.from_numpy(array) for n, array in arrays.items()}, version
    )
