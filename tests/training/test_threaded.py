"""Acting while the trainer updates."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import standin
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from support import config, flat_tensors, free_port, run_cli, saved_state
from threadpoolctl import threadpool_info, threadpool_limits

import demotools
from demotools import DemotoolsError
from demotools.config.loading import load_config
from demotools.envs.factory import EnvFactory
from demotools.rl.ppo import PPO
from demotools.rl.residual import ResidualTD3
from demotools.rl.sac import SAC
from demotools.rollout.workers import process
from demotools.training.overlap import thread_where_it_pays


def lags(monkeypatch, env="Goal1DHybrid-v0", options=None, **settings):
    """For each of PPO's buffers, how many of its steps are 0 and 1 policy versions old."""
    seen, update = [], PPO.update

    def watched(ppo):
        behind = (ppo.policy_version - ppo.rollout.columns.policy_version).tolist()
        assert set(behind) <= {0, 1}
        seen.append((behind.count(0), behind.count(1)))
        update(ppo)

    monkeypatch.setattr(PPO, "update", watched)
    run = demotools.train(config(max_steps=1600, **settings), env, "r", seed=0, **options or {})
    assert run["behaviors"]["Task"]["steps"] == 1600
    return seen


@pytest.mark.long
@pytest.mark.parametrize(("threaded", "later"), [(None, (512, 0)), (True, (32, 480))])
def test_most_of_each_buffer_is_played_during_the_update(monkeypatch, threaded, later):
    assert lags(monkeypatch, threaded=threaded) == [(512, 0), later, later]


@pytest.mark.parametrize(("threaded", "later"), [(None, (256, 256)), (False, (512, 0))])
def test_under_unity_half_is_by_default(monkeypatch, threaded, later):
    player, options = standin.build("Game.x86_64"), {"unity": {"base_port": free_port()}}
    assert lags(monkeypatch, player, options, threaded=threaded)[1:] == [later, later]


@pytest.mark.long
@pytest.mark.parametrize(
    ("agents", "settings"),
    [
        (16, {"summary_freq": 1000}),
        (16, {"checkpoint_interval": 1100}),
        (12, {"evaluation": {"interval": 1030, "episodes": 1}}),
        (20, {}),
    ],
)
def test_the_residual_trainers_rollouts_stay_even_after_a_short_one(monkeypatch, agents, settings):
    """Long and short ones in turn would leave the trainer and the worker waiting for each other."""
    sizes, learn = [], ResidualTD3.learn
    monkeypatch.setattr(ResidualTD3, "learn", lambda *a: (sizes.append(len(a[1])), learn(*a)))
    demotools.record("Goal1DHybrid-v0", "e.demo", "expert", 3, seed=0)
    cloning = {"demo_path": "e.demo", "pretrain_updates": 1}
    given = config(
        "residual", behavioral_cloning=cloning, max_steps=1900, threaded=True, **settings
    )
    demotools.train(given, lambda: gym.make("Goal1DHybrid-v0"), "r", agents=agents, seed=0)
    assert min(sizes[-6:-1]) >= 80


def test_the_environment_steps_while_the_update_is_under_way(monkeypatch):
    stepped, update, waits = threading.Event(), PPO.update, []

    class Watched(gym.Wrapper):
        def step(self, action):
            self.count = getattr(self, "count", 0) + 1
            if self.count > 512 // 16:
                stepped.set()
            return super().step(action)

    monkeypatch.setattr(PPO, "update", lambda ppo: (waits.append(stepped.wait(30)), update(ppo)))
    settings = config(max_steps=600, threaded=True)
    demotools.train(settings, lambda: Watched(gym.make("CartPole-v1")), "r")
    assert waits == [True]


@pytest.mark.long
@pytest.mark.parametrize(
    ("trainer", "env", "network"),
    [
        ("ppo", "Salvage-v0", {}),
        ("ppo", "Goal1DCamera-v0", {"memory": {}}),
        ("sac", "Salvage-v0", {}),
    ],
)
def test_a_seed_repeats_exactly(trainer, env, network):
    settings = config(trainer, max_steps=1100, threaded=True, network_settings=network)
    first, second = (
        flat_tensors(saved_state(demotools.train(settings, env, name, seed=3))) for name in "ab"
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.long
@pytest.mark.parametrize(
    ("env", "kwargs", "is_here"),
    [
        ("CartPole-v1", {"sutton_barto_reward": False}, False),
        ("CartPole-v1", {"sutton_barto_reward": np.False_}, True),
        (lambda: gym.make("CartPole-v1"), {}, True),
    ],
)
def test_only_a_named_environment_moves_to_a_subprocess(env, kwargs, is_here, monkeypatch):
    stepped, step = [], CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda *given: (stepped.append(1), step(*given))[1])
    settings = config(max_steps=600, threaded=True, evaluation={"episodes": 0})
    run = demotools.train(settings, env, "r", env_kwargs=kwargs)
    assert run["behaviors"]["Task"]["steps"] >= 600 and bool(stepped) == is_here


def test_sac_takes_the_steps_of_four_updates_at_once(monkeypatch):
    sizes, learn = [], SAC.learn
    monkeypatch.setattr(SAC, "learn", lambda *a: (sizes.append(len(a[1])), learn(*a)))
    demotools.train(config("sac", max_steps=320), "CartPole-v1", "r", agents=1)
    assert set(sizes) == {4 * 4}


def test_a_fault_in_the_thread_is_reported_and_the_run_is_saved():
    class Breaking(gym.Wrapper):
        def step(self, action):
            self.count = getattr(self, "count", 0) + 1
            seen, *rest = super().step(action)
            return seen * (float("nan") if self.count == 40 else 1), *rest

    with pytest.raises(DemotoolsError, match="NaN"):
        demotools.train(config(threaded=True), lambda: Breaking(gym.make("CartPole-v1")), "r")
    assert saved_state({"folder": "results/r"})["_extra_state"]["updates"] == 1


def test_numpy_has_one_thread_while_training(monkeypatch):
    def most_threads():
        pools = [each for each in threadpool_info() if each["user_api"] == "blas"]
        return max(each["num_threads"] for each in pools)

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    seen = []
    with threadpool_limits(2, "blas"):
        callbacks = [lambda _: seen.append(most_threads())]
        demotools.train(config(max_steps=600), "CartPole-v1", "r", callbacks=callbacks)
        assert (set(seen), most_threads()) == ({1}, 2)


@pytest.mark.parametrize(
    ("env", "settings", "threaded"),
    [
        ("CartPole-v1", {}, True),
        ("CartPole-v1", {"threaded": False}, False),
        ("CartPole-v1", {"max_steps": 1000}, None),
        ("CartPole-v1", {"self_play": {}}, None),
        (lambda: gym.make("CartPole-v1"), {}, None),
    ],
)
def test_a_long_run_of_a_named_environment_is_threaded_by_default(env, settings, threaded):
    resolved = load_config(config(**settings))
    thread_where_it_pays(resolved, EnvFactory.of(env))
    assert resolved.behaviors["Task"].threaded is threaded


@pytest.mark.long
def test_the_command_and_the_function_train_the_same_policy_from_a_seed():
    """The command starts its worker before it loads torch."""
    Path("c.yaml").write_text(str(settings := config(max_steps=20_000)))
    words = "train", "c.yaml", "--env", "CartPole-v1", "--run-id", "a", "--seed", 1
    assert run_cli(*words).exit_code == 0 and not process._ready
    runs = {"folder": "results/a"}, demotools.train(settings, "CartPole-v1", "b", seed=1)
    torch.testing.assert_close(*(flat_tensors(saved_state(run)) for run in runs), rtol=0, atol=0)
