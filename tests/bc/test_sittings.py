"""`dagger` on a trained policy, over several sittings."""

import shutil
import signal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import config, run_cli, run_python, saved_policy
from toys import Aim, Echo

import demotools
from bc.dagger_collector import StudentActor
from bc.student import Student
from demotools import ActedBy, DemotoolsError
from demotools.config.trainers import DEFAULT_CLONING_UPDATES
from demotools.envs.agent_env import DecisionSteps
from demotools.errors import Stopped
from demotools.policy.config import PolicyConfig
from demotools.policy.policy import Policy
from demotools.spec import ActionSpec, BehaviorSpec, ObservationSpec
from demotools.training.training import offline_updates

LABELS = Path("results/r/labels.demo")


def in_the_corner(observation, proposed):
    """Past 0.7 it wants the stick the other way, and the button up."""
    return ([-0.3], 0) if observation[0] > 0.7 else None


def aiming(observation):
    return 0.8 * observation, int(observation[0] > 0)


@pytest.fixture
def cloned():
    demotools.record(Aim, "a.demo", aiming, 30, seed=0)
    demotools.clone("a.demo", "c", seed=0, updates=99)


def correct(steps, teacher=in_the_corner, **options):
    options = {"take_over": True, "seed": 0, "updates": 10} | options
    return demotools.dagger(Aim, teacher, steps, "r", **options)


def actions_of(model, places):
    agent = demotools.load_policy(model, Aim())
    acts = [agent.reset() or agent.act(np.float32([each])) for each in places]
    return np.array([[stick[0], button] for stick, button in acts])


STARTS = {
    "clone": lambda: None,
    "chunks": lambda: demotools.clone("a.demo", "c", chunk=1, history=0, seed=0, force=True),
    "ppo": lambda: demotools.train(config(max_steps=12_000), Aim, "c", seed=0, force=True),
    "lstm": lambda: demotools.train(
        config(max_steps=12_000, network_settings={"memory": {"memory_size": 8}}),
        Aim,
        "c",
        seed=0,
        force=True,
    ),
    "residual": lambda: demotools.train(
        None, Aim, "c", demos="a.demo", max_steps=4000, seed=0, force=True
    ),
}


@pytest.mark.parametrize(
    ("start", "demo"),
    [
        ("clone", None),
        *(pytest.param(each, None, marks=pytest.mark.long) for each in list(STARTS)[1:]),
        *(pytest.param(each, "a.demo", marks=pytest.mark.long) for each in ("clone", "residual")),
    ],
)
def test_a_corner_is_corrected_and_the_rest_is_kept(cloned, start, demo):
    STARTS[start]()
    elsewhere, corner = np.r_[-0.9:-0.15:9j, 0.15:0.4:3j], [0.85, 0.9, 0.95]
    before = actions_of("results/c", elsewhere)
    assert (actions_of("results/c", corner) > [0.3, 0]).all()  # The control.
    updates = DEFAULT_CLONING_UPDATES if start in ("ppo", "lstm") else 600  # Those have 32 units.
    run = correct(20, initialize_from="c", demo=demo, updates=updates)
    for model in (run["folder"], run["behaviors"]["Aim"]["model"]):
        assert (actions_of(model, corner) < [0, 1]).all()
        np.testing.assert_allclose(actions_of(model, elsewhere), before, atol=0.15)


@pytest.mark.long
@pytest.mark.parametrize(("center", "demo"), [(0, "a.demo"), (0, None), (-0.9, "a.demo")])
def test_a_clone_is_corrected_in_states_far_beyond_its_recordings(center, demo):
    class Narrow(Aim):
        def observe(self):
            self.target = center + super().observe() / 100
            return self.target

    def teacher(observation, proposed):
        return (np.cos(3 * observation), 0) if abs(observation[0] - center) > 0.2 else None

    demotools.record(Narrow, "a.demo", lambda _: ([0.5], 1), 10, seed=0)
    demotools.clone("a.demo", "c", seed=0, updates=99, behavior="Aim", head="gaussian")
    correct(20, teacher, initialize_from="c", demo=demo, updates=600)
    taught = demotools.load(LABELS)
    places = taught.observations[0][taught.observation_rows[taught.acted_by != ActedBy.AGENT], 0]
    # A clone that clips these states can only play one action for each side of its recordings.
    errors = actions_of("results/r", places)[:, 0] - np.cos(3 * places)
    assert errors.std() < 0.4 * np.cos(3 * places).std()
    np.testing.assert_allclose(actions_of("results/r", [center]), [[0.5, 1]], atol=0.15)


def test_a_later_sitting_adds_to_the_labels_and_needs_no_other_flag(cloned):
    first = correct(10, initialize_from="c", demo="a.demo")
    earlier = demotools.load(LABELS)
    shutil.rmtree("results/c")
    second = correct(25, resume=True)
    labels = demotools.load(LABELS)
    assert (first["labels"], second["labels"]) == (10, 25)
    assert (labels.acted_by == ActedBy.CORRECTION).sum() == 25
    np.testing.assert_array_equal(labels.rewards[: earlier.steps], earlier.rewards)
    assert not np.array_equal(labels.rewards[earlier.steps :][:5], earlier.rewards[:5])
    assert "a.demo" in Path("results/r/configuration.yaml").read_text()
    assert demotools.validate(LABELS)["errors"] == 0
    assert correct(25, resume=True)["teacher_share"] == []  # It only learns.
    Path("a.demo").rename("b.demo")
    with pytest.raises(DemotoolsError, match=r"a\.demo, which is not there now.*--demo"):
        correct(30, resume=True)


@pytest.mark.long
@pytest.mark.parametrize("partial_record", [b"", b"\x50\x0a\x10"])
def test_corrections_survive_a_kill_in_mid_episode(cloned, partial_record):
    code = """
        import itertools, os, sys, demotools
        sys.path.append(sys.argv[1])
        from toys import Aim
        Aim.length, steps = 1000, itertools.count()
        def teacher(observation, proposed):
            return os._exit(9) if next(steps) == 12 else ([0.5], 1)
        demotools.dagger(Aim, teacher, 99, "r", initialize_from="c", take_over=True)
    """
    assert run_python(code, Path(__file__).parents[1]).returncode == 9
    assert demotools.load(LABELS).steps == 11
    LABELS.write_bytes(LABELS.read_bytes() + partial_record)
    assert correct(15, resume=True)["labels"] == 15
    assert demotools.load(LABELS).lengths[0] == 11
    assert saved_policy({"folder": "results/r"}).cloned_episodes


def test_no_sitting_destroys_labels(cloned, monkeypatch):
    correct(5, initialize_from="c")
    before = LABELS.read_bytes()
    with pytest.raises(DemotoolsError, match="--resume"):
        correct(9, initialize_from="c")
    monkeypatch.setattr("bc.rounds.DEFAULT_MAX_EPISODE_STEPS", 50)
    with pytest.raises(DemotoolsError, match="No step was labelled"):
        correct(9, lambda *_: None, initialize_from="c", force=True)
    assert LABELS.read_bytes() == before
    assert correct(9, initialize_from="c", force=True)["labels"] == 9
    assert Path("results/r/earlier_labels/1/labels.demo").read_bytes() == before
    assert demotools.inspect("results/r")["acted_by"]["correction"] == 9


@pytest.mark.long
def test_the_command_shows_the_teachers_share(cloned):
    Path("mine.py").write_text("def teach(seen, _):\n    return ([0], 0) if seen[0] > 0 else None")
    words = [
        "dagger",
        "--env",
        "toys:Aim",
        "--teacher",
        "mine:teach",
        "--take-over",
        "--steps",
        "9",
        "--run-id",
        "r",
    ]
    assert "no labels.demo to go on from" in run_cli(*words, "--resume").stderr
    result = run_cli(*words, "--initialize-from", "c")
    assert (
        "share of the steps, round by round: " in result.stdout and "9 corrected" in result.stdout
    )


def test_a_policy_of_another_agent_is_refused_before_anything_is_written(cloned):
    with pytest.raises(DemotoolsError, match="results"):
        demotools.dagger(Echo, "random", 5, "r", initialize_from="c")
    assert not Path("results/r").exists()


def test_after_a_take_over_the_student_plans_anew_and_keeps_its_history():
    spec = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))
    head = {"type": "chunks", "horizon": 4, "n_action_steps": 4}
    policy = Policy(spec, PolicyConfig(history=1, action_head=head))

    def second_action(first_seen, between):
        student = StudentActor(None)
        student.use(policy)
        for seen in (first_seen, 0.9):
            rows = [np.float32([[seen]])], np.zeros(1), np.ones((1, 0), bool)
            action = student.act(DecisionSteps(np.array([7]), *rows)).continuous.item()
            between(student)
        return action

    def taken_over(student):
        student.drop_plans(7)

    assert second_action(0.1, taken_over) != second_action(0.1, lambda _: None)
    assert second_action(0.1, taken_over) != second_action(0.5, taken_over)
    assert second_action(0.1, taken_over) == second_action(0.1, lambda each: each.use(policy))


@pytest.mark.long
def test_clone_and_train_use_corrections_and_not_the_agents_mistakes(cloned):
    demotools.clone(demotools.record(Aim, "x.demo", "random", 9) and "x.demo", "bad", updates=5)
    correct(
        300, lambda seen, _: aiming(seen) if seen[0] * 1e4 % 3 < 1 else None, initialize_from="bad"
    )
    places = np.array([-0.8, -0.4, 0.4, 0.8])
    clone = demotools.clone(LABELS, "d", seed=0, head="gaussian")
    np.testing.assert_allclose(actions_of(clone["folder"], places)[:, 0], 0.8 * places, atol=0.1)
    run = demotools.train(None, Aim, "t", demos=LABELS, initialize_from="d", max_steps=3000)
    assert demotools.evaluate(run["folder"], Aim, 20)["mean_return"] > 0.85


def test_a_stop_before_the_last_training_keeps_the_labels_for_a_resume(monkeypatch):
    def stopped(*_):
        signal.raise_signal(signal.SIGINT)
        next(offline_updates(1, "Looking at the recordings"))

    words = "dagger", "--env", "Goal1DHybrid-v0", "--teacher", "expert", "--steps", 60
    with monkeypatch.context() as patched:
        patched.setattr(Student, "learn", Mock(side_effect=Stopped))
        patched.setattr(Student, "plan", stopped)
        done = run_cli(*words, "--run-id", "r")
    assert done.exit_code == 0 and "With --resume" in done.stdout and str(LABELS) in done.stdout
    assert demotools.dagger("Goal1DHybrid-v0", "expert", 60, "r", resume=True, updates=5)["saved"]
