"""How other tools' .npz files mark their episodes."""

import re

import numpy as np
import pytest
from recordings import steps_of

import demotools
from demotools import DemotoolsError


def convert(**arrays):
    np.savez("in.npz", **{"obs": [1, 2, 3], "actions": [0.5, 0.25, -1]} | arrays)
    return demotools.convert("in.npz", "out.demo")


def test_episode_ends_are_the_rows_after_each_episode():
    convert(episode_ends=[2, 3], rewards=[1, 2, 3], terminals=[0, 0, 1])
    assert steps_of("out.demo") == [
        ([1, 2, 2], [0.5, 0.25], [1, 2], "unfinished"),
        ([3, 3], [-1], [3], "terminated"),
    ]


@pytest.mark.parametrize("ends", [[], [1, 2], [2, 4], [0, 3], [2, 1, 3], [2, 2, 3], [1.5, 3]])
def test_wrong_episode_ends_are_refused(ends):
    with pytest.raises(DemotoolsError, match=r"in\.npz.*episode_ends must"):
        convert(episode_ends=ends)


def test_episode_ends_must_agree_with_lengths():
    with pytest.raises(DemotoolsError, match="disagree"):
        convert(episode_ends=[2, 3], episode_lengths=[1, 2])


def test_imitations_indices_split_the_steps():
    convert(obs=[1, 2, 3, 8, 9], rews=[1, 2, 3], indices=[2], terminal=[False, True])
    assert steps_of("out.demo") == [
        ([1, 2, 3], [0.5, 0.25], [1, 2], "truncated"),
        ([8, 9], [-1], [3], "terminated"),
    ]


def test_ignored_arrays_are_named_in_one_warning(caplog):
    convert(infos=np.array([{}] * 3), qpos=[0, 0, 0], indices=[0, 1, 2], states=[4, 5, 6])
    (warning,) = (each for each in caplog.messages if "not read" in each)
    assert re.search(r"not read: indices, infos \(pickled.*\), qpos, states\. --role", warning)
    caplog.clear()
    demotools.convert("out.demo", "ours.npz")
    demotools.convert("ours.npz", "back.demo")
    assert not caplog.messages


def test_reported_returns_include_group_rewards():
    assert convert(rewards=[1, 0, 0], group_rewards=[0, 0, 2])["mean_return"] == 3


@pytest.mark.parametrize("rows", [20, 21])
def test_arrays_with_an_axis_of_episodes(rows):
    seen, actions = np.arange(5.0 * rows * 3).reshape(5, rows, 3), np.zeros((5, 20, 2))
    np.savez("e.npz", obs=seen, acts=actions, rews=np.arange(100).reshape(5, 20))
    demotools.convert("e.npz", "e.demo")
    demos = demotools.load("e.demo")
    assert (demos.lengths.tolist(), demos.spec.action_spec.continuous_size) == ([20] * 5, 2)
    assert demos.episodes[3].observations[0][:rows].tolist() == seen[3].tolist()
    assert demos.rewards.tolist() == list(range(100))


def test_axes_that_could_be_episodes_or_steps_are_refused():
    np.savez("e.npz", obs=np.zeros((5, 20, 3)), acts=np.zeros((5, 20), int))
    with pytest.raises(demotools.DemotoolsError, match="could be episodes and steps"):
        demotools.convert("e.npz", "e.demo")


@pytest.mark.parametrize(("scale", "shape"), [(1, (1, 24, 24)), (9, (576,))])
def test_a_depth_map_is_a_camera_as_in_the_recorder(scale, shape):
    depths = scale * np.random.default_rng(0).random((4, 24, 24, 1))
    np.savez("e.npz", obs=depths, acts=np.zeros((3, 2)))
    demotools.convert("e.npz", "e.demo")
    (stored,) = demotools.load("e.demo").observations
    assert stored.shape[1:] == shape and np.allclose(stored.ravel(), depths.ravel())
