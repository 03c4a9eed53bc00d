"""Recorded experience: one episode, and what is known of the agent that played it."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from demotools.spec import ActionBuffers, Array, BehaviorSpec

_VALUES_AT_ONCE = 2**23


class Ending(StrEnum):
    TERMINATED = "terminated"  # The task ended.
    TRUNCATED = "truncated"  # A time limit cut it short.
    UNFINISHED = "unfinished"  # The recording stopped.


class Mark(IntEnum):
    """What a person said of an episode. Files store these numbers."""

    BAD = -1
    NONE = 0
    GOOD = 1

    @property
    def word(self) -> str | None:
        return self.name.lower() if self else None


class SensorColumn(Protocol):
    """Rows of one sensor: a NumPy array, or PNG frames that `np.asarray` decodes."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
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
    mark: Mark = Mark.NONE

    def __len__(self) -> int:
        return len(self.rewards)

    def checksum(self) -> int:
        """Of its actions and first observation, which outlive merging and splitting."""
        firsts = (np.asarray(column[:1]) for column in self.observations)
        parts = self.actions.continuous, self.actions.discrete, *firsts
        return zlib.crc32(b"".join(part.tobytes() for part in parts))


@dataclass(frozen=True)
class Description:
    spec: BehaviorSpec
    behavior: str
    # Where the episodes came from. docs/format.md lists the keys.
    provenance: dict[str, Any] = field(default_factory=dict)


def shared_provenance(provenances: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What is true of recordings that are joined."""
    first, *others = provenances
    shared = {
        key: value for key, value in first.items() if all(each.get(key) == value for each in others)
    }
    of_task = [(each.get("env_kwargs"), each.get("env_changes")) for each in provenances]
    if "env" in shared and any(each != of_task[0] for each in of_task):
        return with_env_change(shared, "recordings of several variants")
    return shared


def with_env_change(provenance: Mapping[str, Any], change: str) -> dict[str, Any]:
    """Notes that the named environment, made anew, would not replay the recording."""
    if not provenance.get("env"):
        return dict(provenance)
    earlier = provenance.get("env_changes")
    return {**provenance, "env_changes": [*(earlier if isinstance(earlier, list) else []), change]}


def rows_per_block(column: SensorColumn) -> int:
    return max(_VALUES_AT_ONCE // max(math.prod(column.shape[1:]), 1), 1)


def blocks(column: SensorColumn) -> Iterator[Array]:
    """The rows, decoded a few megabytes at a time."""
    size = rows_per_block(column)
    return (np.asarray(column[first : first + size]) for first in range(0, column.shape[0], size))
