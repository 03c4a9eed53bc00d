"""A run from its demonstrations to its model: encode, clone, reward, improve and export."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demotools import plugins
from demotools.envs.factory import EnvFactory
from demotools.errors import Stopped
from demotools.files import atomic_output
from demotools.policy.cameras import FrozenCameras
from demotools.policy.io import SavedPolicy, load_policy_file
from demotools.policy.paths import POLICY_NAME, SHIPPED_NAME
from demotools.policy.policy import Policy
from demotools.rl.interfaces import Trainer, TrainingContext
from demotools.rl.rewards.signals import RewardSignals
from demotools.training.behavior import Behavior
from demotools.training.builder import (
    build_playback,
    build_trainer,
    starting_context,
    trainer_class,
)
from demotools.training.callbacks.curves import Curves
from demotools.training.clone_plans import clone_before_editor, clone_for, recorded_behaviors
from demotools.training.demo_cache import DemoCache
from demotools.training.environments import evaluation_env, open_loop
from demotools.training.export import write_models
from demotools.training.loop import TrainingLoop
from demotools.training.run import Run
from demotools.training.run_files import REPORT_NAME, model_path
from demotools.training.training import RETURN, Report, Training

logger = logging.getLogger(__name__)


def train_in_stages(run: Run, factory: EnvFactory, ray: str | None = None) -> dict[str, Any]:
    """The run folder saves each stage's result, so a resumed run skips those that are finished."""
    with run.running(), ExitStack() as at_end:
        early_clone = _clone_in(run, clone_before_editor(run, factory))
        with open_loop(run, factory, ray) as loop:
            # In Unity, more behaviors may appear while others train.
            while behaviors := run.behaviors(loop.new_behaviors()):
                trainers, trainings = {}, {}
                for name, behavior in behaviors.items():
                    start = (
                        behavior.start or early_clone or _clone_in(run, clone_for(run, behavior))
                    )
                    context = starting_context(behavior, start, run.demos, run.rng)
                    trainers[name] = build_trainer(behavior, reward(context))
                for name, behavior in behaviors.items():
                    env = evaluation_env(run, factory, ray, loop, behavior)
                    trainings[name] = run.training(behavior, trainers[name], loop.state_of, env)
                for training in reversed(trainings.values()):
                    at_end.callback(_export_in, run, training)
                improve(loop, trainings)
    return run.result()


def play(run: Run, factory: EnvFactory, ray: str | None = None) -> dict[str, Any]:
    """`--inference`: the trained policies act, and nothing is learned or saved."""
    with run.running(), ExitStack() as at_end, open_loop(run, factory, ray) as loop:
        while behaviors := run.behaviors(loop.new_behaviors()):
            players = {
                name: run.training(behavior, build_playback(behavior, run.rng))
                for name, behavior in behaviors.items()
            }
            for player in players.values():
                at_end.callback(_export_in, run, player)
            improve(loop, players)
    return run.result()


def clone_in_stages(run: Run, cameras: FrozenCameras | None = None) -> dict[str, Any]:
    """For `trainer_type: bc`, which needs no environment. `cameras` are trained already."""
    with run.running():
        seed = run.config.env_settings.seed
        behaviors = [
            encode(replace(behavior, cameras=cameras), run.demos, seed)
            for behavior in recorded_behaviors(run)
        ]
        trainers = [new_trainer(behavior, run.demos, run.rng) for behavior in behaviors]
        for behavior, trainer in zip(behaviors, trainers, strict=True):
            clone(run.training(behavior, trainer), lambda done: _export_in(run, done))
    return run.result()


def save_unfinished_clone(run: Run, policy: Policy) -> dict[str, Any]:
    """For a clone that was stopped before its run began. A resume trains on from `policy`."""
    with run.running():
        (behavior,) = recorded_behaviors(run)
        start = SavedPolicy(run.folder.path, behavior.name, behavior.settings.trainer_type, policy)
        trainer = new_trainer(replace(behavior, start=start), run.demos, run.rng)
        _export_in(run, run.training(behavior, trainer))
        raise Stopped
    return run.result()


def encode(behavior: Behavior, demos: DemoCache, seed: int) -> Behavior:
    """With trained encoders for the frozen cameras that its settings name, if it lacks them."""
    settings, cloning = behavior.settings, behavior.settings.behavioral_cloning
    if behavior.start or behavior.cameras or not (cloning and settings.policy.frozen_cameras):
        return behavior
    recorded = demos.get(cloning.demo_path, settings.demo_actions)
    train_cameras = plugins.load_plugin(plugins.FUNCTIONS, "train_cameras")
    return replace(behavior, cameras=train_cameras(recorded, settings.policy.frozen_cameras, seed))


def clone(training: Training, at_end: Callable[[Training], object] = Training.finish) -> Training:
    """Make the updates that need no environment. `at_end` is also called after a stop."""
    try:
        training.train_offline()
    finally:
        at_end(training)
    return training


def reward(context: TrainingContext) -> TrainingContext:
    """With the reward signals that its settings name, if its trainer learns from rewards."""
    is_needed = trainer_class(context.settings).uses_reward_signals
    return replace(context, signals=RewardSignals(context)) if is_needed else context


def improve(loop: TrainingLoop, trainings: Mapping[str, Training]) -> None:
    """Until all have their steps, the user stops the run, or another behavior appears."""
    for training in trainings.values():
        if training.steps and training.is_finished:
            logger.warning(
                f"'{training.name}' already has its {training.steps:,} steps. Raise max_steps to "
                "train on."
            )
        training.train_offline()
        training.start()
    loop.train(trainings)


def export(training: Training, report: Report, folder: Path) -> Report:
    """Write the model for Unity beside the training's folder, and its report inside."""
    if training.is_exportable:
        label, policy = f"'{training.name}'", training.policy
        if (folder / SHIPPED_NAME).is_file():
            policy = load_policy_file(folder / SHIPPED_NAME).policy
            policy.unity_runtime = training.policy.unity_runtime
        report = report | write_models(policy, training.name, label, model_path(folder))
    with atomic_output(folder / REPORT_NAME) as scratch:
        curve = Curves.of(training).series(RETURN).points()
        scratch.write_text(json.dumps(report | {"curve": curve}) + "\n")
    return report


def new_trainer(behavior: Behavior, demos: DemoCache, rng: np.random.Generator) -> Trainer:
    return build_trainer(behavior, reward(starting_context(behavior, behavior.start, demos, rng)))


def _clone_in(run: Run, plan: Behavior | None) -> SavedPolicy | None:
    """The clone stage before RL, in a folder of its own."""
    if plan is None:
        return None
    rng = np.random.default_rng(run.config.env_settings.seed)
    training = run.clone_training(plan, new_trainer(plan, run.demos, rng))
    clone(training, lambda done: _export_in(run, done))
    path = Path(run.folder_of(training) or run.folder.path, POLICY_NAME)
    return SavedPolicy(path, plan.name, plan.settings.trainer_type, training.policy)


def _export_in(run: Run, training: Training) -> None:
    report = training.finish()
    if "choices" in training.extras:
        report["choices"] = training.extras["choices"]
    if folder := run.folder_of(training):
        if folder.parent == run.folder.path and (cloned := run.clone_report(training.name)):
            report["clone"] = cloned
        report = export(training, report, folder)
    run.reports[training.name] = report
