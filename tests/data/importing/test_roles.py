"""What each array is taken for. Nothing from the future is a sensor, and a mask is a mask."""

import io
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from foreign import (
    STORES,
    STORES_AND_TABLE,
    assert_observations,
    hdf5,
    imported,
    next_rows,
    table,
    walks,
    zarr_store,
)
from PIL import Image
from support import run_cli

import demotools
from demotools import Demonstrations, DemotoolsError

any_store = pytest.mark.parametrize("store", STORES)
any_format = pytest.mark.parametrize("store", STORES_AND_TABLE)


@any_format
@pytest.mark.parametrize(
    "name", ["next_obs", "obs_next", "next_observations", "obs_tp1", "nextObs"]
)
def test_the_next_observation_is_no_sensor(store, name):
    arrays, seen = walks(5)
    demos = imported(store(arrays | {name: next_rows(seen)}))
    assert len(demos.observations) == 1
    assert_observations(demos, seen)


@any_format
@pytest.mark.parametrize("name", ["returns_to_go", "next_action", "future_state", "advantages"])
def test_what_is_not_yet_known_is_left_out_and_named(store, name, caplog):
    demos = imported(store(walks(5)[0] | {name: np.arange(5.0)}))
    assert demos.spec.observation_shapes == [(2,)]
    assert f"{name}" in caplog.text


def test_an_array_that_runs_a_step_ahead_is_asked_about():
    arrays, seen = walks(9)
    path = zarr_store(arrays | {"result": next_rows(seen)})
    with pytest.raises(DemotoolsError, match=r"one step ahead.*--role data/result=next"):
        imported(path)
    assert_observations(imported(path, roles={"data/result": "next:data/obs"}), seen)


MASKS = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 0]])
CHOICES = {"obs": np.eye(3, dtype="f4"), "actions": np.array([0, 1, 0])}


@any_format
@pytest.mark.parametrize("name", ["action_mask", "action_masks", "avail_actions"])
def test_a_mask_is_a_mask_and_tells_the_number_of_choices(store, name):
    demos = imported(store(CHOICES | {name: MASKS}))
    assert demos.spec.observation_shapes == [(3,)]
    assert demos.action_masks.tolist() == (MASKS == 1).tolist()


@pytest.mark.parametrize("name", ["obs/action_mask", "infos/action_mask"])
def test_a_mask_among_the_observations_or_infos_holds(name):
    arrays = {"obs/board": CHOICES["obs"], "actions": CHOICES["actions"], name: MASKS}
    assert imported(hdf5(arrays)).action_masks.tolist() == (MASKS == 1).tolist()


def test_from_arrays_finds_the_mask_in_a_dict():
    seen = {"board": CHOICES["obs"], "action_mask": MASKS}
    demos = Demonstrations.from_arrays(seen, CHOICES["actions"])
    assert demos.action_masks.tolist() == (MASKS == 1).tolist()


@any_format
def test_any_names_convert_once_roles_are_given(store):
    arrays = {"q": [[1.0], [2]], "dq": [[3.0], [4]], "u": [[0.5], [1]], "gain": [7, 8]}
    with pytest.raises(DemotoolsError, match=r"dq.*--role"):
        imported(path := store(arrays))
    roles = {"q": "sensor:arm", "dq": "sensor:arm", "u": "continuous", "gain": "reward"}
    prefix = "data/" * (store is zarr_store)
    demos = imported(path, roles={prefix + name: role for name, role in roles.items()})
    assert demos.spec.sensor_names == ["arm"]
    assert demos.observations[0][:2].tolist() == [[1, 3], [2, 4]]
    assert (demos.actions.continuous.tolist(), demos.rewards.tolist()) == ([[0.5], [1]], [7, 8])


@any_format
def test_two_arrays_for_one_role_are_refused(store):
    with pytest.raises(DemotoolsError, match=r"could each hold the reward.*=ignore"):
        imported(store(walks(3)[0] | {"rew": [1, 2, 3]}))


@pytest.mark.parametrize(
    ("roles", "message"), [({"obs": "eyes"}, "no role"), ({"ob": "sensor"}, "no array 'ob'.*obs")]
)
def test_a_wrong_role_is_refused(roles, message):
    with pytest.raises(DemotoolsError, match=message):
        imported(hdf5(walks(3)[0]), roles=roles)


def test_the_command_prints_each_array_and_its_role():
    hdf5(walks(3)[0] | {"force": [1, 2, 3], "note": [0]})
    printed = run_cli("convert", "in.hdf5", "out.demo", "--role", "force=sensor:touch").stdout
    lines = {line.split()[0]: line for line in printed.splitlines() if line.strip()}
    assert "touch" in lines["force"]
    assert "left out" in lines["note"]
    assert "1 continuous" in lines["actions"]


def jpegs(frames):
    """As ALOHA stores them: in OpenCV's order of colors, and padded with zeros."""
    files = np.zeros((len(frames), 2000), np.uint8)
    for row, frame in zip(files, frames, strict=True):
        Image.fromarray(frame[..., ::-1]).save(file := io.BytesIO(), "JPEG", quality=95)
        row[: file.tell()] = np.frombuffer(file.getvalue(), np.uint8)
    return files


@pytest.mark.parametrize("is_compressed", [False, True])
def test_alohas_folder_is_read_by_default(is_compressed):
    for index, steps in enumerate([3, 2]):
        frames = np.tile(np.uint8([200, 100, 20]), (steps, 24, 32, 1))
        arrays = {
            "action": np.full((steps, 14), index / 2),
            "observations/qpos": np.ones((steps, 14)),
            "observations/images/top": jpegs(frames) if is_compressed else frames,
        }
        hdf5(arrays, f"task/episode_{index}.hdf5", sim=False, compress=is_compressed)
    demos = imported("task")
    assert demos.lengths.tolist() == [3, 2]
    assert demos.spec.sensor_names == ["images.top", "qpos"]
    assert demos.actions.continuous[:, 0].tolist() == [0, 0, 0, 0.5, 0.5]
    assert np.asarray(demos.observations[0])[4, :, 5, 5] == pytest.approx([200, 100, 20], abs=3)


@pytest.mark.parametrize("name", ["obs", "actions"])
def test_a_missing_chunk_is_not_read_as_zeros(name):
    Path(zarr_store(walks(12)[0]), f"data/{name}/1.0").unlink()
    with pytest.raises(DemotoolsError, match=f"chunks of data/{name} are missing"):
        imported("in.zarr")


def test_a_missing_chunk_is_found_in_a_zip_and_in_a_store_of_ours():
    demotools.convert(hdf5(walks(12)[0]), "ours.zarr")
    Path("ours.zarr/data/action/0.0").unlink()
    for path in ("ours.zarr", shutil.make_archive("ours", "zip", "ours.zarr")):
        with pytest.raises(DemotoolsError, match="chunks of data/action are missing"):
            imported(path)


def test_rewards_of_zero_that_a_store_left_out_are_read():
    root = zarr.open_group(zarr_store(walks(12)[0]), mode="a")
    root["data/rewards"][:8] = 0
    assert imported("in.zarr").rewards.tolist() == [0] * 8 + [1] * 4


@pytest.mark.parametrize("chunks", [None, (4, 2)])
def test_hdf5_values_that_were_never_written_are_not_read_as_zeros(chunks):
    with h5py.File(hdf5({"actions": np.ones(12)}), "a") as file:
        seen = file.create_dataset("obs", (12, 2), "f4", chunks=chunks)
        if chunks:
            seen[:4] = 1
    with pytest.raises(DemotoolsError, match=r"obs cannot be read .*never written"):
        imported("in.hdf5")


def test_an_empty_cell_is_not_read_as_zero():
    lines = Path(table({"obs": [[1, 2], [3, 4]], "actions": [0.5, 1]})).read_text()
    Path("in.csv").write_text(lines.replace("4", ""))
    with pytest.raises(DemotoolsError, match="line 3 has nothing in the column 'obs_1'"):
        imported("in.csv")


@any_store
def test_arrays_of_unequal_length_are_refused(store):
    arrays, _ = walks(9)
    with pytest.raises(DemotoolsError, match="6 rows, but there are 9 actions"):
        imported(store(arrays | {"obs": arrays["obs"][:6]}))


def test_a_file_of_a_folder_that_lacks_an_array_is_refused():
    arrays, _ = walks(3)
    hdf5(arrays, "set/episode_0.hdf5")
    hdf5({name: arrays[name] for name in ("obs", "actions")}, "set/episode_1.hdf5")
    with pytest.raises(DemotoolsError, match="an episode lacks rewards"):
        imported("set")
