"""Recorded experience: one episode, and many in shared columns."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, overload

import numpy as np
from numpy.typing import NDArray

from demotools.files import StrPath
from demotools.spec import ActionBounds, ActionBuffers, Array, BehaviorSpec, Runtime


class Ending(StrEnum):
    TERMINATED = "terminated"  # The task ended.
    TRUNCATED = "truncated"  # A time limit cut it short.
    UNFINISHED = "unfinished"  # The recording stopped.


class SensorColumn(Protocol):
    """Rows of one sensor: a NumPy array, or PNG frames that `np.asarray` decodes."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> Any: ...
    def __array__(self) -> Array: ...


@dataclass(frozen=True, eq=False)
class Episode:
    """N steps. Step t leads from observation t, by action t, to reward t and observation t+1."""

    observations: tuple[SensorColumn, ...]  # One per sensor, each N+1 long.
    actions: ActionBuffers
    rewards: NDArray[np.float32]
    action_masks: NDArray[np.bool_]  # [N, sum of branches], True = allowed.
    ending: Ending
    group_rewards: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.rewards)

    def checksum(self) -> int:
        """Of its actions and first observation, which outlive merging and splitting."""
        firsts = (np.asarray(column[:1]) for column in self.observations)
        parts = self.actions.continuous, self.actions.discrete, *firsts
        return zlib.crc32(b"".join(part.tobytes() for part in parts))


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Episodes laid end to end. Observations have one more row per episode than the rest."""

    spec: BehaviorSpec
    behavior: str
    files: tuple[Path, ...]
    observations: tuple[SensorColumn, ...]
    actions: ActionBuffers
    rewards: NDArray[np.float32]
    group_rewards: NDArray[np.float32]
    action_masks: NDArray[np.bool_]
    lengths: NDArray[np.int64]  # Per episode.
    endings: tuple[Ending, ...]  # Per episode.
    action_bounds: ActionBounds | None = None  # None if the files do not say, or disagree.
    unity_runtime: Runtime | None = None  # The same.

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def first_steps(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def episode_of_step(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def observation_rows(self) -> NDArray[np.int64]:
        """Per step, the row of the observation that was acted on. The next row is its result."""
        return np.arange(self.steps) + self.episode_of_step

    @property
    def total_rewards(self) -> NDArray[np.float32]:
        """The agent's own reward plus its group's, which is what training maximizes."""
        return self.rewards + self.group_rewards

    @property
    def returns(self) -> NDArray[np.float64]:
        return np.add.reduceat(self.total_rewards, self.first_steps, dtype=np.float64)

    def steps_ending(self, ending: Ending) -> NDArray[np.bool_]:
        """Per step, whether it is the last of an episode with this ending."""
        flags = np.zeros(self.steps, bool)
        flags[np.cumsum(self.lengths) - 1] = [actual is ending for actual in self.endings]
        return flags

    @cached_property
    def episodes(self) -> list[Episode]:
        """Views of the columns, not copies."""
        episodes = []
        for index, first in enumerate(self.first_steps.tolist()):
            steps = slice(first, first + int(self.lengths[index]))
            rows = slice(steps.start + index, steps.stop + index + 1)
            episodes.append(
                Episode(
                    tuple(column[rows] for column in self.observations),
                    self.actions[steps],
                    self.rewards[steps],
                    self.action_masks[steps],
                    self.endings[index],
                    self.group_rewards[steps],
                )
            )
        return episodes

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.episodes)

    @overload
    def __getitem__(self, which: int) -> Episode: ...
    @overload
    def __getitem__(self, which: slice | Sequence[int] | Array) -> Self: ...
    def __getitem__(self, which: Any) -> Episode | Self:
        """One episode, or a copy with those of a slice, of indices or of flags."""
        if isinstance(which, int | np.integer):
            return self.episodes[which]
        picked = np.arange(len(self))[list(which) if isinstance(which, tuple) else which]
        firsts, lengths = self.first_steps[picked], self.lengths[picked]
        steps, rows = _ranges(firsts, lengths), _ranges(firsts + picked, lengths + 1)
        return replace(
            self,
            observations=tuple(column[rows] for column in self.observations),
            actions=self.actions[steps],
            rewards=self.rewards[steps],
            group_rewards=self.group_rewards[steps],
            action_masks=self.action_masks[steps],
            lengths=lengths,
            endings=tuple(self.endings[index] for index in picked),
        )

    def filter(self, keeps: Callable[[Episode], object]) -> Self:
        return self[np.array([bool(keeps(episode)) for episode in self], bool)]

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """As a .demo file."""
        from demotools.data.in_memory import save

        save(self, Path(path), force)

    @staticmethod
    def from_arrays(
        observations: Any,
        actions: Any,
        rewards: Any = None,
        *,
        episode_ends: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        behavior: str = "Behavior",
        env: Any = None,
        action_bounds: Any = None,
    ) -> "Demonstrations":
        """From a row per step. `episode_ends` holds the row after each episode.

        `observations` is an array or a dict of them, and may have each episode's final one too.
        Float actions are continuous, and are scaled from the bounds of `env` or `action_bounds`.
        """
        from demotools.data.in_memory import from_arrays

        arrays = {"actions": actions, "rewards": rewards, "episode_ends": episode_ends}
        arrays |= {"terminated": terminated, "truncated": truncated}
        return from_arrays(observations, arrays, behavior, env=env, action_bounds=action_bounds)

    def __repr__(self) -> str:
        return (
            f"<Demonstrations {self.behavior!r}: {len(self.lengths)} episodes, {self.steps} steps>"
        )


def _ranges(starts: Array, lengths: Array) -> Array:
    """Laid end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
