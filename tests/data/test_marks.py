"""Marks survive every tool and format, and without them good takes are inferred."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import run_cli
from toys import Dock, PaidDock, record_docking

import demotools
from demotools import Demonstrations, DemotoolsError, Ending, Mark
from demotools.data.assessment.goals import find_goals
from demotools.data.converters import csv_writer
from demotools.data.dataset import Dataset
from demotools.episode import Description

MARKS = (1, 0, -1, 1)


@pytest.fixture
def marked():
    demotools.edit(record_docking("a.demo", 2, 2), "m.demo", good="0,3", bad=[2])
    return "m.demo"


def marks_of(path):
    return demotools.load(path).marks


@pytest.mark.parametrize(
    ("name", "to"),
    [
        *((f"x{ending}", None) for ending in (".npz", ".hdf5", "-v0", ".zarr", ".csv")),
        ("x.npz", "imitation"),
        ("x.demo", "mlagents"),
        ("x", "lerobot"),
        ("x", "lerobot-v2"),
    ],
)
def test_marks_survive_each_format(marked, name, to):
    demotools.convert(marked, name, to=to)
    demotools.convert(name, "back.demo")
    assert marks_of("back.demo") == MARKS


def test_csv_is_written_an_episode_at_a_time(marked):
    episodes, sizes = demotools.load(marked), []

    def growing():
        for _ in range(20):
            yield from episodes
            sizes.append(Path("x.csv").stat().st_size)

    about = Description(episodes.spec, "Dock", {})
    Path("x.csv").touch()
    csv_writer.write(Dataset(about, growing()), Path("x.csv"), Path("x.csv"))
    assert 0 < sizes[10] < sizes[-1]


def test_marks_survive_each_tool(marked):
    demotools.merge([marked, "a.demo"], "merged.demo")
    demotools.select(marked, "selected.demo", mark=["good", "bad"])
    demotools.edit(marked, "edited.demo", trim_idle=True, scale_rewards=2)
    demotools.repair(marked, "repaired.demo")
    demotools.load(marked)[::-1].save("saved.demo")
    Path("longer.demo").write_bytes(Path(marked).read_bytes())
    demotools.record(Dock, "longer.demo", "random", 1, append=True)
    assert marks_of("merged.demo") == (*MARKS, 0, 0, 0, 0)
    assert marks_of("selected.demo") == (1, -1, 1)
    assert marks_of("edited.demo") == marks_of("repaired.demo") == MARKS
    assert marks_of("saved.demo") == MARKS[::-1] and marks_of("longer.demo") == (*MARKS, 0)
    assert demotools.load(marked)[2].mark is Mark.BAD
    listed = run_cli("inspect", marked, "--episodes").stdout
    assert "2 good, 1 bad" in listed and listed.count("marked good") == 2


def test_an_open_tail_keeps_its_mark_and_its_ending():
    env = demotools.DemoRecorder(Dock(), "a.demo")
    env.reset(seed=0), env.step(np.zeros(2)), env.close()
    demotools.edit("a.demo", "m.demo", good="0")
    demotools.merge(["m.demo", "m.demo"], "twice.demo")
    demos = demotools.load("twice.demo")
    assert (demos.marks, demos.endings) == ((1, 1), (Ending.UNFINISHED,) * 2)


def test_edit_changes_only_the_marks_that_are_named(marked):
    demotools.edit(marked, "b.demo", unmark="0", bad="rest")
    assert marks_of("b.demo") == (-1, -1, -1, 1)
    for flags, message in [
        (["--good", "0-2", "--bad", "2"], "Episode 2 is given two marks"),
        (["--good", "9"], "no episode 9"),
        (["--good", "rest", "--bad", "rest"], "one of good and bad"),
    ]:
        assert message in run_cli("edit", marked, "-o", "c.demo", *flags).stderr


def test_episodes_are_marked_by_their_place_in_the_input_when_one_is_cut_away():
    actions = np.float32([0, 0, 1, 1, 1, 1])
    demos = Demonstrations.from_arrays(np.arange(6.0), actions, episode_ends=[2, 4, 6])
    demotools.edit(demos, "m.demo", cut="0:1-", good="1", bad="2")
    assert marks_of("m.demo") == (1, -1)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, -1], (1, -1)), ([0, 1, 0, 0], (1, 0)), ([1, -1, 0, 0], "both"), ([2, 0], "must hold")],
)
def test_marks_in_a_foreign_dataset(values, expected):
    rows = np.arange(4.0)
    np.savez("x.npz", obs=rows, actions=rows / 4, episode_ends=[2, 4], episode_marks=values)
    if isinstance(expected, str):
        with pytest.raises(DemotoolsError, match=expected):
            demotools.convert("x.npz", "x.demo")
    else:
        demotools.convert("x.npz", "x.demo")
        assert marks_of("x.demo") == expected


@pytest.mark.parametrize(("task", "source"), [(Dock, "endings"), (PaidDock, "returns")])
def test_good_takes_are_inferred(task, source):
    goals = find_goals(demotools.load(record_docking("a.demo", task=task)))
    assert (goals.source, goals.good.tolist()) == (source, list(range(12)))
    assert goals.has_goal and not goals.doubt and "0-11" in goals.describe()


def test_marks_outrank_returns_and_a_stopped_take_says_nothing():
    demos = demotools.load(record_docking("a.demo", task=PaidDock))
    only_good = find_goals(replace(demos, marks=(0,) * 12 + (1,) * 4))
    assert only_good.marks.tolist() == [0] * 12 + [1] * 4
    stopped = replace(demos, endings=(Ending.UNFINISHED, *demos.endings[1:]))
    only_bad = find_goals(replace(stopped, marks=(0, -1) + (0,) * 14))
    assert only_bad.marks.tolist() == [0, -1] + [1] * 14
    assert find_goals(stopped).marks[0] == Mark.NONE
    assert find_goals(replace(demos, marks=(-1,) * 16)).doubt


def test_two_kinds_of_ending_raise_a_doubt():
    env, rng, goals = Dock(), np.random.default_rng(0), []

    def pilot(seen):
        if not env.t:
            goals.append([1.1, 0] if len(goals) % 2 else [0, -1.2])
        way = goals[-1] - seen
        return 0.5 * way / np.abs(way).max() + rng.normal(0, 0.01, 2)

    demotools.record(env, "a.demo", pilot, 20, seed=0)
    assert "in another" in find_goals(demotools.load("a.demo")).doubt


@pytest.mark.parametrize("balances", [1, 0.45])
def test_staying_up_is_no_goal_whether_or_not_the_pole_falls(balances):
    rng = np.random.default_rng(1)

    def player(seen):
        return int(seen[2] + 0.5 * seen[3] > 0) if rng.random() < balances else int(rng.integers(2))

    demotools.record("CartPole-v1", "a.demo", player, 20, seed=1)
    demos = demotools.load("a.demo")
    assert not find_goals(replace(demos, rewards=0 * demos.rewards)).has_goal
    assert not find_goals(demos).has_goal
