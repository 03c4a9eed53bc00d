"""Demonstrations as training data. BC and GAIL share one of these per path."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from demotools.episode import Demonstrations, Ending
from demotools.errors import DemotoolsError
from demotools.rl.batch import Batch, Transitions, to_batch
from demotools.spec import Array

logger = logging.getLogger(__name__)

NO_LABEL = -1
_ROWS_AT_ONCE = 8192


class DemoSet:
    """Leaves out or clips what training cannot use, and says how much.

    A discrete action that its branch lacks or its mask forbids becomes `NO_LABEL`.
    """

    def __init__(self, demos: Demonstrations, label: str, device: torch.device) -> None:
        self.demos, self.label, self._device = demos, label, device
        self._rows = demos.observation_rows
        self._terminated = demos.steps_ending(Ending.TERMINATED)
        self._truncated = demos.steps_ending(Ending.TRUNCATED)

        is_finite = np.isfinite(demos.actions.continuous).all(axis=1)
        for column in demos.observations:
            if isinstance(column, np.ndarray):
                row_is_finite: Any = np.isfinite(column).all(axis=tuple(range(1, column.ndim)))
                is_finite &= row_is_finite[self._rows] & row_is_finite[self._rows + 1]
        self.steps = np.flatnonzero(is_finite)
        if not len(self.steps):
            cause = "only steps with NaN or infinite values" if demos.steps else "no steps"
            raise DemotoolsError(f"{label} has {cause}. Record at least one whole step.")

        spec = demos.spec.action_spec
        is_allowed = spec.allowed(demos.actions.discrete, demos.action_masks)
        self.discrete = np.where(is_allowed, demos.actions.discrete, NO_LABEL).astype(np.int64)
        self.discrete[:, np.array(spec.discrete_branches) == 1] = 0  # No choice to get wrong.
        self.continuous = demos.actions.continuous.clip(-1, 1)

        for affected, what in [
            (~is_finite, "have NaN or infinite values, and are left out"),
            (
                (np.abs(demos.actions.continuous) > 1).any(axis=1),
                "have continuous actions outside [-1, 1], which are clipped",
            ),
            (
                ~is_allowed.all(axis=1),
                "have a discrete action that is out of range or masked, which is not learned",
            ),
        ]:
            if affected.any():
                logger.warning(f"{label}: {affected.sum():,} of {demos.steps:,} steps {what}.")

    def batch(self, steps: Array) -> Batch:
        demos, rows = self.demos, self._rows[steps]
        masks, nothing = demos.action_masks[steps], np.empty((len(steps), 0), np.float32)
        transitions = Transitions(
            observations=[column[rows] for column in demos.observations],
            next_observations=[column[rows + 1] for column in demos.observations],
            action_masks=masks,
            next_action_masks=np.ones_like(masks),
            continuous=self.continuous[steps],
            discrete=self.discrete[steps],
            rewards=demos.rewards[steps],
            terminated=self._terminated[steps],
            truncated=self._truncated[steps],
            raw_continuous=nothing,
            agents=np.zeros(len(steps), np.int64),
        )
        return to_batch(transitions, self._device)

    def batches(self, steps: Array, size: int = _ROWS_AT_ONCE) -> Iterator[Batch]:
        return (self.batch(steps[first : first + size]) for first in range(0, len(steps), size))
