"""`clone --config`: what a user's own training YAML says about a clone."""

from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.config.run import RunConfig
from demotools.config.values import DemoPath
from demotools.errors import DemotoolsError
from demotools.format.demo_file import ActionLayout


def behavior_to_clone(config: RunConfig | None, name: str) -> tuple[str, dict[str, Any]]:
    """The behavior's name, and the settings that its section gives.

    The network always applies, so that the same file can train on from the clone. An RL trainer's
    steps and rates would not suit cloning.
    """
    if config is None:
        return name, {}
    name, settings = config.behavior_for(name, is_the_only_one=True)
    # The clone has the demonstrations' statistics, so it normalizes whatever RL would do.
    network = settings.network_settings.model_dump(exclude={"normalize"})
    given = {"network_settings": network, "policy": settings.policy.model_dump(exclude_none=True)}
    if settings.trainer_type != "bc":
        return name, given
    hyperparameters = settings.hyperparameters.model_dump(exclude_unset=True)
    return name, given | {"hyperparameters": hyperparameters, "max_steps": settings.max_steps}


def demos_in(
    config: RunConfig | None, label: str, behavior: str | None, actions: ActionLayout | None
) -> tuple[DemoPath, ActionLayout | None]:
    if config is None:
        raise DemotoolsError("There is nothing to clone. Name recordings, or a config that does.")
    sections: list[BehaviorSettings] = list(config.behaviors.values())
    if behavior:
        sections = [config.behavior_for(behavior, is_the_only_one=True)[1]]
    with_demos = [each for each in sections if each.demo_paths]
    if not with_demos and config.default_settings and config.default_settings.demo_paths:
        with_demos = [config.default_settings]
    if len(with_demos) != 1:
        found = "a demo_path for several behaviors" if with_demos else "no demo_path"
        remedy = "Choose one with --behavior" if with_demos else "Name the recordings as PATH"
        raise DemotoolsError(f"{label} has {found}. {remedy}.")
    return next(iter(with_demos[0].demo_paths.values())), actions or with_demos[0].demo_actions
