import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import run_python

import demotools
from demotools.envs.tasks.registration import TASKS


@pytest.mark.parametrize("task", TASKS)
def test_the_expert_wins_and_chance_does_not(task):
    check_env(gym.make(task).unwrapped)
    assert demotools.evaluate("expert", task, 200, seed=0)["mean_return"] == 1
    assert demotools.evaluate("random", task, 200, seed=0)["mean_return"] < 0.15


@pytest.mark.parametrize("imports", ["demotools, gymnasium", "gymnasium, demotools"])
def test_tasks_are_registered_in_either_import_order(imports):
    result = run_python(f"import {imports}; print(gymnasium.make('Salvage-v0').spec.id)")
    assert (result.stdout, result.stderr) == ("Salvage-v0\n", "")


def test_the_hybrid_goal_needs_both_kinds_of_action():
    def without_the_key(observation):
        return observation[1:2], [0]

    assert demotools.evaluate(without_the_key, "Goal1DHybrid-v0", 200, seed=0)["mean_return"] < 0.8


def test_the_game_masks_its_tool_and_renders():
    env = gym.make("Salvage-v0", render_mode="rgb_array")
    observation, info = env.reset(seed=0)
    first_frame, masks, ended = env.render(), set(), False
    while not ended:
        masks.add(tuple(info["action_mask"]))
        action = env.unwrapped.expert_action(observation)
        assert info["action_mask"][action[1][0]]
        observation, _, ended, _, info = env.step(action)
    assert masks == {(1, 0, 0), (1, 1, 0), (1, 0, 1)}
    assert (first_frame.shape, first_frame.dtype) == ((256, 256, 3), np.uint8)
    assert (env.render() != first_frame).any()
