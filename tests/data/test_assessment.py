"""Each planted flaw is named, and no other."""

from dataclasses import replace
from pathlib import Path

import demonstrators
import numpy as np
import pytest
from support import run_cli

import demotools
from demotools import Demonstrations


def flaws(demos):
    (assessment,) = demotools.validate(demos)["assessments"]
    assert assessment["ready"] == (not assessment["flaws"])
    return {flaw["code"]: flaw for flaw in assessment["flaws"]}


def played(spoil=None, episodes=24, steps=60, seed=0):
    """A point is steered toward the middle, and fires where x and y have the same sign."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        point = rng.uniform(-1, 1, 2)
        for step in range(steps):
            row = {"push": -np.tanh(3 * point[0]), "fire": int(point.prod() > 0), "reward": 0.1}
            row |= {"moves": True} | ((spoil and spoil(episode, step, row)) or {})
            rows.append([*point, row["push"], row["fire"], row["reward"]])
            point = point + row["moves"] * rng.normal([0.02 * row["push"], 0], 0.03)
    x_y, push, fire, reward = np.split(np.array(rows), [2, 3, 4], axis=1)
    ends = np.arange(1, episodes + 1) * steps
    demos = Demonstrations.from_arrays(x_y, push, reward, episode_ends=ends)
    return replace(
        demos,
        spec=replace(demos.spec, action_spec=demotools.ActionSpec(1, (3,))),
        actions=demotools.ActionBuffers(demos.actions.continuous, fire.astype(np.int32)),
        action_masks=np.ones((demos.steps, 3), bool),
    )


PLANTED = {
    "failed-takes": (lambda e, s, row: e in (4, 9) and {"reward": 0}, [4, 9]),
    "idle": (lambda e, s, row: e == 6 and s < 45 and {"push": 0, "fire": 0, "moves": False}, [6]),
    "rare-actions": (lambda e, s, row: e in (2, 5) and s in (7, 8) and {"fire": 2}, [2, 5]),
    "inconsistent": (lambda e, s, row: e % 2 and {"fire": 1 - row["fire"]}, None),
}


@pytest.mark.parametrize("seed", range(5))
def test_a_clean_set_has_none(seed):
    assert flaws(played(seed=seed)) == {}


@pytest.mark.parametrize("code", PLANTED)
def test_a_planted_flaw_is_named_with_its_episodes(code):
    spoil, episodes = PLANTED[code]
    found = flaws(played(spoil))
    assert list(found) == [code]
    assert found[code]["episodes"] == (episodes or found[code]["episodes"])


def test_all_flaws_at_once():
    def spoil(*where):
        changes = [each(*where) or {} for each, _ in reversed(PLANTED.values())]
        return {key: value for own in changes for key, value in own.items()}

    assert list(flaws(played(spoil))) == list(PLANTED)


def test_one_unfinished_episode_is_too_little():
    played(episodes=1).save("a.demo")
    result = run_cli("validate", "a.demo")
    assert "Too little data: 1 episode, 60 steps, and no episode is finished." in result.stdout
    assert result.exit_code == 0 and result.stdout.endswith("0 warnings, 1 flaw\n")


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        ("Salvage-v0", "expert"),
        ("Goal1DHybrid-v0", "expert"),
        ("Goal1DCamera-v0", "expert"),
        ("MountainCar-v0", demonstrators.rock),
        ("CartPole-v1", demonstrators.balance),
    ],
)
def test_scripts_that_switch_sharply_are_consistent(env, policy):
    demotools.record(env, "a.demo", policy, 25, seed=1)
    assert flaws("a.demo") == {}


@pytest.mark.parametrize("env", ["Obstacle-v0", "Goal1DMemory-v0"])
def test_two_routes_and_a_hidden_cue_are_found_at_steps_that_differ(env):
    demotools.record(env, "a.demo", "expert", 40, seed=1)
    demos, places = demotools.load("a.demo"), flaws("a.demo")["inconsistent"]["places"]
    first, second = (demos[each["episode"]].actions[each["step"] - 1] for each in places)
    assert np.abs(first.continuous - second.continuous).max() > 0.5


def test_a_folder_is_one_set_and_the_remedy_works():
    Path("takes").mkdir()
    for name, policy, count in [("a", "expert", 9), ("b", "random", 2), ("c", "expert", 12)]:
        demotools.record("Salvage-v0", f"takes/{name}.demo", policy, count, seed=count)
    failed = flaws("takes")["failed-takes"]
    assert failed["episodes"] == [9, 10] and "--drop 9-10`" in failed["remedy"]
    assert failed["message"] in run_cli("validate", "takes").stdout
    demotools.select("takes", "good.demo", drop="9-10")
    assert flaws("good.demo") == {}


def test_each_agents_files_are_assessed_apart():
    played().save("a.demo")
    demotools.record("CartPole-v1", "b.demo", "random", 1, seed=0)
    lines = run_cli("validate", "a.demo", "b.demo").stdout.splitlines()
    assert lines[0].startswith("a.demo: Ready") and lines[2].startswith("b.demo: 1 thing")


def test_a_broken_file_counts_only_against_its_own_agent():
    for folder, env in [("pole", "CartPole-v1"), ("pendulum", "Pendulum-v1")]:
        demotools.record(env, f"{folder}/a.demo", "random", 2, seed=0)

    def blamed(*paths):
        assessments = demotools.validate(list(paths))["assessments"]
        return ["1 error" in each["headline"] for each in assessments]

    assert blamed("pole", "pendulum") == [False, False]
    Path("pole/b.demo").write_bytes(b"junk")
    assert blamed("pole", "pendulum") == [True, False]
    assert blamed("pole/b.demo", "pendulum") == [True]
