"""All that is needed, beside a `BehaviorSpec`, to build a policy's network."""

from typing import Annotated

from pydantic import Field

from demotools.config.networks import (
    Component,
    FrozenCamera,
    HistorySteps,
    NetworkSettings,
    ResidualOptions,
)
from demotools.config.values import Count, PositiveCount, Settings

DEFAULT_ENCODER = Component(type="default")
DEFAULT_HEAD = Component(type="gaussian")


class ResidualConfig(ResidualOptions):
    hidden_units: Annotated[PositiveCount, Field(le=16384)] = 128
    num_layers: Annotated[Count, Field(le=64)] = 2
    hold_steps: Annotated[PositiveCount, Field(le=256)] = 1  # For each continuous correction.
    # The sizes of the branches before the agent gained choices, if it has.
    trained_branches: list[PositiveCount] = Field(default_factory=list)


class PolicyConfig(Settings):
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    encoder: Component = DEFAULT_ENCODER
    action_head: Component = DEFAULT_HEAD
    frozen_cameras: list[FrozenCamera] = Field(default_factory=list)
    history: HistorySteps = 0
    ignored_values: list[Count] = Field(default_factory=list)
    new_values: list[Count] = Field(default_factory=list)  # Vector values that the agent gained.
    sampled_export: bool = True
    residual: ResidualConfig | None = None  # With one, all else is frozen.

    @property
    def changes_inputs(self) -> bool:
        """Only cloning can train such a network."""
        return bool(self.history or self.ignored_values)
