"""Editing and converting hold far less than the file. benchmarks/large_files.py has real sizes."""

import tracemalloc

import numpy as np
import pytest

import demotools
from demotools import episode
from demotools.data.converters import npz_reader, zarr_writer
from demotools.data.converters.lerobot import writer as lerobot_writer

STEPS, EPISODES, SIDE = 1200, 12, 64


@pytest.fixture(scope="module")
def camera_recording(tmp_path_factory):
    frames = np.random.default_rng(0).integers(256, size=(STEPS, SIDE, SIDE, 3), dtype=np.uint8)
    ends = np.arange(1, EPISODES + 1) * STEPS // EPISODES
    demos = demotools.Demonstrations.from_arrays(frames, np.zeros((STEPS, 1)), episode_ends=ends)
    demos.save(path := tmp_path_factory.mktemp("streaming") / "camera.demo")
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module, name in [
        (episode, "_VALUES_AT_ONCE"),
        (npz_reader, "_VALUES_AT_ONCE"),
        (npz_reader, "_EAGER_BYTES"),
        (zarr_writer, "_CHUNK_BYTES"),
        (lerobot_writer, "_ROW_GROUP_BYTES"),
    ]:
        monkeypatch.setattr(module, name, 2**17)


def peak_bytes(function, *arguments, **options):
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "options"),
    [("select", {"best": 11}), ("merge", {}), ("edit", {"name": "x"}), ("repair", {})],
)
def test_editing_streams(camera_recording, command, options):
    function = getattr(demotools, command)
    peak = peak_bytes(function, camera_recording, "out.demo", **options)
    assert peak < camera_recording.stat().st_size / 3


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "to"),
    [("x.npz", None), ("x.hdf5", None), ("x-v0", None), ("x.zarr", None), ("x", "lerobot")],
)
def test_converting_streams_both_ways(camera_recording, name, to):
    small = demotools.load(camera_recording)[:1]
    demotools.convert(small, f"imports/{name}", to=to)  # Libraries load before the count begins.
    demotools.convert(f"imports/{name}", "imports.demo")
    peaks = [
        peak_bytes(demotools.convert, camera_recording, name, to=to),
        peak_bytes(demotools.convert, name, "back.demo"),
    ]
    assert max(peaks) < camera_recording.stat().st_size / 3
    assert demotools.inspect("back.demo")["steps"] == STEPS
