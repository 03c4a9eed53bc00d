"""No trained policy ships unless it beats the one that training started from."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import config, run_cli
from toys import Dock, record_docking

import demotools
from demotools.rl.demonstrations import DemoDataset
from demotools.rollout.likeness import Likeness
from demotools.training.callbacks.measures import Measure, Row
from demotools.training.callbacks.shipping import Candidate, Shipping


class StandIn(Measure):
    def margin(self, scores):
        return 2.0


def candidate(steps, skill, score, error=0.1, scored_at=None):
    """Its policy is its true skill, which `score` may flatter."""
    at = steps if scored_at is None else scored_at
    return Candidate(skill, steps, {"steps": at, "score": score, "standard_error": error})


def shipped(measure, start, best, last, can_play=True):
    rng = np.random.default_rng(0)

    def play(skills, offset):
        drawn = (rng.normal(skill, 0.5, 32 * can_play) for skill in skills)
        return [[Row(each, each) for each in scores] for scores in drawn]

    return Shipping(measure, play).choose(start, best, last)


@pytest.mark.parametrize("measure", [Measure(), StandIn()])
@pytest.mark.parametrize("best_steps", [50, 100])
def test_a_lucky_policy_that_is_worse_than_the_start_does_not_ship(measure, best_steps):
    start, best = candidate(0, 1.0, 0.9), candidate(best_steps, 0.7, 1.1)
    chosen = shipped(measure, start, best, best if best_steps == 100 else candidate(100, 0.6, 0.8))
    assert chosen.steps == 0 and chosen.score["score"] == pytest.approx(1, abs=0.15)


def test_a_stand_in_for_the_reward_asks_for_a_clear_lead():
    start, near, far = candidate(0, 1, 1), candidate(100, 1.05, 1.1), candidate(100, 1.5, 1.1)
    for can_play in (True, False):
        assert shipped(StandIn(), start, near, near, can_play).steps == 0
    assert shipped(Measure(), start, near, near, can_play=False).steps == 100
    assert shipped(StandIn(), start, far, far).steps == 100


@pytest.mark.parametrize(("score", "steps"), [(0, 0), (2, 100)])
def test_an_obvious_gap_needs_no_playoff(score, steps):
    start, last = candidate(0, 1, 1), candidate(100, score, score)
    shipping = Shipping(StandIn(), lambda *_: pytest.fail("They played."))
    assert shipping.choose(start, last if steps else start, last).steps == steps


def test_an_unlucky_last_policy_still_ships_if_it_is_better():
    start = candidate(0, 1, 1.2)
    assert shipped(StandIn(), start, start, candidate(100, 1.5, 1.1)).steps == 100


def test_after_a_stop_a_policy_that_was_never_scored_does_not_ship():
    start, best = candidate(0, 1, 1), candidate(50, 2, 2)
    last = candidate(70, 0, 2, scored_at=50)
    assert shipped(StandIn(), start, best, last, can_play=False).steps == 50
    last = candidate(20, 0, 1, scored_at=0)
    assert shipped(StandIn(), start, start, last, can_play=False).steps == 0


def test_likeness_is_full_along_the_takes_and_fades_away_from_them():
    demos = demotools.load(record_docking("e.demo", bad=0))
    judge = Likeness(DemoDataset(demos, "e.demo", torch.device("cpu")))
    recorded = torch.tensor(demos[0].observations[0])
    worths = [
        judge.arrivals([recorded + shift], torch.zeros(len(recorded), dtype=bool))[1].mean()
        for shift in (0, 0.5, 5)
    ]
    assert worths[0] > 0.95 and worths[0] > worths[1] > worths[2] and worths[2] < 0.1


@pytest.mark.long
@pytest.mark.parametrize("episodes", [8, 0])
def test_gail_without_any_reward_ships_the_clone_if_training_strays(episodes):
    demotools.clone(record_docking("e.demo", bad=0), "c", updates=200, head="gaussian", seed=0)
    ruinous = {"gail": {"demo_path": "e.demo", "strength": -1, "learning_rate": 0.01}}
    quick = {"learning_rate": 0.01, "buffer_size": 256, "critic_warmup_updates": 0}
    settings = config(reward_signals=ruinous, hyperparameters=quick, max_steps=4096)
    settings["behaviors"]["Task"]["evaluation"] = {"episodes": episodes, "interval": 2048}
    Path("c.yaml").write_text(str(settings))
    flags = ["--env", "toys:Dock", "--run-id", "r", "--initialize-from", "c", "--agents", 4]
    result = run_cli("train", "c.yaml", *flags, "--seed", 0)
    assert "did not clearly improve" in result.stdout and "likeness" in result.stdout
    assert "0.000" not in result.stdout + result.stderr
    clone, model, last = (
        demotools.evaluate(each, Dock, 5, seed=1)["mean_length"]
        for each in ("results/c", "results/r", "results/r/Task/policy.pt")
    )
    assert clone == model != last
