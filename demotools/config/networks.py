"""The settings that shape a network."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from demotools.config.values import Count, Positive, PositiveCount, Settings, lower_case

HistorySteps = Annotated[Count, Field(le=16)]
VisualEncoder = Annotated[
    Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"],
    BeforeValidator(lower_case),
]


class MemorySettings(Settings):
    skips_unknown_keys = True

    sequence_length: PositiveCount = 64
    memory_size: Annotated[PositiveCount, Field(multiple_of=2, le=16384)] = 128


class NetworkSettings(Settings):
    skips_unknown_keys = True

    normalize: bool = False
    hidden_units: Annotated[PositiveCount, Field(le=16384)] = 128
    num_layers: Annotated[Count, Field(le=64)] = 2
    vis_encode_type: VisualEncoder = "simple"
    memory: MemorySettings | None = None
    goal_conditioning_type: Annotated[Literal["hyper", "none"], BeforeValidator(lower_case)] = (
        "hyper"
    )
    deterministic: bool = False

    @property
    def memory_size(self) -> int:
        return self.memory.memory_size if self.memory else 0

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1


class Component(BaseModel):
    """An encoder or an action head: its registered `type`, and that type's own options."""

    model_config = ConfigDict(extra="allow", frozen=True)

    type: str

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def with_options(self, **options: Any) -> "Component":
        return Component(type=self.type, **self.options | options)


class ResidualOptions(Settings):
    """A residual actor's. Corrections are in units of each action's `correction_unit`."""

    limit: Positive = 4.0
    noise: Positive = 0.5
    other_choice_rate: Annotated[float, Field(gt=0, lt=0.5)] = 0.05


class FrozenCamera(Settings):
    """A camera whose encoder is fitted to the recordings once, and then stays as it is."""

    sensor: Count
    colors: Annotated[PositiveCount, Field(le=64)] = 8
    cnn: VisualEncoder | None = None


class PolicySettings(Settings):
    """The section `policy`, which ML-Agents does not have. None leaves the choice to us."""

    encoder: Component | None = None
    action_head: Component | None = None
    frozen_cameras: list[FrozenCamera] | None = None
    history: HistorySteps | None = None  # Earlier steps of the vector sensors that it sees.
    ignored_values: list[Count] | None = None  # Indices into the joined vector sensors.
    sampled_export: bool | None = None  # Whether the .onnx's default outputs sample.
    residual: ResidualOptions | None = None  # If given, RL always trains a residual actor.
