"""The settings of one behavior. Keys and defaults are those of ML-Agents 1.1.0."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from demotools import plugins
from demotools.config.messages import problem, suggestion, unknown_key
from demotools.config.values import (
    Count,
    DemoPath,
    Fraction,
    NonNegative,
    PathText,
    Positive,
    PositiveCount,
    Schedule,
    Settings,
    lower_case,
    renamed,
)

DEFAULT_CLONING_UPDATES = 5000


class MemorySettings(Settings):
    sequence_length: PositiveCount = 64
    memory_size: Annotated[PositiveCount, Field(multiple_of=2, le=16384)] = 128


class NetworkSettings(Settings):
    typo_likeness = 0.6

    normalize: bool = False
    hidden_units: Annotated[PositiveCount, Field(le=16384)] = 128
    num_layers: Annotated[Count, Field(le=64)] = 2
    vis_encode_type: Annotated[
        Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"],
        BeforeValidator(lower_case),
    ] = "simple"
    memory: MemorySettings | None = None
    goal_conditioning_type: Annotated[Literal["hyper", "none"], BeforeValidator(lower_case)] = (
        "hyper"
    )
    deterministic: bool = False

    @property
    def memory_size(self) -> int:
        return self.memory.memory_size if self.memory else 0


class PPOSettings(Settings):
    batch_size: PositiveCount = 1024
    buffer_size: PositiveCount = 10240
    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "linear"
    beta: NonNegative = 5e-3
    beta_schedule: Schedule = "linear"
    epsilon: Positive = 0.2
    epsilon_schedule: Schedule = "linear"
    lambd: Fraction = 0.95
    num_epoch: PositiveCount = 3
    shared_critic: bool = False

    @model_validator(mode="after")
    def _follow_the_learning_rate(self) -> Self:
        for name in {"beta_schedule", "epsilon_schedule"} - self.model_fields_set:
            setattr(self, name, self.learning_rate_schedule)
        return self


class SACSettings(Settings):
    batch_size: PositiveCount = 128
    buffer_size: PositiveCount = 50000
    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "constant"
    buffer_init_steps: Count = 0
    tau: Fraction = 0.005
    steps_per_update: Positive = 1.0
    reward_signal_steps_per_update: Positive = 1.0
    save_replay_buffer: bool = False
    init_entcoef: Positive = 1.0

    @model_validator(mode="after")
    def _follow_steps_per_update(self) -> Self:
        if "reward_signal_steps_per_update" not in self.model_fields_set:
            self.reward_signal_steps_per_update = self.steps_per_update
        return self


class OfflineCloningSettings(Settings):
    batch_size: PositiveCount | None = None  # None, here and below: suited to the network.
    learning_rate: Positive | None = None
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1
    mixture: Annotated[PositiveCount, Field(le=64)] = 1


class RewardSettings(Settings):
    gamma: Fraction = 0.99
    strength: float = 1.0
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)


class LearnedRewardSettings(RewardSettings):
    learning_rate: NonNegative = 3e-4
    encoding_size: PositiveCount | None = None

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        if data.get("encoding_size") is not None:
            data.setdefault("network_settings", {"hidden_units": data["encoding_size"]})
        return data


class RndSettings(LearnedRewardSettings):
    learning_rate: NonNegative = 1e-4


class GailSettings(LearnedRewardSettings):
    demo_path: DemoPath
    use_actions: bool = False
    use_vail: bool = False


class CloningSettings(Settings):
    typo_likeness = 0.7

    demo_path: DemoPath
    steps: Count = 0
    strength: NonNegative = 1.0
    samples_per_update: Count = 0
    num_epoch: Count | None = None
    batch_size: Count | None = None
    pretrain_updates: Count = 3000


class SelfPlaySettings(Settings):
    save_steps: PositiveCount = 20000
    team_change: PositiveCount = 100000
    swap_steps: PositiveCount = 2000
    window: PositiveCount = 10
    play_against_latest_model_ratio: Fraction = 0.5
    initial_elo: float = 1200.0

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        return renamed(data, "play_against_current_self_ratio", "play_against_latest_model_ratio")

    @model_validator(mode="after")
    def _follow_save_steps(self) -> Self:
        if "team_change" not in self.model_fields_set:
            self.team_change = 5 * self.save_steps
        return self


HYPERPARAMETERS: dict[str, type[Settings]] = {
    "ppo": PPOSettings,
    "sac": SACSettings,
    "bc": OfflineCloningSettings,
}
REWARD_SETTINGS: dict[str, type[RewardSettings]] = {
    "extrinsic": RewardSettings,
    "gail": GailSettings,
    "curiosity": LearnedRewardSettings,
    "rnd": RndSettings,
}


def _settings_type(name: str, built_in: dict[str, Any], group: str) -> Any:
    """Plugins declare their own; the built-in ones are known without importing torch."""
    return built_in.get(name) or plugins.load_plugin(group, name).settings_type


class BehaviorSettings(Settings):
    trainer_type: Annotated[str, BeforeValidator(lower_case)] = "ppo"
    hyperparameters: SerializeAsAny[Settings] = Field(default=None, validate_default=True)
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    reward_signals: dict[str, SerializeAsAny[RewardSettings]] = Field(
        default_factory=lambda: {"extrinsic": RewardSettings()}
    )
    behavioral_cloning: CloningSettings | None = None
    demo_actions: Literal["next", "same"] | None = None  # None: detected for each file.
    self_play: SelfPlaySettings | None = None
    init_path: PathText | None = None
    max_steps: Count = 500000
    time_horizon: PositiveCount = 64
    summary_freq: PositiveCount = 50000
    checkpoint_interval: PositiveCount = 500000
    keep_checkpoints: Count = 5
    even_checkpoints: bool = False
    threaded: bool = False

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        data.pop("framework", None)  # Chose between TensorFlow and PyTorch.
        data = renamed(data, "pretraining", "behavioral_cloning")
        if lower_case(data.get("trainer_type")) == "bc":
            data = {"max_steps": DEFAULT_CLONING_UPDATES, "summary_freq": 250} | data
        return data

    @field_validator("trainer_type")
    @classmethod
    def _known_trainer(cls, name: str) -> str:
        known = [*{**HYPERPARAMETERS, **plugins.installed(plugins.TRAINERS)}]
        if name == "poca" and name not in known:
            raise problem(
                "'poca' is not supported. Use ppo or sac, which pay each agent its group's reward."
            )
        if name not in known:
            raise problem(f"'{name}' is no trainer. {suggestion(name, known)}")
        return name

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _of_the_trainer(cls, data: Any, info: ValidationInfo) -> Any:
        if "trainer_type" not in info.data:  # It failed, and says so itself.
            return None
        name = info.data["trainer_type"]
        return _settings_type(name, HYPERPARAMETERS, plugins.TRAINERS).model_validate(data)

    @field_validator("reward_signals", mode="before")
    @classmethod
    def _each_of_its_kind(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [*{**REWARD_SETTINGS, **plugins.installed(plugins.REWARD_SIGNALS)}]
        for name in data:
            if name not in known:
                raise unknown_key(name, known)
        fields: dict[str, Any] = {
            name: (_settings_type(name, REWARD_SETTINGS, plugins.REWARD_SIGNALS), ...)
            for name in data
        }
        # Through a model, so that an error's place includes the signal's name.
        return dict(create_model("RewardSignals", **fields).model_validate(data))

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        if self.even_checkpoints:
            self.checkpoint_interval = max(self.max_steps // max(self.keep_checkpoints, 1), 1)
        if self.trainer_type == "bc" and self.behavioral_cloning is None:
            raise problem("trainer_type bc needs `behavioral_cloning: {demo_path: ...}`.")
        return self

    @property
    def demo_paths(self) -> dict[str, DemoPath]:
        """Each demo path, by its place in this section."""
        sections: dict[str, Any] = {"behavioral_cloning": self.behavioral_cloning}
        sections |= {f"reward_signals.{name}": each for name, each in self.reward_signals.items()}
        return {
            f"{place}.demo_path": section.demo_path
            for place, section in sections.items()
            if hasattr(section, "demo_path")
        }
