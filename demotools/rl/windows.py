"""Recordings as a torch `Dataset`, for a training loop of one's own."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from demotools.data.demonstrations import Demonstrations
from demotools.episode import ActedBy
from demotools.errors import DemotoolsError
from demotools.format.reader import as_floats


class WindowDataset(Dataset[dict[str, Tensor]]):
    """One item per step: the `n_obs_steps` observations up to it, and `horizon` actions from it on.

    At an episode's edges the first observation or the last action is repeated, and `is_pad` marks
    those actions. Continuous actions are in [-1, 1], and images are [C, H, W] in [0, 1].
    In a recording of corrections, the steps that the agent played serve only as history.
    """

    def __init__(self, demos: Demonstrations, n_obs_steps: int = 1, horizon: int = 1) -> None:
        if min(n_obs_steps, horizon) < 1:
            raise DemotoolsError("n_obs_steps and horizon must be at least 1.")
        self._demos, self._episodes, self._firsts = demos, demos.episode_of_step, demos.first_steps
        self._steps = np.flatnonzero(demos.acted_by != ActedBy.AGENT)
        # Actions run on to the end of the episode, or until an agent plays.
        is_last = np.diff(demos.observation_rows[self._steps], append=-1) != 1
        self._lasts = self._steps[is_last]
        self._past, self._future = np.arange(1 - n_obs_steps, 1), np.arange(horizon)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        demos, step = self._demos, self._steps[index]
        episode = self._episodes[step]
        first, last = self._firsts[episode], self._lasts[self._lasts.searchsorted(step)]
        rows, steps = (step + self._past).clip(min=first) + episode, step + self._future
        held = steps.clip(max=last)
        item = {
            **{f"obs_{i}": as_floats(column[rows]) for i, column in enumerate(demos.observations)},
            "continuous": demos.actions.continuous[held],
            "discrete": demos.actions.discrete[held].astype(np.int64),
            "action_masks": demos.action_masks[held],
            "rewards": demos.rewards[held] + demos.group_rewards[held],
            "is_pad": steps > last,
        }
        return {name: torch.from_numpy(values) for name, values in item.items()}
