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

REACTION_STEPS_KEY = "reaction_steps"  # In the provenance of corrections.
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


class ActedBy(IntEnum):
    """Who chose a step's action. Files store these numbers."""

    DEMONSTRATOR = 0
    AGENT = 1  # A teacher watched, and let it play.
    CORRECTION = 2  # The teacher had taken the controls from the agent.
    LABEL = 3  # The action is the teacher's, but the agent's own was played in its place.


class SensorColumn(Protocol):
    """Rows of one sensor: a NumPy array, or PNG frames that `np.asarray` decodes."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> Any: ...
    def __array__(self) -> Array: ...


def no_steps() -> NDArray[np.uint8]:
    return np.zeros(0, np.uint8)


def acted_by_of(given: Array, steps: int) -> NDArray[np.uint8]:
    """One `ActedBy` for each step. An empty array stands for the demonstrator at every step."""
    return given if len(given) else np.zeros(steps, np.uint8)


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
    acted_by: NDArray[np.uint8] = field(default_factory=no_steps)  # Left out: the demonstrator.

    def __post_init__(self) -> None:
        object.__setattr__(self, "acted_by", acted_by_of(self.acted_by, len(self)))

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
    # Only corrections have it, and it concerns only their steps.
    for each in provenances:
        if REACTION_STEPS_KEY in each:
            shared[REACTION_STEPS_KEY] = each[REACTION_STEPS_KEY]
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
