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
from demotools.config.networks import Component, NetworkSettings, PolicySettings
from demotools.config.rewards import REWARD_SETTINGS, RewardSettings
from demotools.config.trainers import (
    DEFAULT_CLONING_UPDATES,
    HYPERPARAMETERS,
    OFFLINE_TRAINERS,
    CloningSettings,
    DemoReplaySettings,
    OfflineCloningSettings,
)
from demotools.config.values import (
    Count,
    DemoPath,
    Fraction,
    PathText,
    PositiveCount,
    Settings,
    lower_case,
    renamed,
)


class SelfPlaySettings(Settings):
    skips_unknown_keys = True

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


class EvaluationSettings(Settings):
    interval: PositiveCount | None = None  # None: a tenth of max_steps, and at least 20,000.
    episodes: Count | None = None  # 0 scores the training episodes. None: where that is safe, 10.
    max_episode_steps: PositiveCount = 2000


def _settings_type(name: str, built_in: dict[str, Any], group: str) -> Any:
    """Plugins declare their own; the built-in ones are known without importing torch."""
    return built_in.get(name) or plugins.load_plugin(group, name).settings_type


class BehaviorSettings(Settings):
    trainer_type: Annotated[str, BeforeValidator(lower_case)] = "ppo"
    hyperparameters: SerializeAsAny[Settings] = Field(default=None, validate_default=True)
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    reward_signals: dict[str, SerializeAsAny[RewardSettings]] = Field(
        default_factory=lambda: {"extrinsic": RewardSettings()}
    )
    behavioral_cloning: CloningSettings | None = None
    demo_replay: DemoReplaySettings | None = None
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    demo_actions: Literal["next", "same"] | None = None  # None: detected for each file.
    self_play: SelfPlaySettings | None = None
    init_path: PathText | None = None
    max_steps: Count = 500000
    time_horizon: PositiveCount = 64
    summary_freq: PositiveCount = 50000
    checkpoint_interval: PositiveCount = 500000
    keep_checkpoints: Count = 5
    even_checkpoints: bool = False
    threaded: bool | None = None  # None: for Unity, where that keeps a seed's result.

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        data.pop("framework", None)  # Chose between TensorFlow and PyTorch.
        data = renamed(data, "pretraining", "behavioral_cloning")
        if lower_case(data.get("trainer_type")) in OFFLINE_TRAINERS:
            data = {"max_steps": DEFAULT_CLONING_UPDATES, "summary_freq": 250} | data
        return data

    @field_validator("trainer_type")
    @classmethod
    def _known_trainer(cls, name: str) -> str:
        known = [*{**HYPERPARAMETERS, **dict.fromkeys(plugins.names(plugins.TRAINERS))}]
        if name == "online_bc":
            raise problem("'online_bc' learned from a live teacher. `demotools dagger` does that.")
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
        known = [*{**REWARD_SETTINGS, **dict.fromkeys(plugins.names(plugins.REWARD_SIGNALS))}]
        for name in data:
            if name not in known:
                raise unknown_key(name, known)
        fields: dict[str, Any] = {
            name: (_settings_type(name, REWARD_SETTINGS, plugins.REWARD_SIGNALS), ...)
            for name in data
        }
        # Through a model, so that an error's place includes the signal's name.
        return dict(create_model("RewardSignals", **fields).model_validate(data))

    def spread_checkpoints(self) -> None:
        if self.even_checkpoints:
            self.checkpoint_interval = max(self.max_steps // max(self.keep_checkpoints, 1), 1)

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        self.spread_checkpoints()
        if self.trainer_type in OFFLINE_TRAINERS and self.behavioral_cloning is None:
            raise problem(
                f"trainer_type {self.trainer_type} needs `behavioral_cloning: {{demo_path: ...}}`."
            )
        if self.demo_replay and self.trainer_type in ("ppo", "poca", *OFFLINE_TRAINERS):
            raise problem("`demo_replay` needs a replay buffer. Use trainer_type sac or residual.")
        cloning = self.hyperparameters
        if isinstance(cloning, OfflineCloningSettings) and cloning.mixture > 1:
            if self.policy.action_head:
                raise problem(
                    "`mixture` and `policy.action_head` both choose the head. Remove one."
                )
            # From here on, `policy.action_head` alone says which head it is.
            head = Component(type="mixture").with_options(components=cloning.mixture)
            self.policy.action_head, cloning.mixture = head, 1
        return self

    @property
    def demo_paths(self) -> dict[str, DemoPath]:
        """Each demo path, by its place in this section."""
        sections: dict[str, Any] = {
            "behavioral_cloning": self.behavioral_cloning,
            "demo_replay": self.demo_replay,
        }
        sections |= {f"reward_signals.{name}": each for name, each in self.reward_signals.items()}
        return {
            f"{place}.demo_path": section.demo_path
            for place, section in sections.items()
            if hasattr(section, "demo_path")
        }
