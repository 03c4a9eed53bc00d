from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import run_cli

import demotools
from demotools.envs.tasks.salvage import Salvage

pytestmark = pytest.mark.long

GAME = "Salvage-v0"


def score(run):
    return demotools.evaluate(run["folder"], GAME, 100, seed=99, agents=20)["mean_return"]


def test_dagger_reaches_the_expert_and_stores_its_labels():
    played = []

    def noted(action):
        played.append(action[0])
        return action

    env = gym.wrappers.TransformAction(gym.make(GAME), noted, None)
    run = demotools.dagger(env, "expert", 3000, "r", seed=0)
    assert score(run) >= 0.9
    labels = demotools.load("results/r")
    seen = labels.observations[0][labels.observation_rows]
    taught = [Salvage().expert_action(observation) for observation in seen]
    assert labels.steps == run["labels"] == 3000
    np.testing.assert_allclose(labels.actions.continuous, [each[0] for each in taught], atol=1e-6)

    is_the_label = (np.abs(np.array(played) - labels.actions.continuous) < 1e-6).all(axis=1)
    assert is_the_label[:300].all()  # There is no student in the first round.
    assert is_the_label[300:].mean() < 0.2


def test_control_with_a_random_teacher():
    assert score(demotools.dagger(GAME, "random", 600, "r", seed=0, updates=100)) < 0.1


def test_the_command_starts_from_demos_and_guards_its_labels():
    task = "Goal1DHybrid-v0"
    demotools.record(task, "e.demo", "expert", 30, seed=0)
    assert (
        demotools.dagger(task, "expert", 40, "r", demo="e.demo", updates=150, seed=0)["labels"]
        == 40
    )
    assert demotools.evaluate("results/r/Goal1DHybrid.onnx", task, 20)["mean_return"] == 1
    before = Path("results/r/labels.demo").read_bytes()
    command = ["dagger", "--teacher", "expert", "--steps", 5, "--run-id", "r"]
    for words, message in [
        (["--env", task], "--force"),
        (["--env", task, "--force", "--demo", "results/r"], "also an input"),
        (["--env", GAME, "--force", "--demo", "e.demo"], "does not fit"),
    ]:
        assert message in run_cli(*command, *words).stderr
    assert Path("results/r/labels.demo").read_bytes() == before
