"""`train --check`: builds all that a run would, and trains and writes nothing."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import torch

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.support import warn_of_missing_parts
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError
from demotools.policy.io import SavedPolicy
from demotools.policy.registry import look_up
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.training.behavior import Behavior
from demotools.training.builder import (
    build_playback,
    trainer_class,
)
from demotools.training.clone_plans import as_recorded, clone_for
from demotools.training.environments import open_loop
from demotools.training.run import Run
from demotools.training.stages import new_trainer

logger = logging.getLogger(__name__)


def device_for_check(name: str | None) -> torch.device:
    """The CPU. A missing GPU only warns, as a missing file does."""
    try:
        choose_device(name)
    except DemotoolsError as error:
        if not str(name).startswith("cuda"):
            raise
        logger.warning("%s", error)
    return choose_device(None)


def check_run(run: Run, factory: EnvFactory | None) -> None:
    """Raises as the run would. A missing file only warns: the run may be on another machine."""
    for place, settings in run.config.behavior_sections.items():
        try:
            _check_section(run, settings)
        except DemotoolsError as error:
            raise DemotoolsError(f"{run.label}: {place}: {error}") from None
    if warn_of_missing_parts(run.config, run.label):
        return
    with seeded_torch(0):
        for behavior in _behaviors(run, factory):
            if run.options.inference:
                build_playback(behavior, run.rng)
                continue
            if not behavior.start and (plan := clone_for(run, behavior, is_trial=True)):
                policy = new_trainer(plan, run.demos, run.rng).policy
                start = SavedPolicy(run.folder.path, plan.name, plan.settings.trainer_type, policy)
                behavior = replace(behavior, start=start)
            new_trainer(behavior, run.demos, run.rng)


def _check_section(run: Run, settings: BehaviorSettings) -> None:
    """What can be told without the agent's sensors and actions."""
    policy, kind, options = settings.policy, trainer_class(settings), run.options
    for group, chosen in [
        (plugins.ENCODERS, policy.encoder),
        (plugins.ACTION_HEADS, policy.action_head),
    ]:
        if chosen and chosen.type in plugins.names(group):
            look_up(group, chosen)
    has_start = options.resume or options.initialize_from or settings.init_path
    if kind.needs_trained_policy and not (has_start or settings.behavioral_cloning):
        raise DemotoolsError(
            f"{settings.trainer_type} cannot train a policy from nothing. Add "
            "`behavioral_cloning`, or start from a clone with --initialize-from."
        )


def _behaviors(run: Run, factory: EnvFactory | None) -> Iterator[Behavior]:
    """The environment's, or else those whose recordings tell their sensors and actions."""
    if factory and (not factory.unity or factory.unity.player):
        with open_loop(run, factory.with_unity(log_folder=None), None) as loop:
            found = loop.new_behaviors()
        yield from run.behaviors(found).values()
        return
    for place, settings in run.config.behavior_sections.items():
        name = place.removeprefix("behaviors.") if place != "default_settings" else None
        paths = list(settings.demo_paths.values())
        if paths and (name or not run.config.behaviors):
            yield as_recorded(run, name, settings, paths[0])
