"""A model's scores on recordings, against numbers worked by hand."""

import json

import numpy as np
import pytest
from support import REAL_DEMOS, SHARED, needs_shared, pair, run_cli, write_pairs

import demotools
from demotools import ActionBuffers
from demotools.report.verdict import verdict_of
from demotools.rollout.actors import FunctionActor

PRESSES = np.arange(10, 200, 20)  # Each is held for two steps.


def judged(presses, offset=0.0):
    """The recorded axis is a ramp from 0 to 0.995. The model presses for a step at `presses`."""
    keys = np.isin(np.arange(200), [*PRESSES, *PRESSES + 1])
    records = [pair([t], [(t - 1) / 200], [int(t > 0 and keys[t - 1])]) for t in range(201)]
    demos = demotools.load(write_pairs("e.demo", records, 1, [2]))

    def act(decisions):
        (time,) = decisions.observations
        return ActionBuffers(time / 200 - offset, np.isin(time, presses).astype("i4"))

    return verdict_of(demos, FunctionActor(act), np.arange(200), np.arange(0))


def test_scores_stand_beside_repeating_and_the_commonest_action():
    axis, key = judged(PRESSES[:4] - 3, offset=0.1)["actions"]
    expected = [0.1, 0.005, np.std(np.arange(200) / 200)]
    assert [axis[who] for who in ("clone", "repeat_last", "commonest")] == pytest.approx(
        expected, rel=1e-4
    )
    assert [key[who] for who in ("clone", "repeat_last", "commonest")] == pytest.approx(
        [176 / 200, 179 / 199, 0.9]
    )
    assert key["rare"] == [
        {"value": 1, "presses": 10, "recorded_rate": 0.1, "clone_rate": 0.02, "in_time": 0.4}
    ]


def test_high_accuracy_does_not_hide_a_button_that_is_never_pressed():
    verdict = judged([])
    assert (verdict["actions"][1]["clone"], verdict["rating"]) == (0.9, "poor")
    assert "branch 0 = 1" in verdict["finding"]
    assert judged([*PRESSES, *PRESSES + 1])["rating"] == "good"


def test_inspect_scores_only_episodes_that_a_run_has_not_learned_from():
    for seed, name in enumerate(["old", "new"]):
        demotools.record("Goal1DHybrid-v0", f"{name}.demo", "expert", 20, seed=seed)
    demotools.clone("old.demo", "c", seed=0, updates=90)
    demotools.merge(["old.demo", "new.demo"], "both.demo")

    def verdict(path, model="results/c"):
        return json.loads(run_cli("inspect", path, "--model", model, "--json").stdout)["verdict"]

    assert verdict("old.demo")["scored_on"] == "training"
    assert verdict("old.demo")["rating"] == "unknown"
    assert verdict("both.demo")["steps"] == demotools.load("new.demo").steps
    assert (
        verdict("new.demo", "results/c/Goal1DHybrid.onnx")["actions"]
        == verdict("new.demo")["actions"]
    )
    assert "repeat last" in run_cli("inspect", "new.demo", "--model", "results/c").stdout


def test_a_recording_without_a_valid_choice_is_refused():
    write_pairs("e.demo", [pair([t], discrete=[5]) for t in range(20)], branches=[3])
    result = run_cli("clone", "e.demo", "--run-id", "c")
    assert (result.exit_code, "e.demo has no action to learn" in result.stderr) == (1, True)


@needs_shared
def test_ml_agents_own_model_is_scored():
    verdict = demotools.judge(REAL_DEMOS / "bolasDemo3.demo", SHARED / "real/onnx/Bolas_2.onnx")
    assert (verdict["scored_on"], verdict["steps"]) == ("unknown", 887)
    assert verdict["actions"][0]["clone"] > verdict["actions"][0]["repeat_last"]
