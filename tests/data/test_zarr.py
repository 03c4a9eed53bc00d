"""Diffusion Policy's layout. `test_convert.py` has the round trips."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from recordings import steps_of

import demotools
from demotools import DemotoolsError


def theirs(zarr_format=2, ends=(2, 3)):
    root = zarr.open_group("theirs.zarr", mode="w", zarr_format=zarr_format)
    arrays = {
        "data/action": np.float32([[0], [256], [512]]),
        "data/a_state": np.float32([[1], [2], [5]]),
        "data/img": np.broadcast_to(np.float32([10, 20, 255]), (3, 24, 20, 3)),  # As Push-T's.
        "meta/episode_ends": np.array(ends),
        "meta/seeds": np.array([7, 8]),
    }
    for name, values in arrays.items():
        root.create_array(name, data=np.array(values))
    return "theirs.zarr"


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_episodes_pictures_and_units_are_read(zarr_format, zipped, caplog):
    source = theirs(zarr_format)
    if zipped:
        source = shutil.make_archive("theirs.zarr", "zip", ".", source)
    demotools.convert(source, "out.demo", action_bounds=(0, 512))
    assert steps_of("out.demo") == [
        ([1, 2, 2], [-1, 0], [0, 0], "unfinished"),
        ([5, 5], [1], [0], "unfinished"),
    ]
    frames = np.asarray(demotools.load("out.demo").observations[1])
    assert frames.shape[1:] == (3, 24, 20) and frames[0, :, 0, 0].tolist() == [10, 20, 255]
    assert "not read: meta/seeds" in caplog.text


def test_what_we_write_has_that_layout_in_native_units():
    demotools.convert(theirs(), "a.demo", action_bounds=(0, 512))
    demotools.convert("a.demo", "ours.zarr")
    ours, original = zarr.open_group("ours.zarr", zarr_format=2), zarr.open_group("theirs.zarr")
    for name in ("data/action", "data/a_state", "data/img", "meta/episode_ends"):
        np.testing.assert_array_equal(ours[name][...], original[name][...])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"compressor": {"id": "pickle"}}, "pickle"),
        ({"dtype": "|O", "filters": [{"id": "pickle"}]}, "pickle"),
        ({"shape": [10**12, 1]}, "past a limit"),
    ],
)
def test_an_unsafe_array_is_refused_unread(changes, message):
    file = Path(theirs(), "data/action/.zarray")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    with pytest.raises(DemotoolsError, match=message):
        demotools.convert("theirs.zarr", "out.demo")


def test_ends_that_miss_the_last_step_are_refused():
    with pytest.raises(DemotoolsError, match="episode_ends must hold the row after each episode"):
        demotools.convert(theirs(ends=(1, 2)), "out.demo")
