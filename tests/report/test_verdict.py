"""A model's scores on recordings, against numbers worked by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import REAL_DEMOS, SHARED, config, needs_shared, pair, run_cli, write_pairs
from toys import record_docking

import demotools
from demotools import ActionBuffers
from demotools.report.simulation import simulated_errors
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
    assert judged([*PRESSES, *PRESSES + 1])["rating"] != "poor"


def test_inspect_scores_only_episodes_that_a_run_has_not_learned_from():
    for seed, name in enumerate(["old", "new"]):
        demotools.record("Goal1DHybrid-v0", f"{name}.demo", "expert", 20, seed=seed)
    demotools.clone("old.demo", "c", seed=0, updates=90)
    demotools.merge(["old.demo", "new.demo"], "both.demo")

    def verdict(path, model="results/c"):
        return json.loads(run_cli("inspect", path, "--model", model, "--json").stdout)["verdict"]

    demotools.select("old.demo", "some.demo", episodes="0-9")
    assert verdict("some.demo")["scored_on"] == "training"
    assert verdict("some.demo")["rating"] == "unknown"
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


def verdict_on(demos, **options):
    run = demotools.clone(demos, "c", **{"seed": 0, "force": True, "updates": 90} | options)
    return next(iter(run["behaviors"].values()))["verdict"]


def recorded(episodes, env="Goal1DHybrid-v0", policy="expert", seed=0):
    demotools.record(env, "e.demo", policy, episodes, seed=seed, force=True)
    return demotools.load("e.demo")


def test_inspect_gives_the_verdict_that_the_clone_gave():
    demos = recorded(60)
    given = verdict_on("e.demo")
    assert given["rating"] == "good"
    demotools.export("results/c", "again.onnx")
    for model in ("results/c", "results/c/Goal1DHybrid.onnx", "again.onnx"):
        for recordings in ("e.demo", demos[::-1]):
            assert demotools.judge(recordings, model) == given
    trained = demotools.train(config(max_steps=16), "Goal1DHybrid-v0", "t", initialize_from="c")
    assert demotools.judge("e.demo", trained["folder"])["scored_on"] == "training"


@pytest.mark.long
@pytest.mark.parametrize("copies", [2, 10])
@pytest.mark.parametrize("episodes", [1, 2])
def test_copies_of_episodes_earn_no_good_verdict(copies, episodes, caplog):
    demos = recorded(episodes, "Salvage-v0")
    verdict = verdict_on([demos] * copies, updates=300)
    assert verdict["rating"] != "good" and verdict["episodes"] == episodes
    assert "Duplicates: episode" in caplog.text


@pytest.mark.long
@pytest.mark.parametrize("told_by", ["returns", "marks"])
def test_failed_takes_that_a_clone_ignores_do_not_count_against_it(told_by):
    good = recorded(60)
    bad = recorded(40, policy=lambda seen: (-0.9 * seen[1:2], [int(seen[2] < 0)]), seed=1)
    demos = demotools.load([good, bad])
    if told_by == "marks":
        demos = replace(demos, rewards=0 * demos.rewards, marks=(1,) * 60 + (-1,) * 40)
    verdict = verdict_on(demos, updates=400, return_weight=12)
    assert demotools.evaluate("results/c", "Goal1DHybrid-v0", 20)["success_rate"] == 1
    assert verdict["rating"] != "poor" and verdict["explained"] > 0.95


def test_actions_that_follow_from_nothing_are_poor():
    demos = recorded(60)
    shuffled = demos.actions[np.random.default_rng(0).permutation(demos.steps)]
    assert verdict_on(replace(demos, actions=shuffled))["rating"] == "poor"


def test_the_simulated_game_tells_a_player_that_arrives_from_one_that_stands():
    demos = demotools.load(record_docking("e.demo", 12, 0))

    def error(action):
        actor = FunctionActor(
            lambda each: ActionBuffers(action(each.observations[0]), np.zeros((len(each), 0), "i4"))
        )
        return simulated_errors(demos, actor, np.arange(demos.steps), 200)["clone"]

    assert error(lambda seen: np.float32([0.4, 0] + seen * [0, -2])) < 0.3
    assert error(np.zeros_like) > 0.8


@needs_shared
@pytest.mark.parametrize("name", ["DinoDemo", "ExpertGridWorld"])
def test_a_few_steps_earn_no_good_verdict_and_clone_says_what_is_wrong(name, caplog):
    verdict = verdict_on(REAL_DEMOS / f"{name}.demo")
    assert verdict["rating"] != "good" and "Too little data" in caplog.text
    assert ("Not ready" in caplog.text) == (name == "DinoDemo")
    assert "sensors" not in verdict["advice"]
