"""`clone --config`: what a user's own training YAML says about a clone."""

from collections.abc import Mapping
from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import ConfigSource, config_label, config_of, read_config
from demotools.config.run import RunConfig
from demotools.config.values import DemoPath, lower_case
from demotools.errors import DemotoolsError
from demotools.format.demo_file import ActionLayout

_GIVEN_PATH = "(the recordings that were named)"


def load_clone_config(source: ConfigSource, has_path: bool) -> RunConfig:
    """If the user names recordings, no section of the config needs a `demo_path`."""
    data = read_config(source)
    return config_of(_with_demo_paths(data) if has_path else data, config_label(source))


def _with_demo_paths(data: Any, key: object = None) -> Any:
    needs_path = key in ("behavioral_cloning", "pretraining", "gail", "progress", "demo_replay")
    if not isinstance(data, dict):
        is_empty_signal = key in ("gail", "progress") and data is None
        return {"demo_path": _GIVEN_PATH} if is_empty_signal else data
    if needs_path:
        return data | {"demo_path": data.get("demo_path") or _GIVEN_PATH}
    if lower_case(data.get("trainer_type")) == "bc":
        data = data | {"behavioral_cloning": data.get("behavioral_cloning") or {}}
    return {name: _with_demo_paths(value, name) for name, value in data.items()}


def behavior_to_clone(
    config: RunConfig | None, label: str, name: str
) -> tuple[str, dict[str, Any]]:
    """The behavior's name, and the settings that its section gives.

    The network always applies, so that the same file can train on from the clone. An RL trainer's
    steps and rates would not suit cloning.
    """
    if config is None:
        return name, {}
    name, settings = _section_for(config, label, name)
    # The clone has the demonstrations' statistics, so it normalizes whatever RL would do.
    network = settings.network_settings.model_dump(exclude={"normalize"}, exclude_unset=True)
    policy = settings.policy.model_dump(exclude_none=True, exclude={"residual"})
    given = {"network_settings": network, "policy": policy}
    if settings.trainer_type != "bc":
        return name, given
    hyperparameters = settings.hyperparameters.model_dump(exclude_unset=True)
    return name, given | {"hyperparameters": hyperparameters, "max_steps": settings.max_steps}


def demos_in(
    config: RunConfig | None, label: str, behavior: str | None
) -> tuple[str | None, DemoPath, ActionLayout | None]:
    """The behavior that has demos (None for the default section), their path and their layout."""
    if config is None:
        raise DemotoolsError("There is nothing to clone. Name recordings, or a config that does.")
    sections: Mapping[Any, BehaviorSettings] = config.behaviors
    if behavior:
        sections = {behavior: _section_for(config, label, behavior)[1]}
    found = {name: section for name, section in sections.items() if section.demo_paths}
    if not found and config.default_settings and config.default_settings.demo_paths:
        found = {behavior: config.default_settings}
    if len(found) > 1:
        raise DemotoolsError(
            f"{label} has demos for {', '.join(found)}. Choose one with --behavior."
        )
    if not found:
        raise DemotoolsError(f"{label} has no demo_path. Name the recordings as PATH.")
    ((name, settings),) = found.items()
    return name, next(iter(settings.demo_paths.values())), settings.demo_actions


def _section_for(config: RunConfig, label: str, name: str) -> tuple[str, BehaviorSettings]:
    try:
        return config.behavior_for(name, is_the_only_one=True)
    except DemotoolsError:
        raise DemotoolsError(
            f"{label} has no behavior '{name}'. Give --behavior one of "
            f"{', '.join(config.behaviors)}."
        ) from None
