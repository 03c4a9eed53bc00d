"""Random tasks go through every format and back, in any order of sensors and form of picture."""

import shutil

import numpy as np
import pytest
from foreign import hdf5, imported, npz, zarr_store
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import episodes_of
from toys import Shown

import demotools

# Each takes bytes as [N, C, H, W].
LAYOUTS = {
    "CHW": lambda frames: frames,
    "HWC": lambda frames: frames.transpose(0, 2, 3, 1),
    "HWC floats to 255": lambda frames: frames.transpose(0, 2, 3, 1).astype("f4"),
    "CHW floats to 1": lambda frames: frames / np.float32(255),
    "no channel axis": lambda frames: frames[:, 0] if frames.shape[1] == 1 else frames,
}
ACTIONS = st.sampled_from(
    [
        spaces.Box(-4, 4, (2,)),
        spaces.Box(0, 512, (1,)),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([2, 3], start=[0, 1]),
    ]
)
NAMES = ["arm", "goal", "rays", "top", "wrist"]


@st.composite
def tasks(draw, has_cameras):
    """An environment, and the episodes that it will show."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
    shapes = st.sampled_from([(2,), (2,), (5,), *[(20, 24, 3), (22, 20, 1)] * has_cameras])
    parts = [(name, draw(shapes)) for name in names]
    space = spaces.Dict(
        [(n, spaces.Box(0, 255, s, "u1") if s[1:] else spaces.Box(-9, 9, s)) for n, s in parts],
        seed=int(rng.integers(999)),
    )
    task = Shown(space, [space.sample() for _ in range(draw(st.integers(2, 6)))], draw(ACTIONS))
    task.ends_by_time_limit = draw(st.booleans())
    return task


def as_arrays(demos, task, layout, order, prefix):
    """As another tool would have logged the recording."""
    arrays = {"actions": np.array(task.played), "rewards": demos.rewards}
    arrays |= {
        ending: demos.steps_ending(demotools.Ending(ending))
        for ending in ("terminated", "truncated")
    }
    for index in order:
        rows, name = np.asarray(demos.observations[index]), demos.spec.sensor_names[index]
        rows = LAYOUTS[layout](rows) if rows.ndim == 4 else rows
        arrays[f"{prefix}{name}"] = rows[demos.observation_rows]
        arrays[f"next_{prefix}{name}"] = rows[demos.observation_rows + 1]
    return arrays


def assert_same(path, other):
    for first, second in zip(episodes_of(path), episodes_of(other), strict=True):
        assert np.allclose(first.pop("continuous"), second.pop("continuous"), atol=1e-6)
        assert first == second


@pytest.mark.parametrize(
    ("name", "to"),
    [
        ("x.npz", None),
        ("x.hdf5", None),
        ("x.csv", None),
        ("x-v0", None),
        ("x.zarr", None),
        ("x.demo", "mlagents"),
        ("x", "lerobot"),
        ("x", "lerobot-v2"),
    ],
)
@settings(max_examples=12)
@given(data=st.data())
def test_values_come_back(name, to, data):
    task = data.draw(tasks(has_cameras=name != "x.csv"))
    demotools.record(task, "a.demo", "random", 2, seed=0, force=True)
    demos = demotools.load("a.demo")
    order = data.draw(st.permutations(range(len(demos.observations))))
    store, prefix = data.draw(st.sampled_from([(npz, "obs."), (hdf5, "obs/"), (zarr_store, "")]))
    layout = data.draw(st.sampled_from(list(LAYOUTS)))
    shutil.rmtree("in.zarr", ignore_errors=True)
    theirs = store(as_arrays(demos, task, layout, order, prefix))
    assert imported(theirs, env=task).spec == demos.spec
    assert_same("out.demo", "a.demo")

    demotools.convert("out.demo", name, to=to, sensors=order, force=True)
    assert imported(name, env=task).spec == demos.spec
    assert_same("out.demo", "a.demo")
