"""Training ends better than the demonstrator, whatever the clone's head."""

from functools import partial

import pytest
from support import config
from toys import Aim, middling_aim

import demotools

pytestmark = pytest.mark.long


def score(run):
    return demotools.evaluate(run["folder"], Aim, 100, seed=99, agents=50)["mean_return"]


@pytest.mark.parametrize("scale", [0.01, 1000])
def test_the_recipe_surpasses_the_demonstrator_at_any_scale_of_reward(scale):
    task = partial(Aim, scale)
    shown = demotools.record(task, "e.demo", middling_aim, 50, seed=0)["mean_return"] / scale
    run = demotools.train(env=task, run_id="r", demos="e.demo", max_steps=30_000, seed=1)
    (report,) = run["behaviors"].values()
    assert report["evaluations"][0]["mean_return"] / scale == pytest.approx(shown, abs=0.1)
    assert shown < 0.6 and score(run) > 0.8


def test_with_gail_the_recipe_stays_with_the_demonstrator():
    demotools.record(Aim, "e.demo", middling_aim, 50, seed=0)
    run = demotools.train(
        env=Aim, run_id="r", demos="e.demo", reward="gail", max_steps=10_000, seed=1
    )
    assert 0.45 < score(run) < 0.65


def test_with_gail_the_recipe_moves_a_wrong_clone_towards_the_demonstrator():
    demotools.record(Aim, "e.demo", middling_aim, 50, seed=0)
    demotools.record(Aim, "z.demo", lambda seen: (-0.2 * seen, middling_aim(seen)[1]), 50, seed=0)
    wrong = demotools.clone("z.demo", "z", updates=200, seed=0)
    options = {"demos": "e.demo", "reward": "gail", "max_steps": 80_000, "initialize_from": "z"}
    run = demotools.train(env=Aim, run_id="r", seed=1, **options)
    assert score(wrong) < 0.3 and 0.4 < score(run) < 0.65


@pytest.mark.parametrize(("trainer", "steps"), [("ppo", 30_000), ("sac", 8000)])
@pytest.mark.parametrize(("strength", "low", "high"), [(1, 0.7, 1), (-1, -2, 0.45)])
def test_ppo_and_sac_fine_tune_a_chunked_clone(trainer, steps, strength, low, high):
    demotools.record(Aim, "e.demo", middling_aim, 50, seed=0)
    demotools.clone("e.demo", "c", chunk=1, history=1, updates=300, seed=0)
    signals = {"extrinsic": {"strength": strength, "gamma": 0.5}}
    brief = {"anchor_updates": 500} if trainer == "sac" else {}
    settings = config(trainer, max_steps=steps, reward_signals=signals, hyperparameters=brief)
    run = demotools.train(settings, Aim, "r", initialize_from="c", seed=1)
    assert low < score({"folder": "results/r/Task/policy.pt"}) < high
    assert score(run) > 0.5  # Where training did harm, the clone ships.
