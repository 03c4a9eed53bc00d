import pytest
from support import config, run_cli

import demotools

pytestmark = pytest.mark.long

TASK = "Obstacle-v0"


def score(model, task=TASK):
    return demotools.evaluate(model, task, 100, seed=99, agents=20)["mean_return"]


def test_a_mixture_passes_the_obstacle_that_one_gaussian_hits():
    demotools.record(TASK, "e.demo", "expert", 40, seed=0)
    options = ["--updates", 1500, "--seed", 0]
    assert run_cli("clone", "e.demo", "--run-id", "m", "--mixture", 4, *options).exit_code == 0
    assert score("results/m") >= 0.9
    assert score("results/m/Obstacle.onnx") == score("results/m")
    assert (
        score(demotools.clone("e.demo", "one", updates=1500, head="gaussian", seed=0)["folder"])
        < 0.7
    )
    tuned = demotools.train(config(max_steps=5000), TASK, "ppo", initialize_from="m", seed=0)
    assert score(tuned["folder"]) >= 0.9
    tuned = demotools.train(config("sac", max_steps=1000), TASK, "sac", initialize_from="m", seed=0)
    assert score(tuned["folder"]) >= 0.9


@pytest.mark.parametrize("task", ["Goal1DHybrid-v0", "Goal1DDiscrete-v0"])
def test_a_mixture_does_no_harm_beside_discrete_actions(task, caplog):
    demotools.record(task, "e.demo", "expert", 30, seed=0)
    assert (
        score(demotools.clone("e.demo", "m", updates=200, mixture=3, seed=0)["folder"], task) == 1
    )
    assert ("`mixture` has no effect" in caplog.text) == ("Discrete" in task)
