"""Transitions in named columns: what rollouts, replay buffers and demonstrations all yield."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from demotools.policy.cameras import FrozenCameras
from demotools.policy.recurrent import RecurrentState
from demotools.spec import Array

POLICY, CRITIC = 0, -1  # Indices into `lstm_state`.

Column = TypeVar("Column", bound=Array | Tensor)


class Member(NamedTuple):
    """What one agent of a group saw, and the action that it took on that."""

    sensors: list[Array]
    continuous: Array
    discrete: Array


class GroupStep(NamedTuple):
    """The group around one agent's transition."""

    mates: list[Member]
    survivors: list[list[Array]]  # The next sensors of all who have not terminated, its own too.
    mate_reward: float  # The sum of the mates' own rewards.


@dataclass(eq=False, slots=True)
class Columns(Generic[Column]):
    """One row per transition. Reward plugins read these names, so they stay."""

    observations: list[Column]  # One per sensor.
    next_observations: list[Column]  # After an ending, the final observation.
    action_masks: Column
    next_action_masks: Column
    continuous: Column  # In [-1, 1].
    discrete: Column  # int64
    rewards: Column  # The agent's own, plus its group's.
    group_reward: Column  # The group's part of `rewards`.
    terminated: Column
    truncated: Column
    # Known only for the policy's own steps. In demonstrations they are 0, or have width 0.
    raw_continuous: Column  # The sample before squashing.
    log_prob: Column  # [N, K], under the policy that acted.
    policy_version: Column  # The updates that this policy had had.
    episode_id: Column  # Shared by the steps of one agent's episode.
    group_id: Column  # 0: the agent is in no group.
    lstm_state: Column  # [N, networks, memory_size], before the step: the policy's, a critic's.
    # Only for a residual policy: what its residual actor sees before the step, and after it.
    residual_inputs: Column | None = None
    next_residual_inputs: Column | None = None
    # No column: if the rows are sequences laid end to end, the length of each.
    lengths: Column | None = None
    # No column either: only a trainer that learns from groups gets these, with its new steps.
    groups: list[GroupStep] | None = None

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: Any) -> "Columns[Column]":
        return self.map(lambda column: column[rows])

    def map(self, change: Callable[[Column], Any]) -> "Columns[Any]":
        return Columns(
            [change(column) for column in self.observations],
            [change(column) for column in self.next_observations],
            *[change(getattr(self, name)) for name in self._single_columns],
        )

    @property
    def _single_columns(self) -> list[str]:
        return _REQUIRED_COLUMNS if self.residual_inputs is None else _SINGLE_COLUMNS

    def to_dict(self) -> dict[str, Column]:
        """Every column by its name, where a sensor's is `observations.0` and so on."""
        named = {name: getattr(self, name) for name in self._single_columns}
        for name in _SENSOR_COLUMNS:
            named |= {f"{name}.{index}": each for index, each in enumerate(getattr(self, name))}
        return named

    @staticmethod
    def from_dict(named: Mapping[str, Any]) -> "Columns[Any]":
        singles = {name: named[name] for name in _SINGLE_COLUMNS if name in named}
        sensors = range((len(named) - len(singles)) // len(_SENSOR_COLUMNS))
        lists = {name: [named[f"{name}.{index}"] for index in sensors] for name in _SENSOR_COLUMNS}
        return Columns(**lists, **singles)


_SENSOR_COLUMNS = ("observations", "next_observations")
_OTHER_FIELDS = (*_SENSOR_COLUMNS, "lengths", "groups")
_SINGLE_COLUMNS = [f.name for f in fields(Columns) if f.name not in _OTHER_FIELDS]
_REQUIRED_COLUMNS = [name for name in _SINGLE_COLUMNS if not name.endswith("residual_inputs")]

Transitions = Columns[Array]
Batch = Columns[Tensor]


def concatenate(parts: Sequence[Transitions]) -> Transitions:
    if len(parts) == 1:
        return parts[0]
    named = [part.to_dict() for part in parts]
    return Columns.from_dict({name: np.concatenate([n[name] for n in named]) for name in named[0]})


def with_sensors_encoded(steps: Transitions, cameras: FrozenCameras) -> Transitions:
    """Trainers and reward signals get a frozen camera's features, and never its frames."""
    if not cameras:
        return steps

    def of_one(sensors: list[Array]) -> list[Array]:
        return [rows[0] for rows in cameras.encode([each[None] for each in sensors])]

    def of_group(group: GroupStep) -> GroupStep:
        mates = [mate._replace(sensors=of_one(mate.sensors)) for mate in group.mates]
        return group._replace(mates=mates, survivors=list(map(of_one, group.survivors)))

    return replace(
        steps,
        observations=cameras.encode(steps.observations),
        next_observations=cameras.encode(steps.next_observations),
        groups=steps.groups and list(map(of_group, steps.groups)),
    )


def in_episode_order(episode_ids: Array) -> Iterator[tuple[Array, Array]]:
    """Episodes and their rows: first the earliest of each, then the next of each, and so on."""
    by_episode = np.argsort(episode_ids, kind="stable")
    episodes, nexts, left = np.unique(episode_ids[by_episode], True, return_counts=True)
    while len(episodes):
        yield episodes, by_episode[nexts]
        goes_on = left > 1
        episodes, nexts, left = episodes[goes_on], nexts[goes_on] + 1, left[goes_on] - 1


def to_batch(transitions: Transitions, device: torch.device, lengths: Array | None = None) -> Batch:
    batch = transitions.map(torch.from_numpy)
    if device.type != "cpu":
        batch = batch.map(lambda column: column.to(device))
    if lengths is not None:
        batch.lengths = torch.from_numpy(lengths).to(device)
    return batch


def flattened(sensors: list[Tensor]) -> Tensor:
    """All sensors as one row of floats a step."""
    parts = (each / 255 if each.dtype == torch.uint8 else each for each in sensors)
    return torch.cat([each.flatten(1) for each in parts], dim=1)


def split(batch: Batch, size: int) -> list[Batch]:
    pieces = {name: column.split(size) for name, column in batch.to_dict().items()}
    rows = zip(*pieces.values(), strict=True)
    return [
        Columns.from_dict(dict(zip(pieces, piece_columns, strict=True))) for piece_columns in rows
    ]


class PolicyInputs(NamedTuple):
    sensors: list[Tensor]
    masks: Tensor
    recurrent: RecurrentState | None
    residual_inputs: Tensor | None = None


def obs(batch: Batch, network: int = POLICY) -> PolicyInputs:
    """What was acted on, with the LSTM state of the policy or of the critic."""
    recurrent = None
    if batch.lstm_state.shape[2]:
        firsts = slice(None) if batch.lengths is None else batch.lengths.cumsum(0) - batch.lengths
        recurrent = RecurrentState(batch.lstm_state[firsts, network], batch.lengths)
    return PolicyInputs(batch.observations, batch.action_masks, recurrent, batch.residual_inputs)


def next_obs(batch: Batch, network: int = POLICY) -> PolicyInputs:
    """What the actions led to. For an LSTM, each sequence's first observation is its burn-in."""
    masks, residual_inputs = batch.next_action_masks, batch.next_residual_inputs
    if not batch.lstm_state.shape[2]:
        return PolicyInputs(batch.next_observations, masks, None, residual_inputs)
    lengths = torch.ones_like(batch.episode_id) if batch.lengths is None else batch.lengths
    firsts, rows = lengths.cumsum(0) - lengths, torch.arange(len(batch), device=lengths.device)
    order = torch.cat([firsts, rows]).argsort(stable=True)
    sensors = [
        torch.cat([current[firsts], following])[order]
        for current, following in zip(batch.observations, batch.next_observations, strict=True)
    ]
    recurrent = RecurrentState(batch.lstm_state[firsts, network], lengths + 1, burn_in=1)
    return PolicyInputs(sensors, masks, recurrent, residual_inputs)
