"""What a user's callback gets from `train` and `clone`."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from demotools.interrupts import stop_event
from demotools.policy.policy import Policy
from demotools.rl.interfaces import OnlineTrainer
from demotools.rollout.agent import Agent
from demotools.rollout.policy_actor import actor_for
from demotools.training.training import Training, TrainingCallback


@dataclass(frozen=True)
class Progress:
    """One summary or evaluation. Its `metrics` are by TensorBoard tag."""

    behavior: str
    steps: int
    metrics: Mapping[str, float]
    _policy: Policy = field(repr=False)
    stage: Literal["clone", "improve"] = "improve"

    def policy(self, env: Any = None) -> Agent:
        """A copy of the policy as it is now, as `load_policy` would give it."""
        copy = deepcopy(self._policy)
        return Agent(
            lambda mode: actor_for(copy, mode, np.random.default_rng()),
            copy.spec,
            copy.action_bounds,
            env,
        )

    def stop(self) -> None:
        """End the run as Ctrl-C does, with a checkpoint and a model."""
        stop_event().set()


ProgressCallback = Callable[[Progress], object]


class ProgressReports(TrainingCallback):
    def __init__(self, callbacks: Sequence[ProgressCallback], precedes_rl: bool = False) -> None:
        """A clone that precedes RL reports at step 0, so that a behavior's steps never go back."""
        self._callbacks, self._precedes_rl = callbacks, precedes_rl

    def on_metrics(self, training: Training, metrics: Mapping[str, float], steps: int) -> None:
        steps = 0 if self._precedes_rl else steps
        is_rl = isinstance(training.trainer, OnlineTrainer) and not self._precedes_rl
        for callback in self._callbacks:
            callback(
                Progress(
                    training.name,
                    steps,
                    dict(metrics),
                    training.policy,
                    "improve" if is_rl else "clone",
                )
            )
