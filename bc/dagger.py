"""DAgger (Ross et al., 2011): the student acts, the teacher labels, and the labels accumulate."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bc.batches import require_labels
from bc.choosing import ClonePlan, ClonePlanner
from bc.clone import clone_config
from bc.dagger_collector import DaggerCollector, HumanTeacher, PolicyTeacher
from demotools.config.trainers import DEFAULT_CLONING_UPDATES
from demotools.data.loading import (
    Recording,
    Recordings,
    files_among,
    find_recordings,
    load_recordings,
)
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError, Stopped
from demotools.files import StrPath, require_free
from demotools.fitting import sensor_order
from demotools.interrupts import stop_requests
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.rollout.api import chosen_seed
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.human.play import open_console, require_one_player
from demotools.rollout.policy_actor import actor_for
from demotools.rollout.policy_map import HUMAN, PolicyMap, PolicySource, policy_files
from demotools.rollout.recording.output import Output
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.training.behavior import Behavior
from demotools.training.demo_cache import DemoCache
from demotools.training.run import Run
from demotools.training.run_folder import RunFolder
from demotools.training.stages import clone, clone_in_stages, new_trainer
from demotools.training.training import Training

LABELS_NAME = "labels.demo"
_ROUNDS = 10
_UPDATES_BETWEEN_ROUNDS = 600


def dagger(
    env: EnvSource,
    teacher: PolicySource,
    steps: int,
    run_id: str,
    *,
    demo: Recordings | None = None,
    results_dir: StrPath = "results",
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    bindings: StrPath | None = None,
    updates: int = DEFAULT_CLONING_UPDATES,
    force: bool = False,
) -> dict[str, Any]:
    """Clone a teacher from its labels on the student's own play.

    Args:
        env: A name as for `--env`, a function that makes an environment, or one environment.
        teacher: A policy as `record` takes it, or "human".
        steps: The number of labels to gather.
        run_id: The name of the run's folder.
        demo: Recordings to learn from too.
        results_dir: The folder that holds the runs.
        seed: By default, a new one is drawn.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"no_graphics": True}.
        behavior: The one to teach, if the environment has several.
        bindings: A YAML file of keys, for a person.
        updates: The gradient updates of the last clone.
        force: Replace an earlier run with this id, and its labels.

    Returns:
        What `clone` returns, with the number of "labels" and their "labels_file".
    """
    seed, given = chosen_seed(seed), find_recordings(demo) if demo else []
    factory = replace(
        EnvFactory.of(env, 1, env_kwargs).with_flags(unity), rendered=teacher == HUMAN
    )
    if teacher == HUMAN:
        require_one_player(factory)

    def planned(paths: list[Recording], count: int) -> tuple[DemoCache, BehaviorInfo, ClonePlan]:
        cache = DemoCache(choose_device(None))
        dataset = cache.fitting(path := cache.add(paths), None, spec)
        require_labels(dataset)
        # A teacher that is a policy needs none of the cures for a person's recordings.
        head: dict[str, Any] = (
            {} if teacher == HUMAN else {"action_head": {"type": "gaussian"}, "frozen_cameras": []}
        )
        info = BehaviorInfo(spec, dataset.demos.action_bounds, dataset.demos.unity_runtime)
        return (
            cache,
            info,
            ClonePlanner(dataset, path, None, {"policy": head, "max_steps": count}, seed).plan(),
        )

    def student_of(paths: list[Recording]) -> PolicyMap:
        cache, info, plan = planned(paths, min(updates, _UPDATES_BETWEEN_ROUNDS))
        with seeded_torch(seed):
            rng = np.random.default_rng(seed)
            trainer = new_trainer(
                Behavior(name, plan.settings, info, cameras=plan.cameras), cache, rng
            )
            policy = clone(Training(name, trainer)).policy
        student = PolicyMap("random", running.env, name, seed, stochastic=False)
        student.assign(lambda: actor_for(policy, deterministic=True))
        return student

    with RunFolder(results_dir, run_id, force=force).locked() as folder:
        output = Output(folder.path / LABELS_NAME, force)
        require_free([output.path], files_among(given), force)
        with ExitStack() as exits:
            exits.enter_context(stop_requests())
            running = exits.enter_context(EpisodeRunner(factory, teacher, behavior).open(seed))
            name, spec = running.header.behavior, running.header.spec
            folder.require_kept(policy_files(teacher, name), name)
            if given:
                recorded = load_recordings(given, keep_sensors=False)
                remedy = "Correct --demo or --env."
                sensor_order(recorded.spec, recorded.label, spec, "the environment", remedy)
            labeller: PolicyTeacher | HumanTeacher = PolicyTeacher(running)
            if teacher == HUMAN:
                keys = None if bindings is None else Path(bindings)
                console = open_console(running, keys, ["take_over", "pause", "quit"])
                labeller = HumanTeacher(running, exits.enter_context(closing(console)), steps)
            recorder = exits.enter_context(closing(Recorder(output.open(running.header), spec)))
            collector = DaggerCollector(running, labeller, recorder)
            with suppress(Stopped):
                for round_ in range(1, _ROUNDS + 1):
                    if collector.labels >= (goal := math.ceil(steps * round_ / _ROUNDS)):
                        continue
                    paths = given + [output.path] * _are_usable(collector, steps, given, teacher)
                    if paths:
                        labeller.announce("Learning")
                    collector.run(student_of(paths) if paths else None, goal)
        if not collector.labels:
            raise DemotoolsError(
                f"No step was labelled, so {output.path} has nothing to learn from."
            )
        cache, _, plan = planned([*given, output.path], updates)
        config = clone_config(name, plan.explained().settings, results_dir, run_id, seed)
        labels = {"labels": collector.labels, "labels_file": str(output.path)}
        result = clone_in_stages(Run(config, "The clone", folder, cache), plan.cameras)
        return result | {"choices": plan.reasons, **labels}


def _are_usable(
    collector: DaggerCollector, wanted: int, demos: list[Recording], teacher: PolicySource
) -> bool:
    """Whether a student should learn from the labels so far.

    One that has seen no episode's end would spend the remaining labels getting lost.
    """
    has_seen_enough = bool(demos) or collector.has_ended or collector.labels >= wanted / 2
    return collector.labels > 0 and (has_seen_enough or teacher == HUMAN)
