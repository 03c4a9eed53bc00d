"""LeRobot datasets as its own tools lay them out. `test_convert.py` has the round trips."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from recordings import steps_of
from toys import Camera

import demotools
from demotools import DemotoolsError

FPS, LENGTHS, CAMERA = 30, (3, 2), "observation.images.top"
INDICES = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def write_table(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def write_video(path, steps):
    """Lossy, and each frame's brightness tells its step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", FPS, width=32, height=24, pix_fmt="yuv420p")
        for step in steps:
            pixels = np.full((24, 32, 3), 40 * step + 20, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        file.mux(stream.encode())


def rows(steps):
    episode, frame = np.array([0, 0, 0, 1, 1])[steps], np.array([0, 1, 2, 0, 1])[steps]
    return {
        "observation.state": [[float(step), 9.0] for step in steps],
        "action": [[128.0 * step] for step in steps],
        "next.reward": [step / 4 for step in steps],
        "next.success": [step == 2 for step in steps],
        "force": [0.0 for _ in steps],
        **dict(zip(INDICES, (frame / FPS, frame, episode, steps, 0 * frame), strict=True)),
    }


def theirs(version, **changes):
    root, spans = Path("theirs"), ([0, 1, 2], [3, 4])
    (root / "meta").mkdir(parents=True)
    listed = [{"episode_index": i, "tasks": ["push"], "length": n} for i, n in enumerate(LENGTHS)]
    if version == "v2.1":
        data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        (root / "meta/episodes.jsonl").write_text("\r\n".join(map(json.dumps, listed)) + "\n\n")
        for index, steps in enumerate(spans):
            numbers = {"episode_chunk": 0, "episode_index": index, "video_key": CAMERA}
            write_table(root / data.format(**numbers), rows(steps))
            write_video(root / video.format(**numbers), steps)
    else:
        data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        numbers = {"chunk_index": 0, "file_index": 0}
        write_table(root / data.format(**numbers), rows([0, 1, 2, 3, 4]))
        write_video(root / video.format(video_key=CAMERA, **numbers), range(5))
        columns = {key: [row[key] for row in listed] for key in listed[0]}
        for group in ("data", f"videos/{CAMERA}"):
            columns |= {f"{group}/{name}": [0, 0] for name in numbers}
        columns[f"videos/{CAMERA}/from_timestamp"] = [0, 3 / FPS]
        write_table(root / "meta/episodes/chunk-000/file-000.parquet", columns)
    features = {key: {"dtype": "float32"} for key in rows([0])} | {CAMERA: {"dtype": "video"}}
    info = {"codebase_version": version, "fps": FPS, "total_episodes": 2, "chunks_size": 1000}
    info |= {"data_path": data, "video_path": video, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info | changes))
    return root


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_each_frame_stays_with_its_step(version, caplog):
    demotools.convert(theirs(version), "out.demo", action_bounds=(0, 512))
    assert steps_of("out.demo") == [
        ([0, 1, 2, 2], [-1, -0.5, 0], [0, 0.25, 0.5], "terminated"),
        ([3, 4, 4], [0.5, 1], [0.75, 1], "unfinished"),
    ]
    demos = demotools.load("out.demo")
    assert [each.name for each in demos.spec.observation_specs] == ["state", "images.top"]
    brightness = np.asarray(demos.observations[1]).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(brightness, [20, 60, 100, 100, 140, 180, 180], atol=4)
    assert "not read: force" in caplog.text


def test_its_rate_task_and_units_go_back_out():
    demotools.convert(theirs("v2.1"), "a.demo", action_bounds=(0, 512))
    demotools.convert("a.demo", "ours", to="lerobot")
    info = json.loads(Path("ours/meta/info.json").read_text())
    assert (info["codebase_version"], info["fps"], info["total_frames"]) == ("v3.0", FPS, 5)
    assert pq.read_table("ours/meta/tasks.parquet")["task"].to_pylist() == ["push"]
    table = pq.read_table("ours/data/chunk-000/file-000.parquet")
    assert table["action"].to_pylist() == [0, 128, 256, 384, 512]
    statistics = json.loads(Path("ours/meta/stats.json").read_text())["action"]
    assert statistics["mean"] == pytest.approx([256])
    assert statistics["std"] == pytest.approx([128 * 2**0.5])


def test_a_camera_that_is_left_out_needs_no_place_in_the_output():
    demotools.convert(theirs("v3.0"), "out.demo", sensors=["state"], action_bounds=(0, 512))
    assert demotools.load("out.demo").spec.observation_shapes == [(2,)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "only v2 and v3"),
        ({"total_episodes": 3}, "only 2 of its 3 episodes"),
        ({"data_path": "../elsewhere.parquet"}, "outside its folder"),
        ({"video_path": "{video_key}.mp4"}, "missing or damaged"),
        ({"features": {}}, "no array is called like an action"),
    ],
)
def test_a_broken_dataset_gets_one_message_and_no_output(changes, message):
    with pytest.raises(DemotoolsError, match=f"theirs cannot be read.*{message}"):
        demotools.convert(theirs("v3.0", **changes), "out.demo")
    assert [each.name for each in Path().iterdir()] == ["theirs"]


def test_a_folder_is_replaced_only_if_it_is_a_dataset_and_only_by_force():
    demotools.record(Camera, "a.demo", "random", 1, seed=0)
    demotools.convert("a.demo", "set", to="lerobot")
    with pytest.raises(DemotoolsError, match="--force"):
        demotools.convert("a.demo", "set", to="lerobot-v2")
    demotools.convert("a.demo", "set", to="lerobot-v2", force=True)
    assert not Path("set/meta/episodes").exists()
    with pytest.raises(DemotoolsError, match="no LeRobot dataset"):
        demotools.convert("a.demo", "set/meta", to="lerobot", force=True)


def rewrite_rows(change, **changes):
    root = Path(theirs("v2.1", **changes))
    for path in root.glob("data/*/*.parquet"):
        write_table(path, change(pq.read_table(path).to_pydict()))
    return root


def test_openpis_names_are_read():
    names = {"observation.state": "state", "action": "actions"}
    features = {names.get(key, key): {"dtype": "float32"} for key in rows([0]) if key != "force"}
    root = rewrite_rows(lambda old: {names.get(k, k): v for k, v in old.items()}, features=features)
    demotools.convert(root, "out.demo", action_bounds=(0, 512))
    assert [steps[:2] for steps in steps_of("out.demo")] == [
        ([0, 1, 2, 2], [-1, -0.5, 0]),
        ([3, 4, 4], [0.5, 1]),
    ]


def test_timestamps_pick_the_frames_of_rows_that_remain():
    root = rewrite_rows(lambda old: {key: values[1:] for key, values in old.items()})
    with pytest.raises(DemotoolsError, match="is listed with 3 frames, and has 2"):
        demotools.convert(root, "out.demo")
    listed = root / "meta/episodes.jsonl"
    listed.write_text(listed.read_text().replace('h": 2', 'h": 1').replace('h": 3', 'h": 2'))
    demotools.convert(root, "out.demo", sensors=["images.top"], action_bounds=(0, 512))
    shown = [
        np.asarray(each.observations[0])[:-1].mean((1, 2, 3)) for each in demotools.load("out.demo")
    ]
    assert np.concatenate(shown) == pytest.approx([60, 100, 180], abs=3)


def test_a_depth_video_keeps_its_twelve_bits():
    for path in Path(theirs("v2.1")).glob("videos/*/*/*.mp4"):
        with av.open(path, "w") as file:
            stream = file.add_stream("libx265", FPS, {"x265-params": "lossless=1:log-level=none"})
            stream.height, stream.width, stream.pix_fmt = 64, 64, "gray12le"
            for code in (2000, 2001, 2002):
                pixels = np.full((64, 64), code, np.uint16)
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray12le")))
            file.mux(stream.encode())
    demotools.convert("theirs", "out.demo", sensors=["images.top"])
    depths = np.asarray(demotools.load("out.demo")[0].observations[0])[:3, 0, 0, 0]
    assert depths * 65535 / 16 == pytest.approx([2000, 2001, 2002], abs=0.01)  # The high bits.


def test_videos_that_are_not_wanted_need_not_be_there():
    shutil.rmtree(Path(theirs("v3.0"), "videos"))
    demotools.convert("theirs", "out.demo", sensors=["state"], action_bounds=(0, 512))
    assert demotools.load("out.demo").steps == 5
