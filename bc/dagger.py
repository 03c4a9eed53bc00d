"""DAgger (Ross et al., 2011): the student acts, the teacher labels, and the labels accumulate."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bc.clone import clone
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
from demotools.rollout.api import chosen_seed
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.human.play import open_console, require_one_player
from demotools.rollout.policy_map import HUMAN, PolicyMap, PolicySource
from demotools.rollout.recording.output import Output
from demotools.rollout.recording.recorder import Recorder
from demotools.training.run_folder import RunFolder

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
    """Clone `teacher` from `steps` of its labels on the student's own play, and from `demo`.

    Returns what `clone` does, with the number of "labels" and their "labels_file".
    """
    folder, seed = RunFolder(Path(results_dir), run_id, False, force).path, chosen_seed(seed)
    output, given = (
        Output(folder / LABELS_NAME, force),
        [] if demo is None else find_recordings(demo),
    )
    require_free([output.path], files_among(given), force)
    factory = replace(
        EnvFactory.of(env, 1, env_kwargs).with_flags(unity), rendered=teacher == HUMAN
    )
    if teacher == HUMAN:
        require_one_player(factory)

    def learn(paths: list[Recording], count: int) -> dict[str, Any]:
        # A teacher that is a policy needs none of the cures for a person's recordings.
        head = None if teacher == HUMAN else "gaussian"
        return clone(
            paths, run_id, results_dir=results_dir, seed=seed, updates=count, head=head, force=True
        )

    with ExitStack() as exits:
        stop = exits.enter_context(stop_requests())
        running = exits.enter_context(EpisodeRunner(factory, teacher, behavior).open(seed))
        name, spec = running.header.behavior, running.header.spec
        if given:
            recorded, remedy = (
                load_recordings(given, keep_sensors=False),
                "Correct --demo or --env.",
            )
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
                student = None
                if paths := given + [output.path] * _are_usable(collector, steps, given, teacher):
                    labeller.announce("Learning")
                    if learn(paths, min(updates, _UPDATES_BETWEEN_ROUNDS))["interrupted"]:
                        stop.set()
                    student = PolicyMap(folder, running.env, name, seed, stochastic=False)
                collector.run(student, goal)
    if not collector.labels:
        raise DemotoolsError(f"No step was labelled, so {output.path} has nothing to learn from.")
    labels = {"labels": collector.labels, "labels_file": str(output.path)}
    return learn([*given, output.path], updates) | labels


def _are_usable(
    collector: DaggerCollector, wanted: int, demos: list[Recording], teacher: PolicySource
) -> bool:
    """Whether a student should learn from the labels so far.

    One that has seen no episode's end would spend the remaining labels getting lost.
    """
    has_seen_enough = bool(demos) or collector.has_ended or collector.labels >= wanted / 2
    return collector.labels > 0 and (has_seen_enough or teacher == HUMAN)
