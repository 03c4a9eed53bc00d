"""What an agent sees and what it can do."""

import math
import re
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from demotools.errors import DemotoolsError
from demotools.sensor_names import is_placeholder

Array = NDArray[Any]
# [low, high] of each continuous action, in the environment's own units.
ActionBounds = list[list[float]]


# What runs a model in Unity: Barracuda under ML-Agents' package 2.x, and Sentis from 3.0 on.
Runtime = Literal["sentis", "barracuda"]


def runtime_of_package(version: object) -> Runtime | None:
    """None unless it is a version of com.unity.ml-agents."""
    major = re.match(r"(\d{1,3})\.", str(version))
    return None if not major else "sentis" if int(major[1]) >= 3 else "barracuda"


def differing_bounds(recorded: ActionBounds | None, live: ActionBounds | None) -> str | None:
    """Words for the first difference, if both are known."""
    for index, pair in enumerate(zip(recorded or (), live or (), strict=False)):
        if not np.allclose(*pair):
            was, now = (f"[{low:g}, {high:g}]" for low, high in pair)
            return (
                f"Continuous action {index} was recorded within {was}, and the environment has "
                f"{now}, so it would be played at another size."
            )
    return None


class SensorKind(StrEnum):
    VECTOR = "vector"
    IMAGE = "image"
    BUFFER = "buffer"


@dataclass(frozen=True)
class ObservationSpec:
    """One sensor. Images are channel-first."""

    shape: tuple[int, ...]
    name: str = ""
    is_goal: bool = False
    variable_length: bool = False
    # A PNG grid of one tag fills only red, so recordings and the link, which average the three
    # colors, hold a third of the value that the model gets in the game.
    is_dimmed: bool = False
    is_bytes: bool = field(default=False, compare=False)  # Known to be pixels from 0 to 255.

    @property
    def game_scale(self) -> int:
        """A value that the game gives the model, divided by that value in a recording."""
        return 3 if self.is_dimmed else 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> SensorKind:
        if len(self.shape) == 3:
            return SensorKind.IMAGE
        is_buffer = self.variable_length and len(self.shape) == 2
        return SensorKind.BUFFER if is_buffer else SensorKind.VECTOR

    def describe(self, with_name: bool = False) -> str:
        shape = "x".join(map(str, self.shape))
        name = f" '{self.name}'" if with_name and not is_placeholder(self.name) else ""
        return f"{'goal ' if self.is_goal else ''}{self.kind} {shape}{name}"


@dataclass(frozen=True, eq=False)
class ActionBuffers:
    """Actions of N agents or steps. Either part may have width 0."""

    continuous: NDArray[np.float32]  # [N, continuous_size], in [-1, 1]
    discrete: NDArray[np.int32]  # [N, branches]

    def __len__(self) -> int:
        return len(self.continuous)

    def __getitem__(self, rows: slice | Array) -> "ActionBuffers":
        return ActionBuffers(self.continuous[rows], self.discrete[rows])


@dataclass(frozen=True)
class ActionSpec:
    """A hybrid action: some continuous values, and one choice in each discrete branch."""

    continuous_size: int = 0
    discrete_branches: tuple[int, ...] = ()
    # The number that the environment gives each branch's first choice. Empty if all are 0.
    discrete_starts: tuple[int, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "discrete_branches", tuple(map(int, self.discrete_branches)))
        starts = tuple(map(int, self.discrete_starts))
        is_usable = any(starts) and len(starts) == len(self.discrete_branches)
        object.__setattr__(self, "discrete_starts", starts if is_usable else ())
        if self.continuous_size < 0 or any(size < 1 for size in self.discrete_branches):
            raise DemotoolsError(f"{self.describe()} is no action space: sizes must be positive.")

    @property
    def discrete_size(self) -> int:
        return len(self.discrete_branches)

    @property
    def first_choices(self) -> NDArray[np.int64]:
        """Per branch, what to add to a choice to number it as the environment does."""
        return np.array(self.discrete_starts or [0] * self.discrete_size, np.int64)

    @property
    def mask_size(self) -> int:
        """The width of an action mask, which is flat over all branches."""
        return sum(self.discrete_branches)

    @property
    def branch_slices(self) -> list[slice]:
        """Where each branch lies in a mask."""
        return [slice(*ends) for ends in pairwise(accumulate(self.discrete_branches, initial=0))]

    def empty_action(self, count: int) -> ActionBuffers:
        return ActionBuffers(
            np.zeros((count, self.continuous_size), np.float32),
            np.zeros((count, self.discrete_size), np.int32),
        )

    def random_action(
        self, count: int, rng: np.random.Generator | None = None, masks: Array | None = None
    ) -> ActionBuffers:
        """Uniform actions, among the choices that `masks` allows."""
        rng = rng or np.random.default_rng()
        actions = self.empty_action(count)
        actions.continuous[:] = rng.uniform(-1, 1, actions.continuous.shape)
        scores = rng.random((count, self.mask_size)) + (0 if masks is None else masks)
        for branch, columns in enumerate(self.branch_slices):
            actions.discrete[:, branch] = scores[:, columns].argmax(axis=1)
        return actions

    def validate(self, actions: ActionBuffers, count: int) -> None:
        """Raise unless `actions` are `count` actions that an environment could take."""
        shapes = actions.continuous.shape, actions.discrete.shape
        expected = (count, self.continuous_size), (count, self.discrete_size)
        if shapes != expected:
            raise DemotoolsError(f"Actions have the shapes {shapes}, not {expected}.")
        if not np.isfinite(actions.continuous).all():
            raise DemotoolsError("A continuous action is NaN or infinite.")
        if not self.in_range(actions.discrete).all():
            raise DemotoolsError(f"A discrete action is outside {self.describe()}.")

    def in_range(self, discrete: Array) -> NDArray[np.bool_]:
        return (discrete >= 0) & (discrete < np.array(self.discrete_branches, np.int32))

    def allowed(self, discrete: Array, masks: Array) -> NDArray[np.bool_]:
        """Per row and branch, whether the choice exists and its mask permits it."""
        exists = self.in_range(discrete)
        first_columns = np.array([columns.start for columns in self.branch_slices], np.int32)
        columns = np.where(exists, discrete, 0) + first_columns
        return exists & np.take_along_axis(masks, columns, axis=1)

    def describe(self) -> str:
        parts = [f"{self.continuous_size} continuous"] if self.continuous_size else []
        if self.discrete_branches:
            parts.append(f"discrete {list(self.discrete_branches)}")
        return " + ".join(parts) or "none"


@dataclass(frozen=True)
class BehaviorSpec:
    observation_specs: tuple[ObservationSpec, ...]
    action_spec: ActionSpec

    @property
    def observation_shapes(self) -> list[tuple[int, ...]]:
        return [sensor.shape for sensor in self.observation_specs]

    @property
    def sensor_names(self) -> list[str]:
        return [sensor.name for sensor in self.observation_specs]

    @property
    def vector_size(self) -> int:
        """The values of all vector sensors together."""
        return sum(sensor.size for sensor in self.sensors_of(SensorKind.VECTOR).values())

    def sensors_of(self, kind: SensorKind) -> dict[int, ObservationSpec]:
        """By index. Sensors of size 0 are left out."""
        sensors = enumerate(self.observation_specs)
        return {index: sensor for index, sensor in sensors if sensor.kind is kind and sensor.size}

    def fits(self, other: "BehaviorSpec") -> bool:
        """Whether they have the same shapes in the same order. `fitting.py` also minds names."""
        same_sensors = self.observation_shapes == other.observation_shapes
        return same_sensors and self.action_spec == other.action_spec


@lru_cache
def split_team(behavior: str) -> tuple[str, int]:
    """Unity's `Name?team=1` as the name and the team."""
    name, _, team = behavior.partition("?team=")
    return name, int(team) if re.fullmatch(r"-?[0-9]{1,10}", team) else 0
