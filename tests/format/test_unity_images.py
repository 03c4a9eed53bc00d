"""Grids and cameras as Unity's packages write them load as the model sees them in the game."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import REAL_DEMOS, needs_shared, pair, run_cli, sensor, write_pairs
from unity_model import ModelRunner

import demotools
from demotools import DemotoolsError
from demotools.format.generated import demo_pb2 as pb
from demotools.format.image_order import order_of_package
from demotools.format.specs import brain_parameters


def scene(kind, count=120, shape=(3, 8, 10), seed=0):
    rng, (channels, height, width) = np.random.default_rng(seed), shape
    frames = np.zeros((count, *shape), "f4")
    rows, columns = np.mgrid[:height, :width]
    place = rng.integers([height, width])
    for frame in frames:
        place = (place + rng.integers(-1, 2, 2)) % [height, width]
        if kind == "walker":
            frame[0, place[0], place[1]] = frame[-1, 2, 3] = 1
        elif kind == "one of each":
            frame[range(channels), *rng.integers([height, width], size=(channels, 2)).T] = 1
        elif kind == "board":
            frame[rng.integers(channels, size=(height, width)), rows, columns] = 1
        elif kind == "camera":
            distance = np.hypot(rows - place[0], columns - place[1])
            frame[:] = np.exp(-distance / 3) * np.linspace(0.3, 1, channels)[:, None, None]
        elif kind == "noise":
            frame[:] = rng.random(shape)
    return frames


def write_floats(path, frames, order, name="Test?team=0", provenance=None):
    stored = frames.transpose(0, 2, 3, 1) if order == "hwc" else frames
    pairs = [
        pair(
            [sensor(each.ravel().tolist(), frames.shape[1:], dimension_properties=[1, 2, 2])],
            discrete=[index % 2],
            done=index % 4 == 3,
        )
        for index, each in enumerate(stored)
    ]
    brain = brain_parameters(name, demotools.ActionSpec(0, (2,)), provenance)
    demotools.write_demo(path, pb.DemonstrationMetaProto(), brain, pairs)
    return path


def loaded(path, **options):
    return np.asarray(demotools.load(path, **options).observations[0])


@pytest.mark.parametrize("order", ["chw", "hwc"])
@pytest.mark.parametrize("shape", [(3, 8, 10), (6, 12, 12)])
@pytest.mark.parametrize("kind", ["walker", "one of each", "board", "camera"])
def test_the_frames_show_their_order_and_the_decision_is_told(kind, shape, order):
    frames = scene(kind, shape=shape)
    np.testing.assert_array_equal(loaded(write_floats("a.demo", frames, order)), frames)
    assert order.upper() in run_cli("inspect", "a.demo").stderr


@pytest.mark.parametrize("order", ["chw", "hwc"])
def test_weak_evidence_asks_and_the_answer_stays_in_the_copy(order):
    frames = scene("noise")
    write_floats("a.demo", frames, order)
    for words in (["clone", "a.demo", "--run-id", "c"], ["convert", "a.demo", "a.npz"]):
        result = run_cli(*words)
        assert result.exit_code == 1 and "--image-order hwc" in result.stderr
    assert "--image-order" in run_cli("validate", "a.demo").stdout
    assert run_cli("edit", "a.demo", "-o", "b.demo", "--image-order", order).exit_code == 0
    np.testing.assert_array_equal(loaded("b.demo"), frames)
    np.testing.assert_array_equal(loaded("a.demo", image_order=order), frames)


def test_frames_that_read_alike_in_both_orders_need_no_answer():
    assert not loaded(write_floats("a.demo", scene("empty"), "hwc")).any()


def test_a_short_file_follows_the_others_of_its_folder():
    frames = scene("walker", 124)
    write_floats("set/long.demo", frames[:120], "hwc")
    with pytest.raises(DemotoolsError, match="image-order"):
        loaded(write_floats("set/short.demo", frames[120:], "hwc"))
    np.testing.assert_array_equal(loaded("set"), frames)


def test_every_tool_keeps_the_order():
    frames = scene("walker")
    write_floats("hwc.demo", frames, "hwc")
    write_floats("chw.demo", frames, "chw")
    demotools.merge(["hwc.demo", "chw.demo"], "both.demo")
    np.testing.assert_array_equal(loaded("both.demo"), np.concatenate([frames, frames]))
    demotools.select("hwc.demo", "part.demo", episodes=[0])  # Too short to show its order.
    np.testing.assert_array_equal(loaded("part.demo"), frames[:4])
    demotools.convert("hwc.demo", "a.npz")
    demotools.convert("a.npz", "back.demo")
    demotools.repair("hwc.demo", "repaired.demo")
    for path in ("back.demo", "repaired.demo"):
        np.testing.assert_array_equal(loaded(path), frames)


def test_our_own_files_load_as_written_whatever_their_frames_suggest():
    misleading = scene("camera").transpose(0, 2, 3, 1).reshape(-1, 3, 8, 10)
    demotools.load(write_floats("a.demo", misleading, "chw"), image_order="chw").save("new.demo")
    write_floats("old.demo", misleading, "chw", "Test", {"env_id": "Task-v0"})
    for path in ("new.demo", "old.demo"):
        np.testing.assert_array_equal(loaded(path), misleading)


@pytest.mark.parametrize(
    ("package", "order"),
    [
        ("3.0.0-exp.1", "hwc"),
        ("3.0.0", "hwc"),
        ("4.0.0", "hwc"),
        ("4.0.1", "chw"),
        ("10.0.0", "chw"),
    ],
)
def test_an_earlier_recording_of_the_link_goes_by_its_package(package, order):
    assert order_of_package(package) == order
    frames = scene("noise")
    write_floats("a.demo", frames, order, "Test", {"unity_package": package})
    np.testing.assert_array_equal(loaded("a.demo"), frames)


@needs_shared
def test_a_real_grid_of_package_3_is_smooth_once_reordered():
    shutil.copy(REAL_DEMOS / "Colony_0.demo", ".")
    for order, low, high in [(None, 0, 0.02), ("chw", 0.3, 1)]:
        grid = demotools.load("Colony_0.demo", image_order=order).observations[2]
        assert low < np.abs(np.diff(grid, axis=3)).mean() < high


def pngs(frame):
    padded = np.concatenate([frame, np.zeros((-len(frame) % 3, *frame.shape[1:]))])
    for rgb in (255 * padded).astype("u1").reshape(-1, 3, *frame.shape[1:]):
        Image.fromarray(rgb.transpose(1, 2, 0).copy()).save(file := io.BytesIO(), "PNG")
        yield file.getvalue()


def write_grid(frames, stack, is_channels_last=False, name="Grid", first_png=None):
    """A GridSensor declares its sides swapped, and a stack lacks frames at first."""
    channels, height, width = frames.shape[1:]
    shape, properties = [stack * channels, width, height], [1, 2, 2]
    if is_channels_last:
        shape, properties = [*shape[1:], shape[0]], properties[::-1]
    (empty,) = pngs(np.zeros((3, width, height)))
    mapping = [
        frame * channels + channel if channel < channels else -1
        for frame in range(stack * (stack > 1))
        for channel in range(channels + -channels % 3)
    ]
    records = []
    for step in range(len(frames)):
        steps = range(step + 1 - stack, step + 1)
        parts = [b"".join(pngs(frames[at])) if at >= 0 else first_png or empty for at in steps]
        grid = pb.ObservationProto(
            shape=shape,
            dimension_properties=properties,
            compression_type=pb.PNG,
            compressed_data=b"".join(parts),
            compressed_channel_mapping=mapping,
            name=name,
        )
        records.append(pair([grid], discrete=[int(frames[step - 1, 0, 0, 0])]))
    return write_pairs("grid.demo", records, branches=(2,), name="Test?team=0")


@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize("stack", [1, 2, 4])
@pytest.mark.parametrize("shape", [(3, 4, 6), (5, 8, 8), (7, 5, 3), (2, 3, 2)])
def test_png_grids_load_whatever_their_sides_and_stack(shape, stack, is_channels_last):
    frames = scene("board", 6, shape)
    padded = np.concatenate([np.zeros((stack - 1, *shape)), frames])
    expected = [np.concatenate(padded[step : step + stack]) for step in range(6)]
    path = write_grid(frames, stack, is_channels_last)
    np.testing.assert_array_equal(loaded(path) / 255, expected)
    assert demotools.validate(path)["errors"] == 0


@pytest.mark.parametrize("shape", [(5, 8, 8), (3, 4, 6)])
def test_control_a_stand_in_that_is_not_black_is_damage(shape):
    (white,) = pngs(np.ones((3, shape[2], shape[1])))
    with pytest.raises(DemotoolsError, match=r"too few PNGs|has the size"):
        loaded(write_grid(scene("board", 4, shape), 2, first_png=white))


def test_a_grid_of_one_tag_gets_the_games_values_right():
    """Its PNG holds a third of them, once the colors are averaged."""
    frames = scene("board", 200, (2, 5, 5))[:, :1]
    path = write_grid(frames, 1, name="Grid-OneHot")
    assert loaded(path).max() == 85
    (report,) = demotools.clone(path, "c", updates=20, seed=0, head="gaussian")[
        "behaviors"
    ].values()
    agent = demotools.load_policy(report["model"])
    in_python = demotools.load_policy("results/c")
    game = ModelRunner(Path(report["model"]).read_bytes(), "sentis")
    expected = [int(np.ravel(in_python.act(each))[0]) for each in loaded(path)]
    assert len(set(expected)) == 2
    assert [int(np.ravel(agent.act(each))[0]) for each in loaded(path)] == expected
    assert game.decide([(0, [each], 1) for each in frames])[:, 0].tolist() == expected
