"""Gymnasium's standard wrappers, and environments that bend its interface."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import config, run_cli
from toys import Echo, Toy

import demotools
from demotools import DemoRecorder, DemotoolsError


def lengths(env, action, steps):
    with DemoRecorder(env, "e.demo", force=True) as recorded:
        recorded.reset(seed=0)
        for _ in range(steps):
            recorded.step(action)
    return demotools.load("e.demo").lengths.tolist()


def test_the_step_after_an_ending_only_resets_under_autoreset():
    assert lengths(gym.wrappers.Autoreset(Echo()), [0.5], 24) == [10, 10, 2]


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_infos_as_a_list_give_the_same_episodes_and_masks(mode):
    def make():
        return gym.make_vec("Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3", 2, **options)

    options = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 4}
    results = [
        (lengths(envs, np.ones(2, int), 11), demotools.load("e.demo").action_masks.tolist())
        for envs in (make(), gym.wrappers.vector.DictInfoToList(make()))
    ]
    assert results[0] == results[1] and not np.all(results[0][1])


def pendulums(**options):
    return gym.make_vec("Pendulum-v1", 2, vectorization_mode="sync", **options)


@pytest.mark.parametrize(
    ("make", "action"),
    [
        (lambda: gym.wrappers.ClipAction(gym.make("Pendulum-v1")), [1]),
        (lambda: gym.wrappers.vector.ClipAction(pendulums()), [[1], [1]]),
        (lambda: pendulums(wrappers=[gym.wrappers.ClipAction]), [[1], [1]]),
    ],
)
def test_clip_action_keeps_the_bounds_that_it_clips_to(make, action):
    lengths(make(), np.float32(action), 2)
    assert set(demotools.load("e.demo").actions.continuous.ravel()) == {0.5}


def test_bounds_that_only_stand_for_infinity_are_refused():
    env = Echo()
    env.action_space = spaces.Box(np.finfo("f4").min, np.finfo("f4").max, (1,))
    with pytest.raises(DemotoolsError, match="Give it finite bounds"):
        demotools.record(env, "e.demo", "random", 1)


class Board(Toy):
    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3), task=spaces.Text(9))
    action_space = spaces.Discrete(3)

    def observe(self):
        return {"action_mask": np.int8([1, 0, 1]), "task": "win"}


def test_a_mask_in_the_observation_is_obeyed_and_text_is_left_out(caplog):
    demotools.record(Board, "played.demo", "random", 5, seed=0)
    played = demotools.load("played.demo")
    assert set(played.actions.discrete.ravel()) == {0, 2}
    assert [each.name for each in played.spec.observation_specs] == ["action_mask"]
    assert "task" in caplog.text
    lengths(Board(), 0, 1)
    assert demotools.load("e.demo").action_masks.tolist() == [[True, False, True]]


@pytest.mark.parametrize(
    ("make", "message"),
    [(pendulums, "makes a vector environment"), (lambda: None, "gave a NoneType")],
)
def test_a_function_that_makes_no_single_environment(make, message):
    with pytest.raises(DemotoolsError, match=message):
        demotools.record(make, "e.demo", "random", 1)


@pytest.mark.parametrize("value", [-1, 3])
def test_a_discrete_observation_outside_its_space_is_refused(value):
    class Miscounted(Toy):
        observation_space = spaces.MultiDiscrete([3, 3])

        def observe(self):
            return np.array([value, 0])

    with pytest.raises(DemotoolsError, match="does not fit its space"):
        demotools.record(Miscounted, "e.demo", "random", 1)


@pytest.mark.parametrize("model", ["results/r", "results/r/Task.onnx"])
def test_a_trained_policy_is_not_shown_nan(model):
    demotools.train(config(max_steps=16), Echo, "r")
    broken = gym.wrappers.TransformObservation(Echo(), lambda seen: seen * np.nan, None)
    with pytest.raises(DemotoolsError, match="NaN or infinite value in sensor 0"):
        demotools.evaluate(model, broken)


def test_other_action_bounds_than_the_recordings_are_reported(caplog):
    def wider():
        return gym.wrappers.RescaleAction(Echo(), np.float32([-5]), np.float32([5]))

    demotools.record(Echo, "e.demo", "random", 3, seed=0)
    codes = [
        [each["code"] for each in demotools.validate("e.demo", env=env)["findings"]]
        for env in (Echo, wider)
    ]
    assert ["action-bounds" in each for each in codes] == [False, True]
    signals = {"gail": {"demo_path": "e.demo"}}
    demotools.train(config(max_steps=16, reward_signals=signals), wider, "r")
    assert "[-1, 1], and the environment has [-5, 5]" in caplog.text


def test_a_section_that_the_defaults_stand_in_for_is_named(caplog):
    settings = {"default_settings": {"max_steps": 16}, "behaviors": {"Ecko": {}, "Other": {}}}
    demotools.train(settings, Echo, "r")
    assert "'Echo' has no section" in caplog.text and "Ecko" in caplog.text


def test_a_file_of_another_kind_is_named_with_the_command_that_takes_it():
    demotools.record(Echo, "e.demo", "random", 1, seed=0)
    demotools.train(config(max_steps=16), Echo, "r")
    for words, advice in [
        (["inspect", "results/r/Task.onnx"], "demotools eval"),
        (["inspect", "results/r/Task/checkpoint.pt"], "demotools eval"),
        (["inspect", "results/r/configuration.yaml"], "demotools train"),
        (["eval", "random", "--env", "e.demo"], "demotools inspect"),
        (["eval", "e.demo", "--env", "CartPole-v1"], "demotools inspect"),
        (["train", "e.demo"], "train --demos"),
    ]:
        message = run_cli(*words).stderr
        assert advice in message and "repair" not in message and "chmod" not in message
