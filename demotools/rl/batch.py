"""Steps in columns: what rollouts, replay and demonstrations all yield."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from demotools.spec import Array

Column = TypeVar("Column", bound=Array | Tensor)


@dataclass(eq=False, slots=True)
class Columns(Generic[Column]):
    observations: list[Column]
    next_observations: list[Column]  # After an ending, the final observation.
    action_masks: Column
    next_action_masks: Column
    continuous: Column  # In environment scale.
    discrete: Column  # int64
    rewards: Column
    terminated: Column
    truncated: Column
    # Known only for the policy's own steps; demonstrations have width 0 and agent 0.
    raw_continuous: Column
    agents: Column

    def __len__(self) -> int:
        return len(self.rewards)

    def flat(self) -> list[Column]:
        rest = [getattr(self, name) for name in _SINGLE_COLUMNS]
        return [*self.observations, *self.next_observations, *rest]

    @staticmethod
    def from_flat(flat: Sequence[Any]) -> "Columns[Any]":
        sensors = (len(flat) - len(_SINGLE_COLUMNS)) // 2
        return Columns(
            list(flat[:sensors]), list(flat[sensors : 2 * sensors]), *flat[2 * sensors :]
        )

    def map(self, change: Callable[[Column], Any]) -> "Columns[Any]":
        return self.from_flat([change(column) for column in self.flat()])

    def __getitem__(self, rows: Any) -> "Columns[Column]":
        if isinstance(rows, Tensor):  # Twice as fast as indexing.
            return self.from_flat(
                [cast(Tensor, each).index_select(0, rows) for each in self.flat()]
            )
        return self.map(lambda column: column[rows])


_SINGLE_COLUMNS = list(Columns.__annotations__)[2:]

Transitions = Columns[Array]
Batch = Columns[Tensor]


def to_batch(transitions: Transitions, device: torch.device) -> Batch:
    return transitions.map(lambda column: torch.from_numpy(column).to(device))


def in_blocks(function: Callable[[Batch], Tensor], batch: Batch, size: int = 512) -> Tensor:
    """`function(batch)`, with intermediate results small enough to stay in cache."""
    return torch.cat(
        [function(batch[first : first + size]) for first in range(0, len(batch), size)]
    )


class TransitionStore:
    """Preallocated columns. When full, it overwrites the oldest rows."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: Transitions | None = None
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, new: Transitions) -> None:
        if self._columns is None:
            self._columns = new.map(
                lambda rows: np.empty((self.capacity, *rows.shape[1:]), rows.dtype)
            )
        while len(new) > (room := self.capacity - self._added % self.capacity):
            self.add(new[:room])
            new = new[room:]
        first = self.capacity - room
        for column, rows in zip(self._columns.flat(), new.flat(), strict=True):
            column[first : first + len(rows)] = rows
        self._added += len(new)

    def take(self, rows: Array | slice) -> Transitions:
        assert self._columns is not None
        return self._columns[rows]

    def newest(self, count: int) -> Transitions:
        """Up to `count` rows, in the order of their arrival."""
        return self.take(
            np.arange(self._added - min(count, len(self)), self._added) % self.capacity
        )

    def clear(self) -> None:
        self._added = 0
