"""Videos and learning curves."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import config, run_cli
from toys import Camera, Toy

import demotools
from demotools.training.charts import Chart, Painter, Series, png_of


def test_videos_show_the_episode_at_its_own_pace():
    steps = demotools.evaluate("expert", "Salvage-v0", 1, seed=0, video="a.gif")["steps"]
    command = [
        "eval",
        "expert",
        "--env",
        "Salvage-v0",
        "--episodes",
        1,
        "--seed",
        0,
        "--video",
        "a.mp4",
    ]
    assert [run_cli(*command).exit_code, run_cli(*command).exit_code] == [0, 1]
    with Image.open("a.gif") as gif, av.open("a.mp4") as mp4:
        frames = [frame.to_ndarray(format="rgb24") for frame in mp4.decode(video=0)]
        assert (len(frames), mp4.streams.video[0].average_rate) == (steps, 15)
        assert 0.9 * steps < gif.n_frames <= steps  # Like frames are joined.
        assert np.abs(np.asarray(gif.convert("RGB"), int) - frames[0]).mean() < 6
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 100


def test_without_rendering_a_video_shows_the_camera_or_says_why_not():
    demotools.evaluate("random", Camera, 1, video="a.gif")
    with Image.open("a.gif") as gif:
        assert (gif.size, gif.n_frames) == ((240, 216), 5)
    with pytest.raises(demotools.DemotoolsError, match="nothing to show"):
        demotools.evaluate("random", Toy, 1, video="b.gif")
    assert [path.name for path in Path().iterdir()] == ["a.gif"]


def has_color(run, color):
    with Image.open(f"results/{run}/learning_curve.png") as picture:
        return (np.asarray(picture.convert("RGB")) == color).all(axis=2).sum() > 100


def test_each_run_has_a_curve_with_the_demonstrator_drawn_in():
    task, blue, green = "Goal1DDiscrete-v0", (37, 99, 235), (21, 128, 61)
    demotools.record(task, "e.demo", "expert", 5, seed=0)
    demotools.clone("e.demo", "cloned", updates=600)
    demotools.train(config(max_steps=2000), task, "plain")
    for steps in (2000, 4000):
        settings = config(max_steps=steps, reward_signals={"gail": {"demo_path": "e.demo"}})
        demotools.train(settings, task, "taught", resume=steps > 2000)
    drawn = {
        run: [has_color(run, c) for c in (blue, green)] for run in ("cloned", "plain", "taught")
    }
    assert drawn == {"cloned": [True, False], "plain": [True, False], "taught": [True, True]}
    steps = [
        point[0]
        for point in json.loads(Path("results/taught/Task/report.json").read_text())["curve"]
    ]
    assert steps == sorted(steps) and steps[0] < 1000 < 3000 < steps[-1]


def test_a_long_curve_keeps_its_means_in_few_points():
    series = Series()
    for step in range(10_000):
        series.add(step, 0, 2 * step, count=2)
    points = series.points()
    assert 100 <= len(points) <= 200
    assert all(0 <= step - mean < series.stretch for step, _, mean in points)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_process_draws_the_same_curves_and_may_be_lost(is_lost):
    series = Series()
    series.add(1, 0.0, 2.0)
    charts = [Chart("Task", "steps", "return", {"agent": series})]
    with Painter() as painter:
        painter.start_process()
        if is_lost:
            painter._pool._workers[0]._handle._process.kill()
        assert painter.png_of(charts) == png_of(charts)
