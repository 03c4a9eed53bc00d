"""Minari's ids, environments and spaces. `test_convert.py` has the round trips."""

import json
from pathlib import Path

import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from recordings import contents, recordings

import demotools
from demotools import DemotoolsError


@pytest.fixture(autouse=True)
def minari_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def swing(**options):
    demotools.record("Pendulum-v1", "a.demo", "random", 1, seed=0, **options)
    return "a.demo"


def one_step(action_space, actions, observation_space=None, observations=None):
    """A dataset that Minari wrote."""
    Path("theirs-v0").mkdir()
    seen = observation_space or spaces.Box(0, 1, (1,))
    rows = observations or np.zeros((2, 1))
    buffer = EpisodeBuffer(0, None, None, rows, actions, [0.0], [True], [False], {})
    MinariStorage.new(Path("theirs-v0/data").absolute(), seen, action_space).update_episodes(
        [buffer]
    )
    return "theirs-v0"


def test_a_dataset_in_a_namespace_is_listed():
    demotools.convert(swing(), "lab/arm/swing-v2")
    assert list(minari.list_local_datasets()) == ["lab/arm/swing-v2"]
    assert minari.load_dataset("lab/arm/swing-v2").spec.namespace == "lab/arm"


def test_the_recordings_environment_is_recovered_with_its_arguments():
    demotools.convert(swing(env_kwargs={"g": 5, "max_episode_steps": 7}), "swing-v0")
    env = minari.load_dataset("swing-v0").recover_environment()
    assert (env.spec.id, env.unwrapped.g, env.spec.max_episode_steps) == ("Pendulum-v1", 5, 7)


@settings(max_examples=15)
@given(write=recordings())
def test_episodes_written_in_blocks_come_back_whole(write):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("demotools.episode._VALUES_AT_ONCE", 2)
        demotools.convert(write("a.demo"), "x-v0", force=True)
    demotools.convert("x-v0", "back.demo", force=True)
    assert contents("back.demo") == contents("a.demo")
    lengths, dataset = demotools.load("a.demo").lengths.tolist(), minari.load_dataset("x-v0")
    counts = dataset.storage.get_episode_metadata(range(len(lengths)))
    assert [each["total_steps"] for each in counts] == lengths
    assert dataset.total_steps == sum(lengths)


def test_dict_spaces_keep_their_order():
    box = spaces.Box(-1, 1, (1,))
    source = one_step(
        spaces.Dict([("throttle", box), ("brake", box)]),
        {"throttle": np.array([[1.0]]), "brake": np.array([[-1.0]])},
        spaces.Dict([("position", box), ("goal", box)]),
        {"position": np.full((2, 1), 0.25), "goal": np.full((2, 1), 0.75)},
    )
    demotools.convert(source, "out.demo")
    demos = demotools.load("out.demo")
    assert [column[0, 0] for column in demos.observations] == [0.25, 0.75]
    assert demos.actions.continuous.tolist() == [[1, -1]]


@pytest.mark.parametrize("bound", [4, np.inf])
def test_given_bounds_scale_only_actions_that_have_none(bound):
    source = one_step(spaces.Box(-bound, bound, (1,)), np.array([[2.0]]))
    demotools.convert(source, "out.demo", action_bounds=(-4, 4))
    assert demotools.load("out.demo").actions.continuous.tolist() == [[0.5]]


def test_reading_never_makes_the_environment(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("named_in_dataset.py").write_text("open('imported', 'w').close()")
    file = Path(one_step(spaces.Discrete(2), np.array([1])), "data/metadata.json")
    metadata = json.loads(file.read_text())
    del metadata["action_space"]
    spec = {"id": "A-v0", "entry_point": "named_in_dataset:A", "additional_wrappers": []}
    file.write_text(json.dumps(metadata | {"env_spec": json.dumps(spec)}))
    with pytest.raises(DemotoolsError, match="lacks 'action_space'"):
        demotools.convert("theirs-v0", "out.demo")
    assert not Path("imported").exists()


def test_a_link_into_another_file_is_refused():
    with h5py.File(
        f"{one_step(spaces.Discrete(2), np.array([1]))}/data/main_data.hdf5", "a"
    ) as file:
        del file["episode_0/rewards"]
        file["episode_0/rewards"] = h5py.ExternalLink("other.hdf5", "/x")
    with pytest.raises(DemotoolsError, match="is a link"):
        demotools.convert("theirs-v0", "out.demo")
