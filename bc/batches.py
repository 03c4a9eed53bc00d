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
        self._firsts, self._device = demos.history_firsts, policy.device
        self._timeline = Timeline(demos, skips_pauses)
        # A choice that is allowed only for a moment would be lost by moving it out of that moment.
        masks, branches = demos.demos.action_masks, policy.spec.action_spec.branch_slices
        is_delayed = np.array(
            [(masks[:, columns] == masks[:1, columns]).all() for columns in branches], bool
        )
        later = np.arange(len(masks))
        later[demos.steps] = self._timeline.later(demos.steps, np.array([delay]))[:, 0]
        discrete = np.where(is_delayed, demos.discrete[later], demos.discrete)
        self._targets = list(map(np.ascontiguousarray, (demos.continuous[later], discrete, masks)))

    def batch(self, steps: Array, recurrent: RecurrentState | None = None) -> CloningBatch:
        horizon, demos, chunk = self.policy.head.horizon, self.demos, None
        if horizon > 1:
            window = self._timeline.later(steps, self._delay + np.arange(horizon))
            chunk = self._tensor(demos.continuous[window])
        continuous, labels, masks = (self._tensor(each.take(steps, 0)) for each in self._targets)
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
        return torch.from_numpy(rows).to(self._device)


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
