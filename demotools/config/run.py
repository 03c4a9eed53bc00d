"""The whole config: behaviors, and the sections that concern the run."""

from typing import Annotated, Any

from pydantic import Field, JsonValue

from demotools.config.behavior import BehaviorSettings
from demotools.config.values import Count, PathText, PositiveCount, Settings, Whole
from demotools.errors import DemotoolsError


class EnvSettings(Settings):
    env_path: PathText | None = None
    env_args: list[str] | None = None
    base_port: Count = 5005
    num_envs: PositiveCount = 1
    num_areas: PositiveCount = 1
    timeout_wait: Count = 60
    seed: Annotated[Whole, Field(ge=-1, lt=2**32)] = -1  # -1: draw one.
    max_lifetime_restarts: Whole = 10
    restarts_rate_limit_n: Whole = 1
    restarts_rate_limit_period_s: Whole = 60


class EngineSettings(Settings):
    width: Count = 84
    height: Count = 84
    quality_level: Whole = 5
    time_scale: float = 20.0
    target_frame_rate: Whole = -1
    capture_frame_rate: Whole = 60
    no_graphics: bool = False
    no_graphics_monitor: bool = False


class CheckpointSettings(Settings):
    run_id: str = "ppo"
    results_dir: PathText = "results"
    initialize_from: PathText | None = None
    resume: bool = False
    force: bool = False
    load_model: bool = False
    train_model: bool = False
    inference: bool = False


class TorchSettings(Settings):
    device: str | None = None


class RunConfig(Settings):
    default_settings: BehaviorSettings | None = None
    behaviors: dict[str, BehaviorSettings] = Field(default_factory=dict)
    env_settings: EnvSettings = Field(default_factory=EnvSettings)
    engine_settings: EngineSettings = Field(default_factory=EngineSettings)
    environment_parameters: dict[str, JsonValue] | None = None
    checkpoint_settings: CheckpointSettings = Field(default_factory=CheckpointSettings)
    torch_settings: TorchSettings = Field(default_factory=TorchSettings)
    debug: bool = False

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        defaults, behaviors = data.get("default_settings"), data.get("behaviors") or {}
        if isinstance(defaults, dict) and isinstance(behaviors, dict):
            behaviors = {name: _merged(defaults, own or {}) for name, own in behaviors.items()}
        return data | {"behaviors": behaviors}

    def behavior_for(self, name: str, is_the_only_one: bool) -> tuple[str, BehaviorSettings]:
        """The config's name and settings for an environment's behavior."""
        if name in self.behaviors:
            return name, self.behaviors[name]
        if is_the_only_one and len(self.behaviors) == 1:
            return next(iter(self.behaviors.items()))
        if self.default_settings is not None:
            return name, self.default_settings
        raise DemotoolsError(
            f"The environment's behavior '{name}' is none of the config's "
            f"({', '.join(self.behaviors)}). Add it under `behaviors:`, or add `default_settings:`."
        )


def _merged(defaults: Any, own: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(own, dict)):
        return own
    return defaults | {key: _merged(defaults.get(key), value) for key, value in own.items()}
