"""DAgger (Ross et al., 2011): the student acts, the teacher corrects it, and the labels accumulate.

A person, or a function with `take_over`, acts only when they choose to, as in HG-DAgger.
"""

from collections.abc import Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bc.clone import clone_config, stopped_before_cloning
from bc.dagger_collector import CorrectionCollector, LabelCollector
from bc.rounds import Rounds
from bc.sitting import SittingFiles
from bc.student import Student
from bc.teachers import COMMANDS, FunctionTeacher, Person, Teacher
from demotools.config.run import CheckpointSettings
from demotools.config.trainers import DEFAULT_CLONING_UPDATES
from demotools.data.loading import (
    Recording,
    Recordings,
    files_among,
    find_recordings,
    load_recordings,
)
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.episode import REACTION_STEPS_KEY
from demotools.errors import DemotoolsError, Stopped
from demotools.files import StrPath, require_distinct
from demotools.fitting import sensor_order
from demotools.interrupts import stop_requests
from demotools.policy.growth.transfer import grown
from demotools.policy.io import SavedPolicy, load_policy_file
from demotools.policy.paths import find_policy
from demotools.policy.runtime import seeded_torch
from demotools.rollout.actors import import_script
from demotools.rollout.api import chosen_seed
from demotools.rollout.episode_runner import EpisodeRunner, RunningEnv
from demotools.rollout.human.play import for_a_person, open_console, require_one_player
from demotools.rollout.policy_map import HUMAN, policy_files
from demotools.rollout.recording.output import Output
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.workers.pool import worker_seed
from demotools.training.run import Run
from demotools.training.run_folder import RunFolder
from demotools.training.stages import clone_in_stages

_UPDATES_BETWEEN_ROUNDS = 600


def dagger(
    env: EnvSource,
    teacher: Any,
    steps: int,
    run_id: str,
    *,
    demo: Recordings | None = None,
    initialize_from: StrPath | None = None,
    resume: bool = False,
    take_over: bool = False,
    results_dir: StrPath = "results",
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    bindings: StrPath | None = None,
    updates: int = DEFAULT_CLONING_UPDATES,
    force: bool = False,
) -> dict[str, Any]:
    """Let a teacher correct a student's own play.

    Args:
        env: A name as for `--env`, a function that makes an environment, or one environment.
        teacher: "human", or a policy as `record` takes it, which labels every step.
        steps: The number of the teacher's steps to gather, in all sittings together.
        run_id: The name of the run's folder.
        demo: Recordings to learn from too. With `initialize_from`, those that it first learned.
        initialize_from: The id or path of a run, or a policy file, to correct. By default the
            student is a new clone.
        resume: Add to this run's labels, and go on from its policy.
        take_over: `teacher` is a function of an observation and the student's action. It returns
            None to let the student play, or an action to play in its place.
        results_dir: The folder that holds the runs.
        seed: By default, a new one is drawn.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"time_scale": 0.5}.
        behavior: The one to teach, if the environment has several.
        bindings: A YAML file of keys, for a person.
        updates: The gradient updates of the last policy.
        force: Replace an earlier run with this id. Its labels are set aside.

    Returns:
        What `clone` returns, with the number of "labels", their "labels_file", and for each round
        of this sitting the "teacher_share" of its steps.
    """
    if resume and force:
        raise DemotoolsError("resume continues a run and force replaces it. Choose one.")
    seed, is_person = chosen_seed(seed), teacher == HUMAN
    factory = EnvFactory.of(env, 1, env_kwargs)
    factory = (for_a_person(factory) if is_person else factory).with_flags(unity)
    if is_person:
        require_one_player(factory)
    files = SittingFiles(RunFolder(results_dir, run_id).path)
    files.require_labels(resume, force)
    # A sitting's policy replaces that of the one before, once it is complete.
    with RunFolder(results_dir, run_id, force=force or resume).locked() as folder:
        given = find_recordings(demo) if demo else []
        given = given or (list(files.first_recordings()) if resume else [])
        require_distinct([files.labels], files_among(given))
        labels = files.count_labels() if resume else 0
        runner = EpisodeRunner(factory, HUMAN if take_over else teacher, behavior)
        with ExitStack() as exits:
            exits.enter_context(stop_requests())
            exits.enter_context(seeded_torch(seed))
            # A later sitting must not replay the first one's episodes.
            running = exits.enter_context(runner.open(worker_seed(seed, 0, labels)))
            name, spec = running.header.behavior, running.header.spec
            source = files.start if resume and files.start.is_file() else initialize_from
            start = _start(source, results_dir, running) if source else None
            inputs = [*policy_files(teacher, name), *([start.path] if start else [])]
            folder.require_kept(inputs, name)
            require_distinct([] if resume else [files.start], inputs)
            _require_fit(given, running)
            watcher = _watcher(teacher, take_over, running, bindings, exits)
            exits.enter_context(nullcontext() if resume else files.anew())
            student = Student(name, spec, seed, given, files.save(given, start), is_person)
            rounds = _gather(running, watcher, student, files, labels, steps, updates)
            if not (labels := files.count_labels()):
                raise DemotoolsError(f"No step was labelled, so {folder.path} stays as it was.")
        of_labels = {"labels": labels, "labels_file": str(files.labels), "teacher_share": rounds}
        try:
            with stop_requests():
                cache, planned, reasons = student.plan(files.labels, updates)
        except Stopped:
            return stopped_before_cloning(folder) | of_labels
        config = clone_config(name, planned.settings, results_dir, run_id, seed)
        result = clone_in_stages(Run(config, "The clone", folder, cache), planned.cameras)
        return result | {"choices": reasons, **of_labels}


def _start(source: StrPath, results_dir: StrPath, running: RunningEnv) -> SavedPolicy:
    name, spec = running.header.behavior, running.header.spec
    place = CheckpointSettings(results_dir=str(results_dir)).locate(str(source), name)
    saved = load_policy_file(find_policy(place, name), spec)
    return replace(saved, policy=grown(saved.policy, spec, str(saved.path)))


def _require_fit(given: list[Recording], running: RunningEnv) -> None:
    if given:
        recorded, remedy = load_recordings(given, keep_sensors=False), "Correct --demo or --env."
        sensor_order(recorded.spec, recorded.label, running.header.spec, "the environment", remedy)


def _watcher(
    teacher: Any, take_over: bool, running: RunningEnv, bindings: StrPath | None, exits: ExitStack
) -> Teacher | None:
    """None for a teacher that labels every step."""
    if teacher == HUMAN:
        console = open_console(running, None if bindings is None else Path(bindings), COMMANDS)
        return Person(running, exits.enter_context(closing(console)))
    if not take_over:
        return None
    if not (callable(teacher) or ":" in str(teacher)):
        raise DemotoolsError(
            f"With --take-over the teacher is `module:function`, not '{teacher}'. The function "
            "takes an observation and the student's action, and returns None or its own action."
        )
    return FunctionTeacher(running, teacher if callable(teacher) else import_script(teacher))


def _gather(
    running: RunningEnv,
    watcher: Teacher | None,
    student: Student,
    files: SittingFiles,
    labels: int,
    wanted: int,
    updates: int,
) -> list[dict[str, float]]:
    """Play until there are `wanted` labels, or the teacher stops. Returns each round's share."""
    header = running.header
    if watcher:
        reaction = {REACTION_STEPS_KEY: watcher.reaction_steps}
        header = replace(header, provenance=header.provenance | reaction)
    output = Output(files.labels, append=True, drops_partial_record=True)
    with closing(Recorder(output.open(header), header.spec)) as recorder:
        collector = (
            CorrectionCollector(running, recorder, labels, watcher, wanted)
            if watcher
            else LabelCollector(running, recorder, labels)
        )
        if student.start:
            collector.use(student.start.policy)
        rounds = Rounds(
            collector, student, files.labels, wanted, min(updates, _UPDATES_BETWEEN_ROUNDS)
        )
        with suppress(Stopped):
            if student.is_taught_by_person and isinstance(collector, CorrectionCollector):
                rounds.beside_play(collector)
            else:
                rounds.in_turns()
    return rounds.shares
