"""What a user's callback gets from `train` and `clone`."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demotools.interrupts import stop_event
from demotools.policy.policy import Policy
from demotools.rollout.agent import Agent
from demotools.rollout.policy_actor import actor_for


@dataclass(frozen=True)
class Progress:
    """One summary or evaluation. Its `metrics` are by TensorBoard tag."""

    behavior: str
    steps: int
    metrics: Mapping[str, float]
    _policy: Policy = field(repr=False)

    def policy(self, env: Any = None) -> Agent:
        """A copy of the policy as it is now, as `load_policy` would give it."""
        own = deepcopy(self._policy)
        return Agent(
            lambda mode: actor_for(own, mode, np.random.default_rng()),
            own.spec,
            own.action_bounds,
            env,
        )

    def stop(self) -> None:
        """End the run as Ctrl-C does, with a checkpoint and a model."""
        stop_event().set()


Callback = Callable[[Progress], object]
