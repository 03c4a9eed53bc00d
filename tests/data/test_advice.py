"""Each piece of advice is a whole command, and goes away when it is followed."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import REAL_DEMOS, needs_shared, run_cli

import demotools
from demotools import Demonstrations


def takes(returns, seed=0, length=12, timed_out=()):
    rng, steps = np.random.default_rng(seed), len(returns) * length
    is_last = np.arange(steps) % length == length - 1
    is_late = is_last & np.isin(np.arange(steps) // length, timed_out)
    seen = rng.normal(size=(steps, 3))
    return Demonstrations.from_arrays(
        seen,
        np.tanh(seen[:, :1]),
        is_last * np.repeat(returns, length),
        terminated=is_last & ~is_late,
        truncated=is_late,
    )


def advice(path):
    result = demotools.validate(path)
    found = [*result["findings"], *result["assessments"][0]["flaws"]]
    return {each["code"]: each for each in found}


def follow(path, code):
    (command,) = re.findall("`demotools ([^`]*)`", advice(path)[code]["remedy"])
    words = shlex.split(command)
    assert run_cli(*words).exit_code == 0
    return words[words.index("-o") + 1]


@pytest.mark.parametrize(
    ("returns", "timed_out", "failed"),
    [
        ([1] * 3 + [0] * 17, (), range(3, 20)),
        ([9.5, 10] + [-1, 0, 1] * 6, (), range(2, 20)),
        ([1, 0, 0, 0, 0], (), range(1, 5)),
        ([-110, -120] + [-200] * 18, range(2, 20), range(2, 20)),
        ([1000] * 10 + [100] * 50 + [-200] * 4, (), range(10, 64)),
        ([1] * 18 + [0.2, -50], (), [18, 19]),
        # A rare jackpot, and costs that depend on the start, set no standard.
        ([50] + [1] * 39, (), []),
        ([-1, -2, -1] + [-120, -125, -118] * 4 + [-240] * 4, range(19), []),
    ],
)
def test_failed_takes_are_named_however_many_they_are(returns, timed_out, failed):
    takes(returns, timed_out=timed_out).save("a b.demo")
    assert advice("a b.demo").get("failed-takes", {"episodes": []})["episodes"] == list(failed)
    if failed:
        assert "failed-takes" not in advice(follow("a b.demo", "failed-takes"))


@needs_shared
def test_the_lost_games_of_a_real_recording_are_named():
    path = REAL_DEMOS / "collectAllDiamondsDemo3.demo"
    failed = advice(path)["failed-takes"]["episodes"]
    demos = demotools.load(path)
    assert failed == np.flatnonzero((demos.returns < 1000) & demos.is_whole).tolist()


def test_marked_takes_need_no_more_advice():
    demotools.edit(takes([1] * 18 + [0, 0]), "a.demo", bad="18", good="19")
    assert "failed-takes" not in advice("a.demo")


@pytest.mark.parametrize(
    "copy", [lambda d: d, lambda d: d[[1, 0]], lambda d: replace(d, rewards=2 * d.rewards)]
)
def test_duplicates_are_named_and_a_split_keeps_them_together(copy):
    Path("in").mkdir()
    (first := takes([1] * 6)).save("in/a.demo")
    (second := copy(first)).save("in/b.demo")
    assert advice("in")["duplicates"]["episodes"] == list(range(6, 6 + len(second)))
    assert demotools.load(kept := follow("in", "duplicates")).steps == first.steps
    assert "duplicates" not in advice(kept) and len(list(Path("in").iterdir())) == 2
    for seed in range(5):
        demotools.split("in", ["x.demo", "y.demo"], fractions=[0.5], seed=seed, force=True)
        assert not {*demotools.load("x.demo").checksums} & {*demotools.load("y.demo").checksums}


@pytest.mark.parametrize("idle", [slice(0, 120), slice(20, 140), slice(30, 150), slice(0, 150)])
@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("timed_out", [(), (0,)])
def test_trimming_keeps_every_episode_and_is_not_advised_again(idle, is_frozen, timed_out):
    demos = takes([1] * 3, length=150, timed_out=timed_out)
    demos.actions.continuous[idle] = 0
    if is_frozen:
        demos.observations[0][idle] = 0
    demos.save("a.demo")
    can_go = is_frozen or idle.stop == 120 or (idle.start == 30 and bool(timed_out))
    assert ("idle" in advice("a.demo")) == can_go
    demotools.edit("a.demo", "b.demo", trim_idle=True)
    assert len(demotools.load("b.demo")) == 3 and "idle" not in advice("b.demo")


def test_the_checks_own_commands_run_and_end_their_findings():
    demos = takes([1] * 6)
    demos.observations[0][3, 0] = np.nan
    demos.actions.continuous[20] = 3
    demos.save("a.demo")
    for code in ("nan", "out-of-range"):
        assert code not in advice(follow("a.demo", code))
