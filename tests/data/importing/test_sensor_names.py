"""Sensors are matched by name wherever both sides have names."""

import numpy as np
import pytest
from foreign import hdf5, imported, npz, zarr_store
from gymnasium import spaces
from networks import policy_of, saved
from support import run_cli
from toys import BOX, Shown

import demotools
from demotools import ActionSpec, Demonstrations, DemotoolsError, ObservationSpec

VALUES = {"own": np.float32([0.25]), "goal": np.float32([-0.5])}
ROWS = {name: np.tile(value, (3, 1)) for name, value in VALUES.items()}
ACTIONS = np.zeros((3, 1), "f4")


def task(*names):
    return Shown(spaces.Dict([(name, BOX) for name in names]), [VALUES] * 4)


def recorded(*names):
    demotools.record(task(*names), path := f"{names[0]}.demo", "random", 1)
    return path


def values_by_name(demos):
    columns = zip(demos.spec.sensor_names, demos.observations, strict=True)
    return [(name, np.unique(column).tolist()) for name, column in columns]


IN_ORDER = [("own", [0.25]), ("goal", [-0.5])]


def test_files_are_loaded_by_name():
    both = demotools.load([recorded("own", "goal"), recorded("goal", "own")])
    assert (len(both), values_by_name(both)) == (2, IN_ORDER)


def test_files_are_merged_by_name():
    files = recorded("own", "goal"), recorded("goal", "own")
    assert run_cli("merge", *files, "-o", "both.demo").exit_code == 0
    assert values_by_name(demotools.load("both.demo")) == IN_ORDER


def test_validate_reports_swapped_sensors():
    result = run_cli("validate", recorded("own", "goal"), recorded("goal", "own"))
    assert result.exit_code == 1
    assert "order" in result.stdout


def test_nothing_is_appended_in_another_order():
    before = demotools.load(path := recorded("own", "goal"))
    with pytest.raises(DemotoolsError, match="differs"):
        demotools.record(task("goal", "own"), path, "random", 1, append=True)
    assert demotools.load(path).steps == before.steps


@pytest.mark.parametrize(
    "source",
    [
        lambda: hdf5({"obs/goal": ROWS["goal"], "obs/own": ROWS["own"], "actions": ACTIONS}),
        lambda: npz({"obs.goal": ROWS["goal"], "obs.own": ROWS["own"], "actions": ACTIONS}),
        lambda: zarr_store(ROWS | {"action": ACTIONS}),
        lambda: recorded("goal", "own"),
    ],
)
def test_a_dataset_gets_the_environments_order(source):
    assert values_by_name(imported(source(), env=task("own", "goal"))) == IN_ORDER


def test_from_arrays_gets_the_environments_order():
    seen = dict(reversed(ROWS.items()))
    demos = Demonstrations.from_arrays(seen, ACTIONS, env=task("own", "goal"))
    assert values_by_name(demos) == IN_ORDER


@pytest.mark.parametrize("suffix", [".pt", ".onnx"])
def test_a_policy_acts_alike_in_an_environment_of_another_order(suffix):
    sensors = [ObservationSpec((1,), name) for name in VALUES]
    path = saved(policy_of(sensors, ActionSpec(1, ()), normalize=False))
    if suffix == ".onnx":
        demotools.export(path, path := "policy.onnx")
    right = demotools.load_policy(path).act(VALUES)
    swapped = dict(zip(VALUES, reversed(VALUES.values()), strict=True))
    assert demotools.load_policy(path).act(swapped) != pytest.approx(right)
    env = task("goal", "own")
    assert demotools.load_policy(path, env).act(VALUES) == right
    demotools.evaluate(path, env, episodes=1)
    assert env.played[0] == pytest.approx(right)


@pytest.mark.long
def test_training_clones_by_name():
    def task_with_noise(*names):
        space = spaces.Dict([(name, BOX) for name in names], seed=0)
        return Shown(space, [space.sample() for _ in range(201)])

    demotools.record(task_with_noise("goal", "own"), "a.demo", lambda seen: seen["goal"], 2)
    demotools.clone("a.demo", "run", env=task_with_noise("own", "goal"), updates=300, seed=0)
    assert demotools.load_policy("results/run").act(VALUES) == pytest.approx([-0.5], abs=0.15)
