"""Recorded rewards that the game no longer gives must not be replayed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import config
from toys import Aim, PaidDock, middling_aim, record_docking

import demotools
from demotools.rl import reward_check
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.reward_check import RewardCheck

CPU = torch.device("cpu")
CHANGES = {
    "the same": lambda rewards: rewards,
    "scaled": lambda rewards: 10 * rewards,
    "negated": lambda rewards: -rewards,
    "a cost for each step": lambda rewards: rewards - 0.5,
}


def finds_stale(recorded, played):
    check, dataset = (DemoDataset(each, "e.demo", CPU) for each in (recorded, played))
    return RewardCheck(check).finds_stale(dataset.transitions(dataset.steps, with_next=False))


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_reward_is_found_whether_it_is_dense_or_comes_at_the_end(change):
    demotools.record(Aim, "aim.demo", middling_aim, 400, seed=0)
    for path in ("aim.demo", record_docking("dock.demo", 90, 0, PaidDock)):
        demos = demotools.load(path)
        recorded, played = demos[::2], demos[1::2]
        recorded = replace(recorded, rewards=CHANGES[change](recorded.rewards))
        assert finds_stale(recorded, played) == (change != "the same")


@pytest.mark.parametrize("resting", [1e-5, 0.02, -0.004])
def test_an_agent_that_rests_where_little_is_paid_says_nothing_of_the_scale(resting):
    demos = demotools.load(record_docking("e.demo", 90, 0, PaidDock))
    is_near = demos.observations[0][demos.observation_rows, 0] > 0.6
    noise = np.random.default_rng(0).uniform(0.5, 1.5, demos.steps).astype(np.float32)
    recorded = replace(demos, rewards=np.where(is_near, 0.002 * noise, noise))
    played = DemoDataset(replace(demos, rewards=resting * noise), "p", CPU)
    steps = np.resize(np.flatnonzero(is_near), reward_check._MAX_PLAYED)
    check = RewardCheck(DemoDataset(recorded, "e.demo", CPU))
    assert not check.finds_stale(played.transitions(steps, with_next=False))


def test_a_bonus_that_the_agent_earns_a_little_more_often_is_no_change():
    demos = demotools.load(record_docking("e.demo", 90, 0, PaidDock))
    places = demos.observations[0][demos.observation_rows, 0]
    recorded, played = (
        replace(demos, rewards=np.where(places > np.quantile(places, share), 2, -0.2).astype("f4"))
        for share in (0.55, 0.45)
    )
    assert not finds_stale(recorded, played)


def test_an_agent_that_only_fails_says_nothing_of_the_reward_for_success():
    recorded = demotools.load(record_docking("good.demo", 12, 0, PaidDock))
    assert not finds_stale(recorded, demotools.load(record_docking("bad.demo", 0, 90, PaidDock)))


@pytest.mark.parametrize("scale", [1, 10])
def test_a_change_where_the_agent_comes_only_late_is_still_found(scale):
    demos = demotools.load(record_docking("e.demo", 90, 0, PaidDock))
    is_near = demos.observations[0][demos.observation_rows, 0] > 0.5
    recorded, played = (
        DemoDataset(replace(demos, rewards=np.where(is_near, paid, 1).astype("f4")), "e", CPU)
        for paid in (1, scale)
    )
    check = RewardCheck(recorded)

    def finds_in(is_visited, rounds):
        steps = played.transitions(np.resize(np.flatnonzero(is_visited), 1000), with_next=False)
        return any(check.finds_stale(steps) for _ in range(rounds))

    assert not finds_in(~is_near, 100)
    assert finds_in(is_near & ~demos.steps_ending(demotools.Ending.TERMINATED), 80) == (scale != 1)


@pytest.mark.long
@pytest.mark.parametrize("trainer", ["residual", "sac"])
@pytest.mark.parametrize("scale", [1, -1])
def test_training_stops_replaying_stale_recordings(trainer, scale, caplog, monkeypatch):
    monkeypatch.setattr(reward_check, "_MAX_PLAYED", 500)
    rng = np.random.default_rng(0)
    demotools.record(Aim, "a.demo", lambda _: (rng.uniform(-1, 1, 1), [0]), 100, seed=0)
    demotools.edit("a.demo", "e.demo", scale_rewards=scale)
    demotools.clone("e.demo", "c", updates=10, seed=0)
    quick = {"buffer_init_steps": 400, "batch_size": 32}
    replayed = {"demo_path": "e.demo"}
    settings = config(trainer, hyperparameters=quick, demo_replay=replayed, max_steps=700)
    demotools.train(settings, Aim, "r", initialize_from="c", seed=0)
    assert caplog.text.count("without replaying") == (scale < 0)
