"""`train --check`: builds all that a run would, and trains and writes nothing."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import torch

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.rewards import REWARD_SETTINGS
from demotools.config.support import warn_of_missing_parts
from demotools.config.trainers import HYPERPARAMETERS
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError
from demotools.policy.archive import is_from_mlagents, read_archive
from demotools.policy.io import SavedPolicy, load_policy_file
from demotools.policy.paths import find_policy
from demotools.policy.registry import look_up
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.spec import ActionSpec, BehaviorSpec, ObservationSpec
from demotools.training.behavior import Behavior
from demotools.training.builder import (
    build_playback,
    trainer_class,
)
from demotools.training.checkpoint import Checkpoint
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
    policy, kind = settings.policy, trainer_class(settings)
    for group, chosen in [
        (plugins.ENCODERS, policy.encoder),
        (plugins.ACTION_HEADS, policy.action_head),
    ]:
        if chosen and chosen.type in plugins.names(group):
            look_up(group, chosen)
    if kind.needs_trained_policy and not (_has_start(run, settings) or settings.behavioral_cloning):
        raise DemotoolsError(
            f"{settings.trainer_type} cannot train a policy from nothing. Add "
            "`behavioral_cloning`, or start from a clone with --initialize-from."
        )


def _behaviors(run: Run, factory: EnvFactory | None) -> Iterator[Behavior]:
    """The environment's, or else those whose recordings or first policy tell their spec."""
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
        elif name and (spec := _spec_of_start(run, name, settings)):
            yield run.behavior(name, settings, BehaviorInfo(spec, None, None))
        elif not (paths or _has_start(run, settings)) and (why := _always_refused(run, settings)):
            raise DemotoolsError(f"{run.label}: {place}: {why}")


def _has_start(run: Run, settings: BehaviorSettings) -> bool:
    return bool(run.options.resume or run.options.initialize_from or settings.init_path)


def _spec_of_start(run: Run, name: str, settings: BehaviorSettings) -> BehaviorSpec | None:
    """None for ML-Agents' checkpoints, which do not describe their sensors."""
    resumed = run.checkpoints.get(run.folder.behavior_folder(name))
    if run.options.resume:
        return resumed.saved.policy.spec if isinstance(resumed, Checkpoint) else None
    # Of several sections, the environment may use any, so the other run need not have them all.
    is_alone = len(run.config.behavior_sections) == 1
    if not (source := settings.init_path or (run.options.initialize_from if is_alone else None)):
        return None
    path = find_policy(run.options.locate(source, name), name)
    if path.suffix.lower() != ".onnx" and is_from_mlagents(read_archive(path)):
        return None
    return load_policy_file(path).policy.spec


def _always_refused(run: Run, settings: BehaviorSettings) -> str | None:
    """A refusal that two unlike agents get in the same words does not depend on the agent."""
    has_plugin = settings.reward_signals.keys() - REWARD_SETTINGS.keys() or settings.policy.encoder
    if has_plugin or settings.trainer_type not in HYPERPARAMETERS:  # It may need certain sensors.
        return None
    refusals = set()
    for size in (2, 3):
        spec = BehaviorSpec((ObservationSpec((size,)),), ActionSpec(size, (size,) * size))
        try:
            new_trainer(Behavior("", settings, BehaviorInfo(spec, None, None)), run.demos, run.rng)
            return None
        except DemotoolsError as error:
            refusals.add(str(error))
    return refusals.pop() if len(refusals) == 1 else None
