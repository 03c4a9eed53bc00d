"""The whole config: behaviors, and the sections that concern the run."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, model_validator

from demotools.config import legacy
from demotools.config.behavior import BehaviorSettings
from demotools.config.messages import problem, suggestion
from demotools.config.parameters import Parameter, as_curricula
from demotools.config.trainers import HYPERPARAMETERS
from demotools.config.values import (
    Count,
    PathText,
    PositiveCount,
    Settings,
    Whole,
    lower_case,
    merged,
)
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

    def locate(self, source: str, behavior: str) -> Path:
        """A run's id, a path, or as in ML-Agents a file in the `initialize_from` run."""
        results = Path(self.results_dir)
        candidates = [results / source, Path(source)]
        if self.initialize_from:
            candidates.append(results / self.initialize_from / behavior / source)
        return next((path for path in candidates if path.exists()), candidates[0])


class TorchSettings(Settings):
    skips_unknown_keys = True

    device: str | None = None

    bfloat16: bool = True  # Where the CPU has it.


class RunConfig(Settings):
    default_settings: BehaviorSettings | None = None
    behaviors: dict[str, BehaviorSettings] = Field(default_factory=dict)
    env_settings: EnvSettings = Field(default_factory=EnvSettings)
    engine_settings: EngineSettings = Field(default_factory=EngineSettings)
    environment_parameters: Annotated[
        dict[str, Parameter] | None, BeforeValidator(as_curricula)
    ] = None
    checkpoint_settings: CheckpointSettings = Field(default_factory=CheckpointSettings)
    torch_settings: TorchSettings = Field(default_factory=TorchSettings)
    debug: bool = False

    _unused_flat_keys: list[str] = PrivateAttr(default_factory=list)

    @model_validator(mode="wrap")
    @classmethod
    def _of_any_layout(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        if not legacy.is_flat(data):
            return validate(_with_defaults_applied(legacy.gather_parameters(data)))
        nested, unused = legacy.from_flat(data)
        config = validate(nested)
        config._unused_flat_keys = unused
        return config

    @model_validator(mode="after")
    def _lessons_name_behaviors(self) -> Self:
        # A lone behavior answers to any name, and default_settings to every other one.
        if len(self.behaviors) < 2 or self.default_settings:
            return self
        for name, parameter in (self.environment_parameters or {}).items():
            for criteria in (lesson.completion_criteria for lesson in parameter.curriculum[:-1]):
                if criteria and criteria.behavior not in self.behaviors:
                    raise problem(
                        f"environment_parameters.{name}: '{criteria.behavior}' is no behavior of "
                        f"this config. {suggestion(criteria.behavior, self.behaviors)}"
                    )
        return self

    @property
    def unused_flat_keys(self) -> list[str]:
        return self._unused_flat_keys

    @property
    def is_spelled_out(self) -> bool:
        """Whether it has the keys that only a run's saved config bothers to give."""
        return {"default_settings", "debug"} <= self.model_fields_set

    @property
    def behavior_sections(self) -> dict[str, BehaviorSettings]:
        """By their places in the file."""
        defaults = {"default_settings": self.default_settings} if self.default_settings else {}
        return defaults | {f"behaviors.{name}": section for name, section in self.behaviors.items()}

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


def _with_defaults_applied(data: dict[Any, Any]) -> dict[Any, Any]:
    """As in ML-Agents, behaviors lie over the resolved defaults, so `extrinsic` is inherited."""
    given, behaviors = data.get("default_settings"), data.get("behaviors") or {}
    if not (isinstance(given, dict) and isinstance(behaviors, dict)):
        return data | {"behaviors": behaviors}
    try:
        defaults = BehaviorSettings.model_validate(given).model_dump()
    except ValidationError:  # Reported once, at its own place.
        return data | {"behaviors": {}}

    def applied(section: Any) -> Any:
        # A saved config is complete, although the first release lacked these sections.
        later = "policy", "demo_replay", "evaluation"
        if not isinstance(section, dict) or {*section, *later} >= set(defaults):
            return section
        trainer = lower_case(section.get("trainer_type", defaults["trainer_type"]))
        if trainer == defaults["trainer_type"]:
            return merged(defaults, section)
        # Another trainer takes only the hyperparameters that were given and that it has.
        known = getattr(HYPERPARAMETERS.get(str(trainer)), "model_fields", ())
        shared = {k: v for k, v in (given.get("hyperparameters") or {}).items() if k in known}
        return merged(given | {"hyperparameters": shared}, section)

    return data | {
        "behaviors": {name: applied(section or {}) for name, section in behaviors.items()}
    }
