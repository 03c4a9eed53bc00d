"""The encoder stage, and what a clone gains from it. All demonstrators are scripted."""

import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from support import config, saved_policy
from toys import Toy

import demotools
from bc import camera_cnn
from bc.palette import find_palette
from demotools import DemotoolsError
from demotools.data import validation
from demotools.data.assessment import goals, states
from demotools.policy.encoders.color_moments import ColorMoments
from demotools.rl import demonstrations
from demotools.training import demo_cache

SIDE = 32
CAMERA = gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
RED, BLUE = (220, 30, 30), (30, 30, 220)


def picture(*squares):
    frame = np.full(CAMERA.shape, 90, np.uint8)
    for y, x, color in squares:
        frame[y : y + 3, x : x + 3] = color
    return frame


class Drifter(Toy):
    """A square jitters, and the action must name its last move, which no single frame shows."""

    observation_space, action_space = CAMERA, gym.spaces.Discrete(2)

    def observe(self):
        if not self.t:
            self.x = 15
        self.way = self.np_random.integers(2)
        self.x += 2 * self.way - 1
        return picture((14, self.x, RED))

    def outcome(self, action):
        return (self.t > 0 and action == self.way) / (self.length - 1), False


class TwoViews(Toy):
    """The action is the sum of what each of two cameras and a vector show."""

    observation_space = gym.spaces.Dict(a=CAMERA, b=gym.spaces.Box(-1, 1, (1,)), c=CAMERA)

    def observe(self):
        x, y, value = *self.np_random.integers(29, size=2), self.np_random.uniform(-1, 1)
        self.way = [((x - y) / 14 + value) / 3]
        return {"a": picture((5, x, RED)), "b": np.float32([value]), "c": picture((y, 9, BLUE))}

    def outcome(self, action):
        return (abs(action[0] - self.way[0]) < 0.1) / self.length, False


class Speckles(Toy):
    """Random dashes, which all lie across or all lie down. Their colors' moments tell nothing."""

    observation_space, action_space = CAMERA, gym.spaces.Discrete(2)

    def observe(self):
        self.way = self.np_random.integers(2)
        spots = self.np_random.integers(2, size=(SIDE, SIDE // 8, 1), dtype="u1") * 255
        frame = spots.repeat(8, 1).repeat(3, 2)
        return np.ascontiguousarray(frame.swapaxes(0, self.way))

    def outcome(self, action):
        return (action == self.way) / self.length, False


def recorded(task, episodes=40, path="e.demo"):
    env = task()
    demotools.record(env, path, lambda _: env.way, episodes, seed=0)
    return path


def score(run, task):
    (report,) = run["behaviors"].values()
    return demotools.evaluate(report["model"], task, 20, seed=99)["mean_return"]


def test_moments_are_those_of_each_colors_pixels():
    frame = np.zeros((1, 1, 40, 60), "f4")
    frame[0, 0, 4:20, 10:14] = frame[0, 0, 4:8, 14:30] = 1
    moments = ColorMoments((1, 40, 60), 3)
    moments.set_palette(torch.tensor([[0.0], [1], [5]]), 1)
    with torch.no_grad():
        _, found, absent = moments(torch.from_numpy(frame)).view(3, 10).numpy()
    rows, columns = np.nonzero(frame[0, 0])
    y, x = (rows + 0.5) / 20 - 1, (columns + 0.5) / 30 - 1
    dy, dx, size = y - y.mean(), x - x.mean(), y.var() + x.var() + 0.01
    spread = [(dy ** (2 - n) * dx**n).mean() / size for n in range(3)]
    skew = [(dy ** (3 - n) * dx**n).mean() / size**1.5 for n in range(4)]
    area = np.sqrt(len(rows) / 2400)
    np.testing.assert_allclose(found, [area, y.mean(), x.mean(), *spread, *skew], atol=0.05)
    assert np.isfinite(absent).all() and absent[0] < 0.01


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_palette_has_a_tiny_object_among_many_shades(scale):
    frames = 0.5 + 0.05 * torch.randn(20, 3, 64, 64, generator=torch.manual_seed(0))
    frames[:, :, 3, 3:5] = torch.tensor([1.0, 0, 0])[:, None]
    colors, _ = find_palette(scale * frames, 8)
    assert torch.cdist(colors / scale, torch.tensor([[1.0, 0, 0]])).min() < 0.01


@pytest.mark.long
@pytest.mark.parametrize(("history", "low", "high"), [(1, 0.95, 1.01), (0, 0, 0.8)])
def test_history_shows_a_camera_clone_what_moves(history, low, high):
    run = demotools.clone(recorded(Drifter), "c", seed=0, updates=99, head="keys", history=history)
    assert low <= score(run, Drifter) <= high


@pytest.mark.long
@pytest.mark.parametrize("options", [{"head": "gaussian"}, {"chunk": 1}, {"mixture": 2}])
def test_two_cameras_beside_a_vector_under_each_head(options):
    frozen = [{"sensor": 0}, {"sensor": 2}]
    given = config(policy={"frozen_cameras": frozen, "history": 0}, network_settings={})
    run = demotools.clone(recorded(TwoViews), "c", seed=0, updates=300, config=given, **options)
    assert saved_policy(run).cameras.sensors == [0, 2]
    assert score(run, TwoViews) > 0.7


@pytest.mark.long
@pytest.mark.parametrize(("task", "cnn"), [(Speckles, "simple"), (TwoViews, None)])
def test_a_cnn_is_kept_only_where_it_helps_and_the_saved_config_trains_the_same(task, cnn):
    run = demotools.clone(recorded(task, 100), "c", seed=0, updates=300)
    assert {each.cnn for each in saved_policy(run).config.frozen_cameras} == {cnn}
    assert ("left out" in run["choices"][0]) == (cnn is None)
    assert score(run, task) > 0.85
    if not cnn:
        again = demotools.train("results/c/configuration.yaml", run_id="again")
        assert score(again, task) > 0.85


def test_the_cnn_that_a_config_names_is_trained_whole_under_a_gaussian_head():
    named = config(network_settings={"vis_encode_type": "simple"})
    for head, frozen in [("gaussian", 0), ("keys", 1)]:
        run = demotools.clone(
            recorded(Drifter, 3, f"{head}.demo"), head, config=named, head=head, updates=5
        )
        assert len(saved_policy(run).cameras) == frozen


@pytest.mark.long
@pytest.mark.parametrize("trainer", ["residual", "ppo", "sac", "poca"])
@pytest.mark.parametrize("head", ["keys", "gaussian"])
def test_rl_trains_on_from_a_camera_clone_and_leaves_its_encoder_alone(trainer, head):
    clone = saved_policy(demotools.clone(recorded(Drifter, 5), "c", updates=20, head=head))
    small = {"batch_size": 32, "buffer_size": 64}
    small |= {"buffer_init_steps": 32} if trainer in ("sac", "residual") else {}
    signals = {"extrinsic": {}, "gail": {"demo_path": "e.demo"}, "curiosity": {}}
    settings = config(trainer, hyperparameters=small, reward_signals=signals, max_steps=130)
    tuned = saved_policy(demotools.train(settings, Drifter, "rl", agents=2, initialize_from="c"))
    assert all(map(torch.equal, tuned.cameras.parameters(), clone.cameras.parameters()))
    assert len(tuned.cameras) == 1


def test_frozen_cameras_need_recordings_and_images():
    settings = config(policy={"frozen_cameras": [{"sensor": 1}]})
    with pytest.raises(DemotoolsError, match="fitted to recordings"):
        demotools.train(settings, TwoViews, "rl")
    with pytest.raises(DemotoolsError, match=r"images are the sensors \[0, 2\]"):
        demotools.clone(recorded(TwoViews, 2), "c", config=settings)


def test_a_clone_knows_its_episodes_although_it_saw_only_their_features():
    run = demotools.clone(recorded(Drifter, 10), "c", updates=20)
    assert demotools.judge(demotools.load("e.demo")[:5], run["folder"])["scored_on"] == "training"
    settings = yaml.safe_load(Path("results/c/configuration.yaml").read_text())
    assert settings["behaviors"]["Drifter"]["policy"]["frozen_cameras"][0]["colors"] == 2


@pytest.mark.long
@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_a_set_larger_than_memory_trains(kind, monkeypatch):
    rng, steps = np.random.default_rng(0), 1200 // np.dtype(kind).itemsize
    Path("demos").mkdir()
    for name in "abc":
        frames = rng.integers(256, size=(steps, 48, 48, 3), dtype=np.uint8)
        frames = frames if kind is np.uint8 else rng.random(frames.shape, np.float32)
        arrays = {"camera": frames, "speed": rng.random((steps, 2), np.float32)}
        demos = demotools.Demonstrations.from_arrays(
            arrays, rng.integers(2, size=steps), episode_ends=np.arange(20, steps + 1, 20)
        )
        demos.save(f"demos/{name}.demo")
    demotools.clone(demos[:2], "imports", updates=1)
    for module, name in [
        (demo_cache, "_MAX_IMAGE_BYTES"),
        (demonstrations, "_MAX_DECODED_BYTES"),
        (demonstrations, "_VALUES_AT_ONCE"),
        (demotools.episode, "_VALUES_AT_ONCE"),
        (demotools.format.columns, "_EAGER_VALUES"),
        (camera_cnn, "_POOL_BYTES"),
        (states, "_VALUES_AT_ONCE"),
        (states, "_MAX_STATE_VALUES"),
        (goals, "_VALUES_AT_ONCE"),
        (validation, "_MAX_BYTES_CHECKED_UNASKED"),
    ]:
        monkeypatch.setattr(module, name, 2**17)
    tracemalloc.start()
    try:
        run = demotools.clone("demos", "c", updates=20, head="gaussian")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run["saved"]
    assert peak < sum(path.stat().st_size for path in Path("demos").iterdir()) / 2


@pytest.mark.long
def test_the_cnn_learns_from_a_pool_smaller_than_the_set(monkeypatch):
    monkeypatch.setattr(camera_cnn, "_POOL_BYTES", 200 * 3 * SIDE**2)
    assert (
        score(demotools.clone(recorded(Speckles, 100), "c", seed=0, updates=300), Speckles) > 0.85
    )


def test_the_palette_leaves_out_smoothed_edges_but_not_a_gray_object():
    frames = torch.ones(2, 3, 40, 40)
    frames[:, :, 9:21, 9:21], frames[:, :, 10:20, 10:20], frames[:, :, 30:34, 30:34] = 0.7, 0, 0.3
    colors, _ = find_palette(frames, 8)
    assert sorted(colors[:, 0].tolist()) == pytest.approx([0, 0.3, 1])
