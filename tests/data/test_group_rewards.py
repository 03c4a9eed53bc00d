"""A demonstration's return is what training would count: its own reward plus its group's."""

import pytest
from support import pair, write_pairs

import demotools


@pytest.fixture(autouse=True)
def two_episodes(in_scratch_folder):
    def episode(reward, group_reward):
        step = {"reward": reward, "group_reward": group_reward}
        return [pair([0], [0]), pair([1], [0.5], **step), pair([2], [1], done=True, **step)]

    write_pairs("team.demo", episode(1, 0) + episode(-0.5, 4), continuous=1)


def test_returns_count_group_rewards():
    demos = demotools.load("team.demo")
    assert demos.returns.tolist() == [2, 7]
    assert demos.rewards.tolist() == [1, 1, -0.5, -0.5]
    assert demotools.inspect("team.demo")["mean_return"] == 4.5


@pytest.mark.parametrize("condition", [{"best": 1}, {"min_return": 5}])
def test_selecting_by_return_counts_them(condition):
    demotools.select("team.demo", "kept.demo", **condition)
    assert demotools.load("kept.demo").group_rewards.tolist() == [4, 4]
