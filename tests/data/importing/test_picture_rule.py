"""The recorder, `convert`, `from_arrays` and `load_policy` read a picture alike."""

import numpy as np
import pytest
from foreign import STORES, imported, npz
from gymnasium import spaces
from networks import policy_of, saved
from toys import Shown

import demotools
from demotools import ActionSpec, Demonstrations, DemotoolsError, ObservationSpec

COLOR = np.random.default_rng(0).integers(256, size=(4, 3, 24, 32), dtype=np.uint8)
GRAY, ACTIONS = COLOR[:, :1], np.zeros((3, 1), "f4")
HWC = COLOR.transpose(0, 2, 3, 1)
# The source's rows, the value of white in them, and the frames that they show.
FORMS = {
    "channels last": (HWC, 255, COLOR),
    "channels first": (COLOR, 255, COLOR),
    "gray without channels": (GRAY[:, 0], 255, GRAY),
    "gray, channel last": (HWC[..., :1], 255, GRAY),
    "floats to 255": (HWC.astype("f4"), 255, COLOR),
    "integers to 255": (COLOR.astype("i8"), 255, COLOR),
    "floats to 1": ((HWC / 255).astype("f4"), 1, COLOR),
    "doubles to 1, channels first": (COLOR / 255, 1, COLOR),
    "16-bit depth": (GRAY[:, 0].astype("u2") * 257, 65535, GRAY),
    "a stack": (np.stack([HWC, HWC[::-1]], 1), 255, np.concatenate([COLOR, COLOR[::-1]], 1)),
}
any_form = pytest.mark.parametrize(("rows", "white", "frames"), FORMS.values(), ids=FORMS)


def task(rows, white):
    return Shown(spaces.Box(0, white, rows.shape[1:], rows.dtype), rows)


def assert_shows(demos, frames):
    seen = np.asarray(demos.observations[0])
    assert seen.shape == frames.shape
    assert np.allclose(seen * (1 if seen.dtype == np.uint8 else 255), frames, atol=1e-3)


@any_form
@pytest.mark.parametrize("store", STORES)
def test_convert(store, rows, white, frames):
    assert_shows(imported(store({"obs": rows, "actions": ACTIONS})), frames)


@any_form
def test_from_arrays_and_the_recorder_agree(rows, white, frames):
    demotools.record(task(rows, white), "a.demo", "random", 1)
    recorded, given = demotools.load("a.demo"), Demonstrations.from_arrays(rows, ACTIONS)
    assert_shows(recorded, frames)
    assert_shows(given, frames)
    assert recorded.spec.observation_specs[0].is_bytes == given.spec.observation_specs[0].is_bytes


@any_form
@pytest.mark.parametrize("has_env", [False, True])
def test_a_policy_acts_alike_on_each_form(rows, white, frames, has_env):
    camera = ObservationSpec(frames.shape[1:], "obs", is_bytes=True)
    path = saved(policy_of([camera], ActionSpec(1, ()), vis_encode_type="simple"))
    right = demotools.load_policy(path).act(frames)
    agent = demotools.load_policy(path, task(rows, white) if has_env else None)
    assert np.ptp(right) > 1e-4
    assert agent.act(rows) == pytest.approx(right, abs=1e-6)
    assert agent.act(rows[1]) == pytest.approx(right[1], abs=1e-6)


@pytest.mark.parametrize("frame", [HWC[0] / 127.5 - 1, HWC[0, :20], HWC[0].transpose(1, 0, 2)])
def test_a_picture_that_fits_in_no_way_gets_a_message(frame):
    camera = ObservationSpec(COLOR.shape[1:], "obs", is_bytes=True)
    agent = demotools.load_policy(saved(policy_of([camera], ActionSpec(1, ()))))
    with pytest.raises(DemotoolsError, match="does not fit the policy's sensors"):
        agent.act(frame)


def test_frames_whose_range_changes_are_refused_until_a_role_settles_it():
    rows = np.zeros((40, 24, 32, 3), "f4")
    rows[2] = 200
    path = npz({"obs": rows, "actions": np.zeros(40)})
    with pytest.raises(DemotoolsError, match=r"no one range.*obs=pixels"):
        imported(path)
    assert np.asarray(imported(path, roles={"obs": "pixels"}).observations[0])[2].min() == 200


def test_a_small_table_of_floats_stays_a_vector():
    demos = Demonstrations.from_arrays(np.random.default_rng(0).random((4, 5, 5)), ACTIONS)
    assert demos.spec.observation_shapes == [(25,)]
