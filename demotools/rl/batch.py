"""Steps in columns: what rollouts, replay and demonstrations all yield."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from demotools.policy.memory import Past
from demotools.spec import Array

POLICY, CRITIC = 0, -1  # Indices into `memories`.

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
    # Known only for the policy's own steps; demonstrations have width 0 and episode 0.
    raw_continuous: Column
    episodes: Column  # A number that the steps of one agent's episode share.
    # [N, networks, memory_size], before the observation. A critic's own follows the policy's.
    memories: Column
    # If the rows are sequences laid end to end, the length of each.
    lengths: Column | None = None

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
        return self.map(lambda column: column[rows])


_SINGLE_COLUMNS = list(Columns.__annotations__)[2:-1]

Transitions = Columns[Array]
Batch = Columns[Tensor]


def concatenate(parts: Sequence[Transitions]) -> Transitions:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.flat() for part in parts), strict=True)
    return Transitions.from_flat([np.concatenate(column) for column in columns])


def to_batch(transitions: Transitions, device: torch.device, lengths: Array | None = None) -> Batch:
    batch = transitions.map(lambda column: torch.from_numpy(column).to(device))
    if lengths is not None:
        batch.lengths = torch.from_numpy(lengths).to(device)
    return batch


class View(NamedTuple):
    """One side of a batch's steps, as the arguments of a policy."""

    observations: list[Tensor]
    action_masks: Tensor
    past: Past | None


def before(batch: Batch, network: int = POLICY) -> View:
    """What was acted on, with the memories of the policy or of the critic."""
    past = None
    if batch.memories.shape[2]:
        firsts = slice(None) if batch.lengths is None else batch.lengths.cumsum(0) - batch.lengths
        past = Past(batch.memories[firsts, network], batch.lengths)
    return View(batch.observations, batch.action_masks, past)


def after(batch: Batch, network: int = POLICY) -> View:
    """What came of the actions. For memory, each sequence is led in by its first observation."""
    if not batch.memories.shape[2]:
        return View(batch.next_observations, batch.next_action_masks, None)
    lengths = torch.ones_like(batch.episodes) if batch.lengths is None else batch.lengths
    firsts, rows = lengths.cumsum(0) - lengths, torch.arange(len(batch), device=lengths.device)
    order = torch.cat([firsts, rows]).argsort(stable=True)
    observations = [
        torch.cat([own[firsts], following])[order]
        for own, following in zip(batch.observations, batch.next_observations, strict=True)
    ]
    past = Past(batch.memories[firsts, network], lengths + 1, lead_in=1)
    return View(observations, batch.next_action_masks, past)
