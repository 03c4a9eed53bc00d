"""`edit` makes old recordings fit an agent that has changed."""

from pathlib import Path

import numpy as np
import pytest
from support import REAL_DEMOS, needs_shared, pair, run_cli, sensor, write_pairs

import demotools


def recording():
    entities = sensor([1, 2, 0, 0], [2, 2], dimension_properties=[4, 1], name="near")
    seen, forbidden = [sensor([10, 11, 12]), entities], [False, True, False, False, True]
    records = [pair(seen, [0.25, 0.5], [0, 1], action_mask=forbidden) for _ in range(3)]
    return write_pairs("in.demo", records, continuous=2, branches=(2, 3))


def test_values_and_actions_are_padded_dropped_and_reordered():
    flags = ["--sensor-values", "0=2,pad:2,0-1", "--sensor-values", "near=1,pad"]
    flags += ["--continuous", "1,pad,pad", "--branches", "1:4,pad:2", "--sensors", "0,pad:2,near"]
    assert run_cli("edit", recording(), "-o", "out.demo", *flags).exit_code == 0
    demos = demotools.load("out.demo")
    assert [rows[0].tolist() for rows in demos.observations] == [
        [12, 0, 0, 10, 11],
        [0, 0],
        [[2, 0], [0, 0]],
    ]
    assert demos.spec.action_spec == demotools.ActionSpec(3, (4, 2))
    assert demos.actions.continuous.tolist() == [[0.5, 0, 0]] * 2
    assert demos.actions.discrete.tolist() == [[1, 0]] * 2
    assert demos.action_masks[0].tolist() == [True, True, False, True, True, True]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sensor-values", "0=3"], "there are 3"),
        (["--sensor-values", "0=2-1"], "is outside"),
        (["--sensor-values", "0=pad:999999999"], "the limit"),
        (["--sensor-values", "0="], "--drop-sensor"),
        (["--sensors", "pad:999999999"], "No sensor is called"),
        (["--continuous", "first"], "'first' is no place"),
        (["--branches", "1:2"], "can only grow"),
        (["--branches", "pad"], "needs its size"),
        (["--branches", "", "--continuous", ""], "no action"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(flags, message):
    result = run_cli("edit", recording(), "-o", "out.demo", *flags)
    assert result.exit_code == 1 and message in result.stderr and not Path("out.demo").exists()


@needs_shared
@pytest.mark.parametrize("path", sorted(REAL_DEMOS.glob("*.demo"))[::4], ids=lambda p: p.stem)
def test_real_recordings_keep_each_action_with_its_observation(path):
    before = demotools.load(path)
    if not before.steps:
        pytest.skip("it has no steps")
    spec = before.spec.action_spec
    continuous, branches = (range(n)[::-1] for n in (spec.continuous_size, spec.discrete_size))
    demotools.edit(path, "o.demo", continuous=["pad", *continuous], branches=[*branches, "pad:2"])
    after = demotools.load("o.demo").actions
    np.testing.assert_array_equal(after.continuous[:, :0:-1], before.actions.continuous)
    np.testing.assert_array_equal(after.discrete[:, -2::-1], before.actions.discrete)
    assert not (after.continuous[:, 0].any() or after.discrete[:, -1].any())
