"""One short learning test for each algorithm. Its control differs only in what it is taught."""

import pytest
from support import config
from toys import PickTheLight

import demotools

TASK = "Goal1DHybrid-v0"


def score(run, env=TASK):
    return demotools.evaluate(run["folder"], env, 100, seed=99, agents=50)["mean_return"]


def contrarian(observation):
    _, goal, lamp = observation
    return [-0.9 * goal], [int(lamp > 0)]


@pytest.mark.parametrize(("trainer", "steps"), [("ppo", 10_000), ("sac", 2500)])
@pytest.mark.parametrize(("strength", "low", "high"), [(1, 0.9, 1), (-1, -1, 0)])
def test_rl_follows_the_reward(trainer, steps, strength, low, high):
    signals = {"extrinsic": {"strength": strength, "gamma": 0.9}}
    run = demotools.train(
        config(trainer, max_steps=steps, reward_signals=signals), TASK, "r", seed=1
    )
    assert low <= score(run) <= high


@pytest.mark.parametrize(("demonstrator", "low", "high"), [("expert", 0.9, 1), (contrarian, -1, 0)])
def test_bc_follows_the_demonstrator(demonstrator, low, high):
    demotools.record(TASK, "e.demo", demonstrator, 20, seed=0)
    assert low <= score(demotools.clone("e.demo", "r", updates=200, seed=1)) <= high


@pytest.mark.parametrize(("offset", "low", "high"), [(0, 0.9, 1.01), (1, 0, 0.1)])
def test_gail_follows_the_demonstrator(offset, low, high):
    demotools.record(PickTheLight, "e.demo", lambda light: (light + offset) % 4, 20, seed=0)
    gail = {"demo_path": "e.demo", "use_actions": True, "learning_rate": 3e-3, "gamma": 0.5}
    signals = {"gail": gail | {"network_settings": {"hidden_units": 32}}}
    run = demotools.train(config(reward_signals=signals, max_steps=6000), PickTheLight, "r", seed=1)
    assert low <= score(run, PickTheLight) <= high


@pytest.mark.parametrize(("teacher", "low", "high"), [("expert", 0.9, 1), (contrarian, -1, 0)])
def test_dagger_follows_the_teacher(teacher, low, high):
    assert low <= score(demotools.dagger(TASK, teacher, 200, "r", updates=60, seed=1)) <= high
