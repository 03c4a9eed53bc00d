import json

import numpy as np
import pytest
from support import REAL_DEMOS, SHARED, needs_shared

import demotools
from demotools.format.reader import as_floats

pytestmark = needs_shared
EXPECTED = json.loads((SHARED / "real/expected.json").read_text()) if REAL_DEMOS.is_dir() else {}


def weighted(parts):
    rows = np.concatenate(parts).astype(np.float64)
    return float(rows.sum(axis=tuple(range(1, rows.ndim))) @ (1 + np.arange(len(rows)) % 7))


def near(value, tolerance=1e-5):
    return pytest.approx(value, rel=tolerance, abs=1e-3)  # The figures have three decimals.


@pytest.mark.parametrize("name", [name for name in EXPECTED if "refused" not in EXPECTED[name]])
def test_loads_as_an_independent_reader_does(name):
    expected, demos = EXPECTED[name], demotools.load(REAL_DEMOS / name)
    episodes, actions = demos.episodes, demos.spec.action_spec
    assert (len(episodes), sum(map(len, episodes))) == (expected["episodes"], expected["steps"])
    assert actions.continuous_size == expected["continuous_size"]
    assert list(actions.discrete_branches) == expected["discrete_branches"]
    assert list(map(list, demos.spec.observation_shapes)) == expected["observation_shapes"]
    if not episodes:
        return
    assert weighted([e.actions.continuous for e in episodes]) == near(
        expected["weighted_continuous"]
    )
    assert weighted([e.actions.discrete for e in episodes]) == near(expected["weighted_discrete"])
    assert weighted([e.rewards for e in episodes]) == near(expected["weighted_rewards"])
    for index, total in enumerate(expected["weighted_observations"]):
        tolerance = 0.01 if len(expected["observation_shapes"][index]) == 3 else 1e-5
        seen = [as_floats(episode.observations[index][:-1]) for episode in episodes]
        assert weighted(seen) == near(total, tolerance)


def test_a_git_lfs_pointer_says_how_to_fetch_the_file():
    with pytest.raises(demotools.DemotoolsError, match=r"MediumCuriosity3.*git lfs pull"):
        demotools.load(REAL_DEMOS / "MediumCuriosity3.demo")


@pytest.mark.parametrize("name", ["Expert3DBall", "bolasDemo3", "bare_archer"])
def test_rewriting_the_messages_keeps_each_action_beside_its_observation(name):
    from demotools.format.demo_file import DemoFile

    path = REAL_DEMOS / f"{name}.demo"
    header = DemoFile.open(path).header
    _, pairs, _ = demotools.load_demonstration(path)
    demotools.write_demo("copy.demo", header.meta, header.brain, pairs)
    original, copy = demotools.load(path), demotools.load("copy.demo")
    np.testing.assert_array_equal(copy.actions.continuous, original.actions.continuous)
    np.testing.assert_array_equal(copy.actions.discrete, original.actions.discrete)


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name].get("steps")])
def test_gets_a_verdict_and_a_model_or_a_clear_refusal(name):
    if name == "Level2CatMdoel_22.demo":  # Each of its choices is outside its branch.
        with pytest.raises(demotools.DemotoolsError, match=f"{name} has no action to learn"):
            demotools.clone(REAL_DEMOS / name, "c")
        return
    spec = demotools.load(REAL_DEMOS / name).spec
    # Fewer than 100 updates make no pilot run, which for cameras would take minutes in all.
    updates = 4 if any(len(shape) == 3 for shape in spec.observation_shapes) else 100
    (report,) = demotools.clone(REAL_DEMOS / name, "c", seed=0, updates=updates)[
        "behaviors"
    ].values()
    assert np.isfinite(report["validation"]["loss"])
    assert report["verdict"]["rating"] in ("good", "poor", "unknown")
    assert report["model"]
