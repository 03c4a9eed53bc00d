"""Demonstrated steps as a policy's inputs and labels. Windows are gathered by index."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bc.pauses import Timeline
from demotools.errors import DemotoolsError
from demotools.policy.categorical import NO_LABEL
from demotools.policy.heads.base import ActionTargets
from demotools.policy.policy import Policy
from demotools.policy.recurrent import RecurrentState
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import Array


class CloningBatch(NamedTuple):
    sensors: list[Tensor]
    targets: ActionTargets
    earlier: Tensor | None = None  # The vectors of the steps before, for a policy with history.
    recurrent: RecurrentState | None = None


class BatchMaker:
    """With a `delay`, each step's label is the action of so many steps later.

    With `skips_pauses`, the labels run on as if the demonstrator had never paused.
    """

    def __init__(
        self, policy: Policy, demos: DemoDataset, delay: int = 0, skips_pauses: bool = False
    ) -> None:
        self.policy, self.demos, self._delay = policy, demos, delay
        self._firsts = demos.history_firsts
        self._timeline = Timeline(demos, skips_pauses)
        # A choice that is allowed only for a moment would be lost by moving it out of that moment.
        masks, branches = demos.demos.action_masks, policy.spec.action_spec.branch_slices
        self._is_delayed = np.array(
            [(masks[:, columns] == masks[:1, columns]).all() for columns in branches], bool
        )

    def batch(self, steps: Array, recurrent: RecurrentState | None = None) -> CloningBatch:
        policy, demos, chunk = self.policy, self.demos, None
        offsets = self._delay + np.arange(policy.head.horizon)
        window = self._timeline.later(steps, offsets)
        if policy.head.horizon > 1:
            chunk = self._tensor(demos.continuous[window])
        discrete = np.where(self._is_delayed, demos.discrete[window[:, 0]], demos.discrete[steps])
        columns = demos.continuous[window[:, 0]], discrete, demos.demos.action_masks[steps]
        continuous, labels, masks = map(self._tensor, columns)
        sensors, earlier = self.seen(steps)
        targets = ActionTargets(continuous, labels, masks, chunk)
        return CloningBatch(sensors, targets, earlier, recurrent)

    def seen(self, steps: Array) -> tuple[list[Tensor], Tensor | None]:
        """The arguments of `Policy.inputs`. These steps need no labels."""
        earlier = None
        if history := self.policy.history:
            ages = np.arange(1, history.steps + 1)
            before = np.maximum(steps[:, None] - ages, self._firsts[steps, None])
            earlier = self._tensor(self.demos.vectors(before.ravel()).reshape(len(steps), -1))
        return [self._tensor(rows) for rows in self.demos.sensors(steps)], earlier

    def _tensor(self, rows: Array) -> Tensor:
        return torch.from_numpy(rows).to(self.policy.device)


def has_labels(demos: DemoDataset) -> bool:
    spec = demos.demos.spec.action_spec
    choices = demos.discrete[demos.steps][:, np.array(spec.discrete_branches, int) > 1]
    return bool(spec.continuous_size or not choices.size or (choices != NO_LABEL).any())


def require_labels(demos: DemoDataset) -> None:
    spec = demos.demos.spec.action_spec
    if not has_labels(demos):
        raise DemotoolsError(
            f"{demos.label} has no action to learn: every choice is outside {spec.describe()}, or "
            "masked. Check the agent's branch sizes and Heuristic(), and record again."
        )
