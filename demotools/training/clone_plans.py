"""What a run clones, and with which settings."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import validated
from demotools.config.run import RunConfig
from demotools.config.values import DemoPath
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError
from demotools.format.demo_file import as_paths
from demotools.policy.paths import CLONE_FOLDER
from demotools.rl.interfaces import OnlineTrainer
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.training.behavior import Behavior, latest_checkpoint, resumed_behavior
from demotools.training.builder import trainer_class
from demotools.training.run import Run

logger = logging.getLogger(__name__)


def recorded_behaviors(run: Run) -> list[Behavior]:
    """Those of a run that has no environment."""
    behaviors = []
    for name, settings in sections_with_demos(run.config, run.label).items():
        is_online = run.options.inference or issubclass(trainer_class(settings), OnlineTrainer)
        if is_online or not settings.demo_paths:
            raise DemotoolsError(
                f"{run.label}: '{name or 'default_settings'}' needs an environment. Name one "
                "with --env, such as `--env editor` for Unity."
            )
        behaviors.append(as_recorded(run, name, settings, next(iter(settings.demo_paths.values()))))
    run.claim([behavior.name for behavior in behaviors])
    return behaviors


def as_recorded(run: Run, name: str | None, settings: BehaviorSettings, path: DemoPath) -> Behavior:
    """With the sensors and actions of the recordings, and without a `name`, with theirs."""
    demos = run.demos.get(path, settings.demo_actions).demos
    info = BehaviorInfo(demos.spec, demos.action_bounds, demos.unity_runtime)
    return run.behavior(name or demos.behavior or "Behavior", settings, info)


def clone_for(run: Run, behavior: Behavior, is_trial: bool = False) -> Behavior | None:
    """The clone that RL starts from. None if the RL trainer pretrains its own network, or none.

    `is_trial` skips all measurements, for `--check`.
    """
    settings, folder = behavior.settings, run.folder.behavior_folder(behavior.name) / CLONE_FOLDER
    if run.options.resume and (resumed := latest_checkpoint(folder)):
        planned = validated(BehaviorSettings, resumed.extras.get("settings"), str(folder))
        return resumed_behavior(behavior.name, planned, behavior.info, resumed)
    cloning = settings.behavioral_cloning
    if run.options.inference or not (cloning and trainer_class(settings).takes_residual_actor):
        return None
    demos = run.demos.fitting(cloning.demo_path, settings.demo_actions, behavior.info.spec)
    plan_clone_for_rl = plugins.load_plugin(plugins.FUNCTIONS, "plan_clone_for_rl")
    if plan := plan_clone_for_rl(settings, demos, run.config.env_settings.seed, is_trial):
        return replace(_planned(behavior, plan.settings, plan.reasons), cameras=plan.cameras)
    return None


def _planned(behavior: Behavior, settings: BehaviorSettings, reasons: list[str]) -> Behavior:
    extras = {"settings": settings.model_dump(mode="json"), "choices": reasons}
    return replace(behavior, settings=settings, extras=extras)


def clone_before_editor(run: Run, factory: EnvFactory) -> Behavior | None:
    """The Editor would be frozen during cloning, so all cloning comes before it connects."""
    sections, options = run.config.behavior_sections, run.options
    has_start = run.checkpoints or options.initialize_from or options.inference
    # Of several sections, the scene may use any, and cloning for the others would be wasted.
    if not factory.unity or factory.unity.player or has_start or len(sections) > 1:
        return None
    (settings,) = sections.values()
    cloning = settings.behavioral_cloning
    if not cloning or settings.init_path or settings.trainer_type == "bc":
        return None
    behavior = as_recorded(run, next(iter(run.config.behaviors), None), settings, cloning.demo_path)
    pretrains = cloning.strength and cloning.pretrain_updates
    return clone_for(run, behavior) or (_planned(behavior, settings, []) if pretrains else None)


def sections_with_demos(config: RunConfig, label: str) -> Mapping[Any, BehaviorSettings]:
    """The behaviors, or if none of their demos exist, the defaults (under None).

    Old configs came with a section for each of Unity's examples, and users filled in `default`.
    """

    def has_demos(settings: BehaviorSettings) -> bool:
        return any(p.exists() for each in settings.demo_paths.values() for p in as_paths(each))

    behaviors, defaults = config.behaviors, config.default_settings
    if not defaults or any(map(has_demos, behaviors.values())):
        return behaviors
    if behaviors and not has_demos(defaults):
        return behaviors
    if behaviors:
        logger.warning(
            f"{label}: the demos of {', '.join(behaviors)} do not exist, so only the default "
            "section is cloned."
        )
    return {None: defaults}
