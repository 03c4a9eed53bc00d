"""The recorded action is the one that was played, and what we write works in its own tool."""

import json
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow.parquet as pq
import pygame
import pytest
import zarr
from foreign import STORES_AND_TABLE, imported
from gymnasium import spaces
from toys import BOX, Shown

import demotools
from demotools import DemoRecorder, DemotoolsError
from demotools.rollout.human.devices import Devices

SEEN = np.zeros((13, 1), "f4")
TORQUE, TURN = spaces.Box(-2, 2, (1,)), spaces.Discrete(3, start=-1)


@pytest.fixture(autouse=True)
def minari_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def stored_actions(to):
    """As that format's own library reads them."""
    name = {"imitation": "x.npz", "robomimic": "x.hdf5", "zarr": "x.zarr"}.get(to, "x-v0")
    demotools.convert("a.demo", name, to=to)
    if to == "robomimic":
        with h5py.File(name) as file:
            return file["data/demo_0/actions"][:]
    return {
        "imitation": lambda: np.load(name)["acts"],
        "zarr": lambda: zarr.open_group(name)["data/action"][:],
        "minari": lambda: minari.load_dataset(name)[0].actions,
        "lerobot": lambda: pq.read_table(f"{name}/data")["action"].to_pylist(),
    }[to]()


WRAPPED = {
    "clipped": (TORQUE, gym.wrappers.ClipAction, [[5.0], [-0.5], [-9.0]]),
    "sticky": (TURN, lambda env: gym.wrappers.StickyAction(env, 0.5), [-1, 0, 1]),
    "numbered from -1": (TURN, lambda env: env, [1, -1, 0]),
}


@pytest.mark.parametrize("to", ["imitation", "robomimic", "zarr", "minari", "lerobot"])
@pytest.mark.parametrize(("space", "wrap", "asked"), WRAPPED.values(), ids=WRAPPED)
def test_each_format_gets_what_reached_the_environment(to, space, wrap, asked):
    with DemoRecorder(wrap(task := Shown(BOX, SEEN, space)), "a.demo") as env:
        env.reset(seed=0)
        for action in asked * 4:
            env.step(np.asarray(action, space.dtype)[()])
    assert np.ravel(stored_actions(to)).tolist() == np.ravel(task.played).tolist()


@pytest.mark.parametrize(("space", "wrap", "asked"), WRAPPED.values(), ids=WRAPPED)
def test_record_stores_what_reached_the_environment(space, wrap, asked):
    script = iter(asked * 4)
    env = wrap(task := Shown(BOX, SEEN, space))
    demotools.record(env, "a.demo", lambda _: np.asarray(next(script), space.dtype), 1, seed=0)
    assert np.ravel(stored_actions("imitation")).tolist() == np.ravel(task.played).tolist()


@pytest.mark.parametrize("store", STORES_AND_TABLE)
def test_choices_below_zero_need_their_environment(store):
    path = store({"obs": SEEN[:3], "actions": np.array([-1, 1, 0])})
    with pytest.raises(DemotoolsError, match="unclear what its choices are; pass --env"):
        imported(path)
    assert imported(path, env=Shown(BOX, SEEN, TURN)).actions.discrete.tolist() == [[0], [2], [1]]


def test_a_clone_answers_in_the_environments_numbering():
    demotools.record(Shown(BOX, SEEN, TURN), "a.demo", lambda _: -1, 4)
    demotools.clone("a.demo", "run", updates=200, seed=0)
    assert demotools.load_policy("results/run").act(SEEN[0]) == -1


def test_a_trigger_goes_from_0_at_rest_and_an_unplugged_pad_holds_nothing(monkeypatch):
    def after(kind, **fields):
        monkeypatch.setattr(pygame.event, "get", lambda: [pygame.event.Event(kind, fields)])
        devices.poll()
        return devices.axis(f"stick {fields.get('axis', 0)}")

    devices = Devices()
    assert [after(pygame.JOYAXISMOTION, axis=5, value=v) for v in (-1, 1, -1)] == [0, 1, 0]
    assert after(pygame.JOYAXISMOTION, axis=0, value=-1) == -1
    assert after(pygame.JOYDEVICEREMOVED) == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("Pendulum-v1", g=2.0, max_episode_steps=9),
        lambda: gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=9)),
        lambda: gym.make("FrozenLake-v1", is_slippery=False, map_name="8x8"),
        lambda: gym.make("Blackjack-v1"),
    ],
)
def test_the_environment_that_minari_recovers_replays_the_dataset(make):
    with DemoRecorder(make(), "a.demo") as env:
        env.reset(seed=3)
        env.action_space.seed(0)
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    demotools.convert("a.demo", "x-v0")
    dataset = minari.load_dataset("x-v0")
    env, episode = dataset.recover_environment(), dataset[0]
    steps = [env.reset(seed=3), *map(env.step, episode.actions)]
    for index, (seen, *_) in enumerate(steps):
        stored = episode.observations
        stored = (
            {k: v[index] for k, v in stored.items()} if isinstance(stored, dict) else stored[index]
        )
        flat = [spaces.flatten(dataset.observation_space, each) for each in (seen, stored)]
        assert np.allclose(*flat, atol=1e-5)
    assert any(steps[-1][2:4])


def test_an_environment_that_cannot_be_made_again_is_not_named(caplog):
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: -reward)
    demotools.record(env, "a.demo", "random", 1)
    demotools.convert("a.demo", "x-v0")
    assert minari.load_dataset("x-v0").spec.env_spec is None
    assert "TransformReward" in caplog.text


def test_lerobot_gets_quantiles_and_a_feature_that_its_policies_take():
    demotools.record("Pendulum-v1", "a.demo", "random", 1, seed=0)
    actions = stored_actions("lerobot")
    statistics = json.loads(Path("x-v0/meta/stats.json").read_text())
    for key, share in [("q01", 0.01), ("q50", 0.5), ("q99", 0.99)]:
        assert statistics["action"][key] == pytest.approx([np.quantile(actions, share)], abs=0.02)
    assert "observation.environment_state" in statistics


@pytest.mark.parametrize("to", ["minari", "lerobot"])
def test_a_loaded_set_converts_as_its_file_does(to):
    demotools.record("Pendulum-v1", "a.demo", "random", 1, env_kwargs={"g": 3})
    demotools.convert("a.demo", "file/x-v0", to=to)
    demotools.convert(demotools.load("a.demo"), "loaded/x-v0", to=to)
    name = "data/metadata.json" if to == "minari" else "meta/info.json"
    first, second = (json.loads(Path(f, "x-v0", name).read_text()) for f in ("file", "loaded"))
    key = "env_spec" if to == "minari" else "fps"
    assert first[key] == second[key]
