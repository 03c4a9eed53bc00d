"""`convert --env` and `--action-bounds`."""

import csv
import json
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
from gymnasium import spaces
from recordings import contents
from support import run_cli

import demotools
from demotools import DemotoolsError
from demotools.format.demo_file import DemoFile

FORMATS = pytest.mark.parametrize("name", ["in.npz", "in.csv", "in.hdf5"])


def foreign(name, actions, size=3):
    """One episode as another tool would store it."""
    actions = np.reshape(actions, (len(actions), -1))
    seen = np.zeros((len(actions), size))
    if name.endswith(".npz"):
        np.savez(name, obs=seen, actions=actions)
    elif name.endswith(".csv"):
        kind = "continuous" if actions.dtype.kind == "f" else "discrete"
        titles = [f"obs_{index}" for index in range(size)]
        titles += [f"{kind}_{index}" for index in range(actions.shape[1])]
        rows = np.hstack([seen, actions])
        np.savetxt(name, rows, "%g", ",", header=",".join(titles), comments="")
    else:
        with h5py.File(name, "w") as file:
            file.update({"data/demo_0/obs/state": seen, "data/demo_0/actions": actions})
    return name


def env_with(action_space, observation_space=None):
    class Custom(gym.Env):
        def __init__(self):
            self.observation_space = observation_space or spaces.Box(-9, 9, (3,))
            self.action_space = action_space

    return Custom


def continuous(path="out.demo"):
    return demotools.load(path).actions.continuous.tolist()


def provenance(path="out.demo"):
    return DemoFile.open(Path(path)).provenance


@FORMATS
def test_an_environment_gives_bounds_name_and_provenance(name, caplog):
    options = ["--env", "Pendulum-v1", "--env-kwargs", '{"g": 5}']
    assert run_cli("convert", foreign(name, [-2, 0.5, 2]), "out.demo", *options).exit_code == 0
    assert continuous() == [[-1], [0.25], [1]]
    assert demotools.load("out.demo").behavior == "Pendulum"
    assert provenance() == {
        "env": "Pendulum-v1",
        "env_kwargs": {"g": 5},
        "action_bounds": [[-2, 2]],
    }


@FORMATS
@pytest.mark.parametrize(
    ("pairs", "expected"),
    [(["-4,4"], [[0.25, 1], [0, 0.5]]), (["0,2", "-4,12"], [[0, 0], [-1, -0.25]])],
)
def test_bounds_are_given_once_or_for_each_action(name, pairs, expected):
    options = [word for pair in pairs for word in ("--action-bounds", pair)]
    assert (
        run_cli("convert", foreign(name, [[1.0, 4], [0, 2]]), "out.demo", *options).exit_code == 0
    )
    assert continuous() == expected
    assert len(provenance()["action_bounds"]) == 2


@FORMATS
def test_actions_out_of_range_are_counted(name, caplog):
    foreign(name, [-2, 0.4, 1, 3])
    demotools.convert(name, "out.demo")
    assert "2 of 4 continuous action values are outside [-1, 1]" in caplog.text
    assert "--action-bounds LOW,HIGH to scale" in caplog.text
    demotools.convert(name, "out.demo", force=True, action_bounds=(-2, 2))
    assert "1 of 4 continuous action values are outside the action bounds" in caplog.text
    assert continuous()[-1] == [1.5]


def test_actions_at_a_bound_that_float32_rounds_up_are_inside(caplog):
    demotools.convert(foreign("in.npz", [0.4, -0.4]), "out.demo", action_bounds=(-0.4, 0.4))
    assert continuous() == [[1], [-1]] and "outside" not in caplog.text


@pytest.mark.parametrize("name", ["x.demo", "x.npz", "x.csv", "x.hdf5", "x-v0"])
@pytest.mark.parametrize("units", [{"env": "Pendulum-v1"}, {"action_bounds": (-2, 2)}])
def test_what_we_wrote_is_not_scaled_twice(name, units, caplog):
    demotools.convert(foreign("in.npz", [1.0, -2]), name, env="Pendulum-v1")
    demotools.convert(name, "out.demo", **units)
    assert continuous() == [[0.5], [-1]]
    assert "not scaled again" in caplog.text


@FORMATS
@pytest.mark.parametrize("dtype", [int, float])
def test_an_environment_gives_branch_sizes_and_starts(name, dtype, caplog):
    env = env_with(spaces.Discrete(5, start=-1))
    demotools.convert(foreign(name, np.array([-1, 0, 1], dtype)), "out.demo", env=env)
    demos = demotools.load("out.demo")
    assert demos.spec.action_spec == demotools.ActionSpec(0, (5,))
    assert demos.actions.discrete.tolist() == [[0], [1], [2]]
    assert "highest" not in caplog.text


def test_whole_numbers_are_continuous_if_the_environment_says_so():
    demotools.convert(foreign("in.npz", [-2, 1]), "out.demo", env="Pendulum-v1")
    assert continuous() == [[-1], [0.5]]


def test_hybrid_actions_in_one_array_keep_their_sensors_by_name():
    with h5py.File("in.hdf5", "w") as file:
        file["data/demo_0/actions"] = [[7.5, 2]]
        file.update({"data/demo_0/obs/arm": [[1.0]], "data/demo_0/obs/goal": [[2.0]]})
    env = env_with(
        spaces.Tuple([spaces.Box(0, 10, (1,)), spaces.Discrete(4)]),
        spaces.Dict([(key, spaces.Box(0, 9, (1,))) for key in ("goal", "arm")]),
    )
    demotools.convert("in.hdf5", "out.demo", env=env)
    *_, (episode,) = contents("out.demo")
    assert (episode["continuous"], episode["discrete"]) == ([[0.5]], [[2]])
    assert [rows[0] for _, rows in episode["observations"]] == [[2], [1]]


@pytest.mark.parametrize(
    ("actions", "size", "options", "message"),
    [
        ([0.5], 4, {"env": "Pendulum-v1"}, r"(?s)in.npz does not fit Pendulum.*vector 4 +vector 3"),
        ([[0.5, 1]], 3, {"env": "Pendulum-v1"}, "2 continuous.*Pendulum has 1 continuous"),
        ([0, 2], 4, {"env": "CartPole-v1"}, "discrete action 2, and CartPole takes.* 0 to 1"),
        ([0.5], 4, {"env": "CartPole-v1"}, "discrete action 0.5"),
        ([0.5], 3, {"action_bounds": [(0, 1), (0, 2)]}, "1 continuous, but there are 2 pairs"),
        ([1], 3, {"action_bounds": (0, 1)}, "no continuous actions"),
        ([0.5], 3, {"action_bounds": (1, 1)}, "LOW below HIGH"),
        ([0.5], 3, {"action_bounds": (0, np.inf)}, "finite"),
        ([0.5], 3, {"action_bounds": [(0, 1), (2,)]}, "not pairs"),
        ([0.5], 3, {"action_bounds": (0, 1), "env": "Pendulum-v1"}, "its own action bounds"),
        ([0.5], 3, {"env_kwargs": {"g": 1}}, "Pass --env"),
        ([0.5], 3, {"env": "Pendulum-v1", "behavior": "Other"}, "behaviors are: Pendulum"),
    ],
)
def test_what_does_not_fit_is_refused(actions, size, options, message):
    with pytest.raises(DemotoolsError, match=message):
        demotools.convert(foreign("in.npz", actions, size), "out.demo", **options)
    assert not Path("out.demo").exists()


@pytest.mark.parametrize("name", ["x.npz", "x.hdf5", "x.csv"])
def test_other_formats_hold_native_units_and_convert_back_exactly(name):
    demotools.convert(foreign("in.npz", [0.1, 500.3, 77.7]), "a.demo", action_bounds=(-3, 512.7))
    demotools.convert("a.demo", name)
    if name == "x.npz":
        stored = np.load(name)["continuous_actions"]
    elif name == "x.hdf5":
        with h5py.File(name) as file:
            stored = file["data/demo_0/actions"][:]
    else:
        with Path(name).open() as file:
            stored = [float(row["continuous_0"]) for row in list(csv.DictReader(file))[:3]]
    np.testing.assert_allclose(np.ravel(stored), [0.1, 500.3, 77.7], atol=1e-4)
    demotools.convert(name, "again.npz")
    demotools.convert("again.npz", "b.demo")
    before, after = map(demotools.load, ("a.demo", "b.demo"))
    assert after.actions.continuous.tolist() == before.actions.continuous.tolist()
    assert after.action_bounds == before.action_bounds


def test_an_archive_of_the_first_release_still_holds_scaled_actions():
    demotools.convert(foreign("in.npz", [1.0]), "new.npz", action_bounds=(-2, 2))
    arrays = dict(np.load("new.npz"))
    about = json.loads(str(arrays["demotools"])) | {"version": 1}
    np.savez("old.npz", **arrays | {"demotools": json.dumps(about), "continuous_actions": [[0.5]]})
    demotools.convert("old.npz", "old.demo")
    assert demotools.load("old.demo").actions.continuous.tolist() == [[0.5]]
