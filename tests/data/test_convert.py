import io
import json
import zipfile
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from recordings import contents, episodes_of, recordings, steps_of
from support import ROOT, run_cli, run_python
from toys import Camera, TwoSensors

import demotools
from demotools import DemotoolsError, Ending
from demotools.format.demo_file import DemoFile

HYBRID = ROOT / "demos/1DTestHybrid.demo"


@pytest.fixture(autouse=True)
def minari_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("name", "to"),
    [
        ("x.npz", None),
        ("x.hdf5", None),
        ("x-v0", None),
        ("x.demo", "mlagents"),
        ("x.zarr", None),
        ("x", "lerobot"),
        ("x", "lerobot-v2"),
    ],
)
@settings(max_examples=30)
@given(write=recordings())
def test_round_trips_are_exact(name, to, write):
    demotools.convert(write("a.demo"), name, to=to, force=True)
    demotools.convert(name, "back.demo", force=True)
    assert contents("back.demo") == contents("a.demo")


@settings(max_examples=15)
@given(recordings())
def test_any_format_converts_to_any_other(write):
    chain = [write("a.demo"), "x.hdf5", "x.npz", "x-v0", "y.hdf5", "y-v0", "y.npz", "back.demo"]
    for source, target in zip(chain, chain[1:], strict=False):  # noqa: RUF007
        demotools.convert(
            source, target, to="mlagents" if target == "back.demo" else None, force=True
        )
    assert contents("back.demo") == contents("a.demo")


def test_mlagents_gets_each_action_in_its_observations_record():
    demotools.convert(HYBRID, "out.demo", to="mlagents")
    episode = demotools.load(HYBRID).episodes[0]
    _, pairs, count = demotools.load_demonstration("out.demo")
    stored = [list(pair.action_info.continuous_actions) for pair in pairs[: len(episode)]]
    assert stored == episode.actions.continuous.tolist()
    assert DemoFile.open(Path("out.demo")).header.meta.number_steps == count
    assert all(pair.action_info.discrete_actions for pair in pairs[:-1])


@settings(max_examples=20)
@given(recordings())
def test_minari_opens_what_we_write(write):
    demotools.convert(write("a.demo"), "ours-v1", force=True)
    demos, dataset = demotools.load("a.demo"), minari.load_dataset("ours-v1")
    assert (dataset.total_episodes, dataset.total_steps) == (len(demos.episodes), demos.steps)
    for ours, theirs in zip(demos.episodes, dataset.iterate_episodes(), strict=True):
        np.testing.assert_array_equal(theirs.rewards, ours.rewards)
        assert (
            theirs.terminations[-1] == (ours.ending is Ending.TERMINATED) != theirs.truncations[-1]
        )
        seen = theirs.observations
        first = {key: rows[0] for key, rows in seen.items()} if isinstance(seen, dict) else seen[0]
        assert dataset.observation_space.contains(first)


def test_minari_gets_actions_in_the_environments_units():
    demotools.record("Pendulum-v1", "a.demo", lambda _: [1.5], 1, seed=0)
    demotools.convert("a.demo", "pendulum-v0")
    dataset = minari.load_dataset("pendulum-v0")
    assert (dataset[0].actions == 1.5).all() and dataset.action_space.high == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize(
    "env", ["CartPole-v1", "Pendulum-v1", "Salvage-v0", "Blackjack-v1", TwoSensors, Camera]
)
def test_we_open_what_minari_collects_as_our_recorder_records_it(env, data_format):
    env = gym.make(env) if isinstance(env, str) else env()
    recorder = demotools.DemoRecorder(env, "direct.demo")
    collector = minari.DataCollector(recorder, record_infos=True, data_format=data_format)
    env.action_space.seed(0)
    for seed in range(12):  # More than ten, which sort wrongly as text.
        collector.reset(seed=seed)
        while not any(collector.step(env.action_space.sample())[2:4]):
            pass
    collector.create_dataset("theirs-v0")
    collector.close()
    demotools.convert("theirs-v0", "converted.demo")
    direct, converted = episodes_of("direct.demo"), episodes_of("converted.demo")
    if isinstance(env, Camera):  # Minari stores JPEG.
        for ours, theirs in zip(direct, converted, strict=True):
            ((_, exact),), ((_, lossy),) = ours.pop("observations"), theirs.pop("observations")
            np.testing.assert_allclose(lossy, exact, atol=6)
    assert converted == direct


def robomimic(path="theirs.hdf5", next_obs=True):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": {}})
        for number in (10, 2):
            demo = data.create_group(f"demo_{number}")
            demo["actions"] = [[0.25], [0.5], [0.75]]
            demo["rewards"], demo["dones"] = [0.0, 1, 1], [0, 1, number == 2]
            for group, offset in [("obs", 0), *[("next_obs", 1)] * next_obs]:
                demo[f"{group}/arm"] = np.arange(3.0)[:, None] + number + offset
                demo[f"{group}/view_image"] = np.broadcast_to(np.uint8([1, 2, 3]), (3, 6, 5, 3))
        file["mask/valid"] = np.array([b"demo_10"])
    return path


def test_robomimic_files_load_in_order_of_number_and_whole():
    demotools.convert(robomimic(), "out.demo")
    assert steps_of("out.demo") == [
        ([2, 3, 4, 5], [0.25, 0.5, 0.75], [0, 1, 1], "terminated"),
        ([10, 11, 12, 13], [0.25, 0.5, 0.75], [0, 1, 1], "unfinished"),
    ]
    demos = demotools.load("out.demo")
    assert (demos.behavior, demos.spec.observation_shapes) == ("Lift", [(1,), (3, 6, 5)])
    assert demos.observations[1][0][:, 0, 0].tolist() == [1, 2, 3]


def test_robomimic_splits_and_missing_next_obs(caplog):
    demotools.convert(robomimic(next_obs=False), "out.demo", split="valid")
    assert [observations for observations, *_ in steps_of("out.demo")] == [[10, 11, 12, 12]]
    assert "is repeated" in caplog.text
    with pytest.raises(DemotoolsError, match="splits are: valid"):
        demotools.convert("theirs.hdf5", "other.demo", split="train")


def test_what_we_write_has_robomimics_layout():
    demotools.convert(robomimic(), "a.demo")
    demotools.convert("a.demo", "ours.hdf5")
    with h5py.File("ours.hdf5") as ours, h5py.File("theirs.hdf5") as theirs:
        assert (ours["data"].attrs["total"], ours["data/demo_0"].attrs["num_samples"]) == (6, 3)
        assert json.loads(ours["data"].attrs["env_args"])["env_name"] == "Lift"
        for name in ("actions", "rewards", "obs/arm", "next_obs/arm", "obs/view_image"):
            np.testing.assert_array_equal(ours["data/demo_0"][name], theirs["data/demo_2"][name])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda demo: demo.update(rewards=h5py.ExternalLink("other.hdf5", "/x")), "is a link"),
        (
            lambda demo: demo.create_dataset("rewards", (3,), "u1", external=[("a.txt", 0, 3)]),
            "other files",
        ),
        (
            lambda demo: demo.create_dataset("rewards", (10**12,), "f4", chunks=True),
            "past the limit",
        ),
        (lambda demo: demo.update(rewards=[1.0]), "shape of rewards"),
        (lambda demo: (demo.pop("obs"), demo.update(rewards=demo["dones"])), "lacks obs/"),
    ],
)
def test_bad_hdf5_is_refused_and_leaves_no_output(spoil, message):
    with h5py.File(robomimic(), "a") as file:
        del file["data/demo_10/rewards"]
        spoil(file["data/demo_10"])
    for output in ("out.demo", "out-v0"):
        with pytest.raises(DemotoolsError, match=f"theirs.hdf5 cannot be read.*{message}"):
            demotools.convert("theirs.hdf5", output)
    assert [path.name for path in Path().iterdir()] == ["theirs.hdf5"]


def test_npz_has_a_row_per_step():
    demotools.convert(HYBRID, "out.npz")
    arrays, demos = np.load("out.npz"), demotools.load(HYBRID)
    np.testing.assert_array_equal(arrays["obs_0"], demos.observations[0][demos.observation_rows])
    np.testing.assert_array_equal(arrays["discrete_actions"], demos.actions.discrete)
    assert arrays["terminated"].sum() == len(arrays["final_obs_0"]) == len(demos.episodes)


@pytest.mark.parametrize(
    "arrays",
    [
        {
            "observations": [1, 2, 5],
            "next_observations": [2, 3, 6],
            "terminals": [0, 1, 0],
            "timeouts": [0, 0, 1],
        },
        {
            "obs": [1, 2, 3, 5, 6],
            "dones": [0, 1, 1],
            "truncated": [0, 0, 1],
            "infos": np.array([{}] * 3),
        },
    ],
)
def test_npz_under_other_usual_names(arrays):
    np.savez("in.npz", actions=[0.5, 0.25, -1], rewards=[1, 2, 3], **arrays)
    demotools.convert("in.npz", "out.demo")
    assert steps_of("out.demo") == [
        ([1, 2, 3], [0.5, 0.25], [1, 2], "terminated"),
        ([5, 6], [-1], [3], "truncated"),
    ]


def test_npz_never_unpickles_nor_believes_a_huge_shape():
    np.savez("in.npz", obs=np.array([object()]), actions=[0.5])
    with pytest.raises(DemotoolsError, match="pickled ones are not read"):
        demotools.convert("in.npz", "out.demo")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**13,)}
    )
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("obs.npy", header.getvalue())
    with pytest.raises(DemotoolsError, match="more values than it holds"):
        demotools.convert("in.npz", "out.demo")


@pytest.mark.parametrize("name", ["x.npz", "x.hdf5", "x.csv", "x.demo", "x.txt", "x.bin"])
@pytest.mark.parametrize("data", [b"", b"PK\x03\x04 and so on", bytes(range(256))])
def test_a_file_of_another_kind_gets_one_message(name, data):
    Path(name).write_bytes(data)
    with pytest.raises(DemotoolsError, match=name):
        demotools.convert(name, "out.demo")


def test_minari_replaces_only_its_own_data_and_only_by_force():
    assert run_cli("convert", HYBRID, "set-v0").exit_code == 0
    Path("set-v0/notes.txt").write_text("mine")
    assert "--force" in run_cli("convert", HYBRID, "set-v0").stderr
    assert run_cli("convert", HYBRID, "-o", "set-v0", "--force").exit_code == 0
    assert Path("set-v0/notes.txt").read_text() == "mine"
    assert "holds the input" in run_cli("convert", "set-v0", "set-v0", "--force").stderr
    Path("project/data").mkdir(parents=True)
    assert "no Minari dataset" in run_cli("convert", HYBRID, "project", "--force").stderr


@pytest.mark.parametrize(
    ("package", "extra", "target"),
    [("zarr", "zarr", "x.zarr"), ("pyarrow", "lerobot", "x"), ("minari", "minari", "x-v0")],
)
def test_a_missing_library_is_named_with_its_install_command(package, extra, target):
    code = f"""
        import sys, demotools
        sys.modules["{package}"] = None
        try:
            demotools.convert(r"{HYBRID}", "{target}", to="{extra}")
        except demotools.DemotoolsError as error:
            print(error)
    """
    assert f'pip install ".[{extra}]"' in run_python(code).stdout
    assert not list(Path().iterdir())
