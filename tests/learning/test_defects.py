"""Ways in which imitation and RL go silently wrong. docs/learning.md explains each."""

import shutil

import numpy as np
import pytest
import torch
from support import config, pair, saved_policy, saved_state, scalars, trainer_for, write_pairs
from toys import Echo, Fork, PickTheLight, Quit, Toy, TwoSensors

import demotools
from bc.batches import BatchMaker
from bc.loss import cloning_loss
from bc.validation import held_out_steps
from demotools.rl.batch import PolicyInputs
from demotools.training.demo_cache import DemoCache

TRAINERS = pytest.mark.parametrize("trainer", ["ppo", "sac"])
CPU = torch.device("cpu")
SMALL_GAIL = {
    "demo_path": "e.demo",
    "learning_rate": 3e-3,
    "network_settings": {"hidden_units": 32},
}


def played(settings, env, **options):
    shutil.rmtree("results", ignore_errors=True)  # `force` would keep a trained policy in place.
    run = demotools.train(settings, env, "run", seed=0)
    return demotools.evaluate(run["folder"], env, 20, seed=1, agents=20, **options)


def cloning_updates(run):
    return saved_state(run)["cloning.optimizer._extra_state"]["policy.head.output.bias"]["step"]


def validation(run):
    (report,) = run["behaviors"].values()
    return report["validation"]


@pytest.mark.long
@pytest.mark.parametrize(("trainer", "pretrain_updates"), [("ppo", 300), ("ppo", 0), ("sac", 300)])
def test_a_demonstrated_constant_is_played_at_its_own_scale(trainer, pretrain_updates):
    demotools.record(Echo, "e.demo", lambda _: [0.9], 100, seed=0)
    cloning = {"demo_path": "e.demo", "pretrain_updates": pretrain_updates}
    settings = config(
        trainer, behavioral_cloning=cloning, max_steps=8000 if trainer == "ppo" else 3000
    )
    run = demotools.train(settings, Toy, "run", seed=0)  # Toy pays the same for every action.
    assert demotools.evaluate(run["folder"], Echo, 5)["mean_return"] == pytest.approx(0.9, abs=0.05)


@pytest.mark.long
def test_gail_compares_actions_in_environment_scale():
    demotools.record(Echo, "e.demo", lambda _: [0.6], 20, seed=0)
    settings = config(reward_signals={"gail": SMALL_GAIL | {"use_actions": True}}, max_steps=20_000)
    assert played(settings, Echo)["mean_return"] == pytest.approx(0.6, abs=0.1)  # Not 0.2.


def test_labels_are_not_one_step_late():
    lights = np.random.default_rng(0).integers(4, size=(40, 11))
    records = [
        pair(np.eye(4)[light].tolist(), discrete=[episode[t - 1] if t else 0], done=t == 10)
        for episode in lights
        for t, light in enumerate(episode)
    ]
    write_pairs("unity.demo", records, branches=[4])
    run = demotools.clone("unity.demo", "run", seed=0, updates=200)
    assert validation(run)["accuracy"][0] > 0.99
    assert demotools.evaluate(run["folder"], PickTheLight, 20)["mean_return"] > 0.99

    # The control: the same records, marked as the other layout.
    records[-1].ClearField("action_info")
    late = write_pairs("late.demo", records, branches=[4])
    run = demotools.clone(late, "late", seed=0, updates=200, head="gaussian")
    assert validation(run)["accuracy"][0] < 0.6
    assert demotools.evaluate(run["folder"], PickTheLight, 20)["mean_return"] < 0.6


def test_cloning_respects_masks():
    """Choice 0 is taken whenever it is allowed, which is seldom. The observation says nothing."""
    allowed = np.random.default_rng(0).random(401) < 0.2
    records = [
        pair([0], discrete=[int(not allowed[t - 1])], action_mask=[not allowed[t], False])
        for t in range(401)
    ]
    run = demotools.clone(write_pairs("e.demo", records, branches=[2]), "run", seed=0, updates=200)
    assert validation(run)["accuracy"] == [1]
    assert validation(run)["loss"] < 0.05


def test_cloning_sees_real_steps_only_and_skips_what_it_cannot_use(caplog):
    nan = float("nan")
    records = [
        pair([0], [0], [0]),
        pair([1], [28], [-1], action_mask=[True, False]),
        pair([2], [0.5], [0], done=True),
        pair([nan], [0], [0]),
        pair([3], [0.5], [1], done=True),
    ]
    write_pairs("e.demo", records, 1, [2])
    demos = DemoCache(CPU).get("e.demo")
    batch = demos.batch(demos.steps)
    assert (batch.observations[0].ravel().tolist(), batch.continuous.ravel().tolist()) == (
        [0, 1],
        [1, 0.5],
    )
    for remark in [
        "1 of 3 steps have NaN",
        "1 of 3 steps have continuous",
        "2 of 3 steps have a discrete",
    ]:
        assert remark in caplog.text
    run = demotools.clone("e.demo", "run", updates=50, seed=0)
    policy = saved_policy(run)
    assert cloning_loss(policy, BatchMaker(policy, demos).batch(demos.steps)) < 0.01


def test_validation_holds_out_whole_episodes_and_reports_the_baseline():
    demotools.record(
        TwoSensors,
        "e.demo",
        lambda o: {"push": o["signal"], "side": int(o["signal"][0] > 0)},
        50,
        seed=0,
    )
    demos = DemoCache(CPU).get("e.demo")
    held_out = held_out_steps(demos, set(), 0.1, np.random.default_rng(0))
    assert (len(held_out), len(set(held_out // 10))) == (50, 5)
    score = validation(demotools.clone("e.demo", "run", seed=0, updates=300))
    assert score["continuous_error"][0] < 0.05 < 0.45 < score["baseline_continuous_error"][0]
    assert score["baseline_accuracy"][0] < 0.7 < 0.95 < score["accuracy"][0]


def test_cloning_leaves_the_spread_to_rl():
    demotools.record(Echo, "e.demo", lambda _: [0.5], 20, seed=0)
    cloning = {"demo_path": "e.demo", "pretrain_updates": 200}
    off = {"extrinsic": {"strength": 0}}
    run = demotools.train(
        config(behavioral_cloning=cloning, reward_signals=off, max_steps=3000), Echo, "run"
    )
    assert cloning_updates(run) > 0
    assert saved_state(run)["policy.head.log_std"].tolist() == [0]


@TRAINERS
def test_pretraining_comes_before_the_first_step_and_can_be_turned_off(trainer):
    demotools.record(PickTheLight, "e.demo", lambda light: light, 20, seed=0)
    for options, low, high in [
        ({"pretrain_updates": 200}, 0.99, 1.01),
        ({"pretrain_updates": 0}, 0, 0.8),
    ]:
        settings = config(
            trainer, behavioral_cloning={"demo_path": "e.demo"} | options, max_steps=16
        )
        assert low <= played(settings, PickTheLight)["mean_return"] <= high


def test_cloning_anneals_to_nothing_and_honors_samples_per_update():
    demotools.record(Echo, "e.demo", lambda _: [0.5], 100, seed=0)
    cloning = {"demo_path": "e.demo", "pretrain_updates": 0, "batch_size": 100, "num_epoch": 2}
    for options, batches in [
        ({}, 4 * 2 * 10),
        ({"steps": 1024}, 2 * 2 * 10),
        ({"samples_per_update": 300}, 4 * 2 * 3),
    ]:
        run = demotools.train(
            config(behavioral_cloning=cloning | options, max_steps=2048), Echo, "run", force=True
        )
        assert cloning_updates(run) == batches


@TRAINERS
def test_a_trained_policy_is_left_alone_until_the_critic_has_learned(trainer):
    first = demotools.train(config(trainer, max_steps=16), Echo, "a", seed=0)
    later = demotools.train(config(trainer, max_steps=1024), Echo, "b", seed=0, initialize_from="a")
    control = demotools.train(config(trainer, max_steps=1024), Echo, "c", seed=0)
    start, kept, moved = (
        saved_state(run)["policy.head.output.weight"] for run in (first, later, control)
    )
    assert start.equal(kept)
    assert not start.equal(moved)
    assert "Losses/Value Loss" in scalars(later)


@pytest.mark.long
@TRAINERS
@pytest.mark.parametrize(("quits_at", "low", "high"), [(1, 1, 1.5), (None, 29, 30)])
def test_gail_ends_episodes_when_the_demonstrator_does(trainer, quits_at, low, high):
    """Without actions the discriminator is blind here, so only the absorbing state can teach."""
    demotools.record(Quit, "e.demo", lambda _: int(quits_at == 1), 30, seed=0)
    settings = config(
        trainer, reward_signals={"gail": SMALL_GAIL}, max_steps=5000 if trainer == "ppo" else 2000
    )
    assert low <= played(settings, Quit)["mean_length"] <= high


def value_at(trainer, observation):
    sensors = [torch.tensor([[observation]])]
    if hasattr(trainer, "target_critic"):
        return trainer.critic(sensors[0], torch.zeros(1, 1), torch.zeros(1, 0)).mean().item()
    return trainer.estimator.values(PolicyInputs(sensors, None, None)).item()


def learned_critic(trainer, env):
    hyperparameters = {"tau": 0.1} if trainer == "sac" else {"learning_rate_schedule": "constant"}
    signals = {"extrinsic": {"gamma": 0.8}}
    steps = 16_000 if trainer == "ppo" else 3000
    settings = config(
        trainer, hyperparameters=hyperparameters, reward_signals=signals, max_steps=steps
    )
    return trainer_for(settings, env, demotools.train(settings, env, "run", seed=0))


@pytest.mark.long
@TRAINERS
@pytest.mark.parametrize(("time_limit", "value"), [(True, 1 / (1 - 0.8)), (False, 1)])
def test_a_time_limit_is_no_ending(trainer, time_limit, value):
    env = type("OneStep", (Toy,), {"length": 1, "ends_by_time_limit": time_limit})
    assert value_at(learned_critic(trainer, env), 0.0) == pytest.approx(value, rel=0.06)


@pytest.mark.long
@TRAINERS
def test_a_time_limit_bootstraps_from_the_final_observation(trainer):
    assert value_at(learned_critic(trainer, Fork), -1.0) == pytest.approx(1 + 0.8 * 3, abs=0.25)
