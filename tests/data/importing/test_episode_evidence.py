"""One resolver finds the episodes, whichever format holds the evidence."""

import gymnasium as gym
import numpy as np
import pytest
from foreign import (
    STORES,
    STORES_AND_TABLE,
    assert_observations,
    flags,
    hdf5,
    imported,
    next_rows,
    npz,
    shape_of,
    walks,
)

from demotools import Demonstrations, DemotoolsError

any_store = pytest.mark.parametrize("store", STORES)
any_format = pytest.mark.parametrize("store", STORES_AND_TABLE)


@any_format
def test_next_observations_show_a_time_limit_that_the_flags_omit(store, caplog):
    arrays, seen = walks(6, 5, 4)
    demos = imported(store(arrays | {"next_obs": next_rows(seen), "dones": flags(15, 10)}))
    assert shape_of(demos) == [(6, "truncated"), (5, "terminated"), (4, "unfinished")]
    assert_observations(demos, seen)
    assert "resets that no flag marks" in caplog.text


def test_from_arrays_weighs_next_observations_too():
    arrays, seen = walks(6, 5)
    demos = Demonstrations.from_arrays(
        arrays["obs"], arrays["actions"], next_observations=next_rows(seen)
    )
    assert_observations(demos, seen)


@any_format
@pytest.mark.parametrize("name", ["timestamp", "timestep", "frame_index"])
def test_a_clock_that_starts_again_ends_an_episode(store, name):
    arrays, _ = walks(6, 5)
    demos = imported(store(arrays | {name: np.r_[0:6, 0:5]}))
    assert demos.lengths.tolist() == [6, 5]
    assert demos.spec.observation_shapes == [(2,)]


@any_format
def test_a_gap_in_time_is_a_cut_and_no_ending(store):
    arrays, _ = walks(10)
    times = np.r_[0:4, 300:306] / 30
    demos = imported(store(arrays | {"timestamp": times, "terminated": flags(10, 9)}))
    assert shape_of(demos) == [(4, "unfinished"), (6, "terminated")]


@any_store
@pytest.mark.parametrize(
    "evidence",
    [
        {"episode_starts": flags(9, 0, 4)},
        {"episode_starts": [0, 4]},
        {"episode_starts": [0, 4], "episode_lengths": [4, 5], "episode_ends": [4, 9]},
        {"episode_index": [7] * 4 + [3] * 5},
        {"is_first": flags(9, 0, 4), "timeouts": flags(9, 3)},
    ],
)
def test_each_way_to_list_episodes_gives_the_same(store, evidence):
    assert imported(store(walks(4, 5)[0] | evidence)).lengths.tolist() == [4, 5]


@any_store
@pytest.mark.parametrize(
    ("evidence", "way_out"),
    [
        ({"episode_starts": [0, 5]}, "ignore"),
        ({"terminated": flags(9, 1)}, "success"),
        ({"timestep": np.r_[0:2, 0:2, 0:5]}, "ignore"),
        ({"next_obs": next_rows(walks(2, 2, 5)[1]), **walks(2, 2, 5)[0]}, "ignore"),
    ],
)
def test_evidence_that_conflicts_is_refused_until_a_role_settles_it(store, evidence, way_out):
    path, name = store(walks(4, 5)[0] | {"episode_ends": [4, 9]} | evidence), next(iter(evidence))
    with pytest.raises(DemotoolsError, match=f"{name}.*--role"):
        imported(path)
    assert imported(path, roles={f"*{name}": way_out}).lengths.tolist() == [4, 5]


@any_store
@pytest.mark.parametrize("axes", [None, "step,copy"])
def test_copies_side_by_side_are_taken_apart(store, axes):
    (left, left_seen), (right, right_seen) = walks(3, 5), walks(6, 2)
    left |= {"next_obs": next_rows(left_seen), "dones": flags(8, 2)}
    right |= {"next_obs": next_rows(right_seen), "dones": flags(8, 5, 7)}
    path = store({name: np.stack([left[name], right[name]], axis=1) for name in left})
    assert_observations(imported(path, axes=axes), left_seen + right_seen)


@any_format
def test_rows_of_copies_that_were_logged_as_they_came_are_sorted(store):
    arrays, seen = walks(5, 5)
    arrays |= {"next_obs": next_rows(seen), "env_id": np.repeat([0, 1], 5)}
    turns = np.arange(10).reshape(2, 5).T.ravel()
    assert_observations(imported(store({name: a[turns] for name, a in arrays.items()})), seen)


@any_store
def test_padding_of_episodes_is_left_out_and_named(store, caplog):
    arrays, _ = walks(6, 6)
    padded = {name: a.reshape(2, 6, *a.shape[1:]) for name, a in arrays.items()}
    assert imported(store(padded | {"episode_lengths": [6, 2]})).lengths.tolist() == [6, 2]
    assert "4 rows past each episode's length" in caplog.text


@any_format
def test_the_unfilled_end_of_a_replay_buffer_is_no_data(store, caplog):
    arrays = walks(4, 5)[0] | {"dones": flags(9, 3)}
    padded = {name: np.concatenate([a, np.zeros_like(a)]) for name, a in arrays.items()}
    assert imported(store(padded)).lengths.tolist() == [4, 5]
    assert "padding" in caplog.text


def vector_log(mode):
    env = gym.make_vec("CartPole-v1", 3, "sync", vector_kwargs={"autoreset_mode": mode})
    env.action_space.seed(0)
    seen, rows = env.reset(seed=0)[0], []
    for _ in range(120):
        actions = env.action_space.sample()
        following, *outcome, _ = env.step(actions)
        rows.append((seen, actions, following, *outcome))
        seen = following
    names = ("obs", "actions", "next_obs", "rewards", "terminated", "truncated")
    return {
        name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)
    }


@any_store
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("has_next", [True, False])
def test_no_step_of_a_vector_environments_log_leaps_across_a_reset(store, mode, has_next):
    arrays = {name: a for name, a in vector_log(mode).items() if has_next or name != "next_obs"}
    demos = imported(store(arrays), env="CartPole-v1")
    assert demos.steps == arrays["rewards"].sum()
    assert demos.endings.count("terminated") == arrays["terminated"].sum()
    for episode in demos:
        seen = episode.observations[0]
        assert np.abs(seen[0]).max() <= 0.05
        # A pole moves by its speed, but where the last observation had to be repeated.
        assert np.allclose(np.diff(seen[:-1, 2]), 0.02 * seen[:-2, 3], atol=1e-6)
        assert abs(seen[-1, 2] - seen[-2, 2]) <= 0.02 * abs(seen[-2, 3]) + 1e-6


@any_store
def test_a_last_row_that_only_holds_the_final_observation_is_no_step(store):
    _, seen = walks(3, 2)
    arrays = {"obs": np.concatenate(seen), "actions": np.float32([1, 1, 1, 0, 1, 1, 0])}
    demos = imported(store(arrays | {"is_last": flags(7, 3, 6), "is_terminal": flags(7, 3)}))
    assert_observations(demos, seen)
    assert demos.endings[0] == "terminated"
    assert demos.actions.continuous.min() == 1


@pytest.mark.parametrize(("store", "suffix"), [(npz, "npz"), (hdf5, "hdf5")])
def test_a_folder_has_an_episode_in_each_file_in_order_of_number(store, suffix, tmp_path, caplog):
    (tmp_path / "set").mkdir()
    for name, length in [("episode_10", 4), ("episode_2", 3), ("episode_2 (copy)", 3)]:
        store(walks(length)[0], f"set/{name}.{suffix}")
    (tmp_path / f"set/._episode_2.{suffix}").write_bytes(b"\0\5\26\7")
    assert imported("set").lengths.tolist() == [3, 4]
    assert "episode_2 (copy)" in caplog.text
