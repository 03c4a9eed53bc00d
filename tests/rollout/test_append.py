from pathlib import Path

import numpy as np
import pytest
from support import pair, run_cli, write_pairs

import demotools
from demotools import DemotoolsError


@pytest.mark.parametrize("task", ["Goal1DHybrid-v0", "Goal1DCamera-v0"])
@pytest.mark.parametrize("workers", [1, 2])
def test_appending_equals_merging(task, workers):
    for seed in (0, 1):
        for name, append in [(f"{seed}.demo", False), ("both.demo", True)]:
            demotools.record(
                task, name, "expert", 3, seed=seed, append=append, num_envs=workers if seed else 1
            )
    both, parts = demotools.load("both.demo"), demotools.load(["0.demo", "1.demo"])
    np.testing.assert_array_equal(both.observations[0], parts.observations[0])
    np.testing.assert_array_equal(both.actions.continuous, parts.actions.continuous)
    assert demotools.validate("both.demo")["findings"] == []


def test_an_open_episode_does_not_run_on_into_the_next():
    write_pairs("x.demo", [pair([0, 1, 1], [0.5])] * 3, 1)
    demotools.record("Goal1DContinuous-v0", "x.demo", "expert", 1, append=True)
    first, second = demotools.load("x.demo").episodes
    assert (len(first), first.ending, second.ending) == (2, "unfinished", "terminated")


def test_a_file_that_cannot_go_on_is_left_as_it_is():
    demotools.record("Goal1DContinuous-v0", "x.demo", "expert", 2)
    demotools.convert("x.demo", "same.demo", to="mlagents")
    Path("cut.demo").write_bytes(Path("x.demo").read_bytes()[:-45])
    for name, task, message in [
        ("x.demo", "Goal1DHybrid-v0", "does not fit"),
        ("same.demo", "Goal1DContinuous-v0", "in another way"),
        ("cut.demo", "Goal1DContinuous-v0", "demotools repair"),
    ]:
        before = Path(name).read_bytes()
        result = run_cli("record", task, "-o", name, "--policy", "expert", "--append")
        assert (result.exit_code, message in result.stderr) == (1, True)
        assert Path(name).read_bytes() == before
    with pytest.raises(DemotoolsError, match="Choose one"):
        demotools.record("Goal1DContinuous-v0", "x.demo", "expert", append=True, force=True)
