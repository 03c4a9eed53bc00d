"""A replay buffer for a residual actor, which gives discounted sums of several steps' rewards."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from demotools.rl.batch import Transitions, to_batch
from demotools.rl.buffers import NO_ROW, ReplayBuffer
from demotools.rl.rewards.signals import RewardSignals
from demotools.spec import Array


class NStepBatch(NamedTuple):
    inputs: Tensor
    masks: Tensor
    corrections: Tensor  # Their mean over the steps for which one is held.
    discrete: Tensor
    returns: Tensor  # [N, signals]
    discounts: Tensor  # [N, signals], of the value at `next_inputs`.
    next_inputs: Tensor
    next_masks: Tensor


class NStepBuffer:
    """Samples begin each `stride` steps.

    Learned rewards are stored too, since a batch would need those of several steps for each row.
    """

    def __init__(
        self, capacity: int, stride: int, signals: RewardSignals, device: torch.device
    ) -> None:
        self.steps, self._stride = ReplayBuffer(capacity, stride), stride
        self._signals, self._device = signals, device
        self._rewards = np.empty((capacity, len(signals)), np.float32)
        self._gammas = signals.gammas.cpu().numpy()
        self._is_episodic = signals.is_episodic.cpu().numpy()
        self._rescored = 0

    def __len__(self) -> int:
        return len(self.steps)

    def add(self, new: Transitions, corrections: Array) -> Tensor:
        """Returns their rewards."""
        rewards = self._signals.rewards(to_batch(new, self._device))
        sensors = slice(None) if self._signals.learning() else slice(0)
        kept = replace(
            new,
            observations=new.observations[sensors],
            next_observations=new.next_observations[sensors],
            raw_continuous=corrections,
        )
        self.steps.add(kept)
        rows = self.steps.newest_rows(len(new))
        self._rewards[rows] = rewards[len(new) - len(rows) :].cpu().numpy()
        return rewards

    def rescore(self, count: int) -> None:
        """Renew the learned rewards of so many steps, going round the buffer."""
        if not self._signals.learning():
            return
        rows = (self._rescored + np.arange(min(count, len(self)))) % len(self)
        self._rescored = rows[-1] + 1
        blocks = (to_batch(block, self._device) for block in self.steps.blocks(rows))
        self._rewards[rows] = torch.cat(list(map(self._signals.rewards, blocks))).cpu().numpy()

    def sample(self, size: int, steps: int, hold: int, rng: np.random.Generator) -> NStepBatch:
        """Each sum has `steps` rewards, or as many as its episode has left."""
        starts = np.empty(0, np.int64)
        while len(starts) < size:
            drawn = rng.integers(len(self), size=size * self._stride)
            starts = np.concatenate([starts, drawn[self.steps.starts_sequence[drawn]]])
        windows = [starts := starts[:size]]
        for _ in range(steps - 1):
            rows = windows[-1]
            windows.append(np.where(rows == NO_ROW, NO_ROW, self.steps.successors[rows]))
        rows, columns = np.stack(windows), self.steps.columns
        is_real = (rows != NO_ROW)[:, :, None].astype(np.float32)
        lengths = (rows != NO_ROW).sum(axis=0)
        lasts = rows[lengths - 1, np.arange(size)]
        powers = self._gammas ** np.arange(steps + 1, dtype=np.float32)[:, None]
        assert columns.residual_inputs is not None and columns.next_residual_inputs is not None
        held = np.where(is_real[:hold], columns.raw_continuous[rows[:hold]], 0)
        rewards = np.where(is_real, self._rewards[rows], 0)
        arrays = (
            columns.residual_inputs[starts],
            columns.action_masks[starts],
            held.sum(axis=0) / is_real[:hold].sum(axis=0),
            columns.discrete[starts],
            (rewards * powers[:-1, None]).sum(axis=0),
            powers[lengths] * ~(columns.terminated[lasts, None] & self._is_episodic),
            columns.next_residual_inputs[lasts],
            columns.next_action_masks[lasts],
        )
        return NStepBatch(*(torch.from_numpy(each).to(self._device) for each in arrays))
