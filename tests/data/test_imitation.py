"""The two layouts of `imitation`: its `.npz`, and the Arrow folder that 1.0 saves."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from recordings import episodes_of, steps_of
from toys import Camera, TwoSensors

import demotools
from demotools import DemotoolsError


@pytest.mark.parametrize("stray", [None, "cache-0a1b.arrow", "._data-00000-of-00001.arrow"])
def test_a_saved_folder_is_read(stray):
    table = pa.table(
        {
            "obs": [[[1.0], [2.0], [3.0]], [[5.0], [6.0]]],
            "acts": [[[0.5], [0.25]], [[-1.0]]],
            "rews": [[1.0, 2.0], [3.0]],
            "infos": [["{}", "{}"], ["{}"]],
            "terminal": [True, False],
        }
    )
    Path("saved").mkdir()
    Path("saved/dataset_info.json").write_text("{}")
    with pa.ipc.new_stream("saved/data-00000-of-00001.arrow", table.schema) as stream:
        stream.write_table(table)
    if stray:
        shutil.copy("saved/data-00000-of-00001.arrow", f"saved/{stray}")
    demotools.convert("saved", "out.demo")
    assert steps_of("out.demo") == [
        ([1, 2, 3], [0.5, 0.25], [1, 2], "terminated"),
        ([5, 6], [-1], [3], "truncated"),
    ]


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1", "Salvage-v0", Camera])
def test_what_we_write_comes_back(env):
    demotools.record(env, "a.demo", "random", 3, seed=0)
    demotools.convert("a.demo", "x.npz", to="imitation")
    demotools.convert("x.npz", "back.demo")
    assert episodes_of("back.demo") == episodes_of("a.demo")


def test_the_archive_has_final_observations_and_native_actions():
    demotools.record("Pendulum-v1", "a.demo", lambda _: [1.5], 2, seed=0)
    demotools.convert("a.demo", "x.npz", to="imitation")
    arrays = np.load("x.npz")
    assert (arrays["obs"].shape, arrays["indices"].tolist()) == ((402, 3), [200])
    assert set(arrays["acts"].ravel()) == {1.5} and not arrays["terminal"].any()


def test_vectors_are_joined_and_a_camera_must_be_alone():
    demotools.record(TwoSensors, "a.demo", "random", 1, seed=0)
    demotools.convert("a.demo", "x.npz", to="imitation")
    assert np.load("x.npz")["obs"].shape[1] == demotools.load("a.demo").spec.vector_size
    sensors = {"view": np.zeros((2, 24, 24, 3), np.uint8), "arm": np.zeros((2, 1))}
    demos = demotools.Demonstrations.from_arrays(sensors, np.zeros((2, 1)))
    with pytest.raises(DemotoolsError, match="Choose with --sensors"):
        demotools.convert(demos, "y.npz", to="imitation")
