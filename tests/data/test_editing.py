from pathlib import Path

import pytest
from recordings import steps_of, write_steps
from support import pair, run_cli, sensor, write_pairs

import demotools
from demotools.format.demo_file import DemoFile


@pytest.mark.parametrize("layout", ["demo", "mlagents"])
@pytest.mark.parametrize(
    ("episode", "max_idle", "trimmed"),
    [
        # The start and an open end go, though the world moves.
        (
            ([1, 2, 3, 4, 5], [0, 0, 1, 0], [1, 2, 3, 4], "truncated"),
            0,
            ([3, 4], [1], [3], "truncated"),
        ),
        (([1, 2, 3, 4, 5], [0, 0, 1, 0], [1, 2, 3, 4], None), 0, ([3, 4], [1], [3], "unfinished")),
        (
            ([1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 0], [1, 2, 3, 4, 5], None),
            1,
            ([2, 3, 4, 5], [0, 1, 0], [2, 3, 4], "unfinished"),
        ),
        # Coasting to a true ending stays, as does coasting in between.
        (
            ([1, 2, 3, 4, 5], [1, 0, 1, 0], [1, 2, 3, 4], "terminated"),
            0,
            ([1, 2, 3, 4, 5], [1, 0, 1, 0], [1, 2, 3, 4], "terminated"),
        ),
        # Standing still goes, and each action keeps its own reward.
        (
            ([1, 2, 2, 2, 3], [1, 0, 0, -1], [1, 2, 3, 4], "terminated"),
            0,
            ([1, 2, 3], [1, -1], [1, 4], "terminated"),
        ),
        (
            ([1, 2, 2, 2], [1, 0, 0], [1, 2, 3], "terminated"),
            0,
            ([1, 2, 2], [1, 0], [1, 3], "terminated"),
        ),
    ],
)
def test_trimming_idle_steps_makes_no_false_transition(layout, episode, max_idle, trimmed):
    asleep = ([7, 8], [0], [0], "truncated")
    demotools.convert(write_steps("plain.demo", [asleep, episode]), "in.demo", to=layout)
    result = demotools.edit("in.demo", "out.demo", trim_idle=True, max_idle=max_idle)
    assert steps_of("out.demo") == [asleep, trimmed]
    assert result["steps"] == len(asleep[1]) + len(trimmed[1])
    assert demotools.validate("out.demo")["errors"] == 0


def test_a_wholly_idle_recording_is_refused():
    write_steps("in.demo", [([1, 2], [0], [0], None)])
    assert (
        "Every step in in.demo is idle"
        in run_cli("edit", "in.demo", "-o", "o.demo", "--trim-idle").stderr
    )


def test_names_scales_and_sensors():
    sensors = [sensor([1], name="a"), sensor([2, 2], name="b"), sensor([3], name="c")]
    records = [pair(sensors, [0, 0], [0]), pair(sensors, [4, 4], [2], reward=3, group_reward=1)]
    write_pairs("in.demo", records, 2, [3], name="Old?team=1")
    flags = (
        "--name Take2 --behavior New --scale-rewards -2 --scale-actions 0.25,0.5 "
        "--sensors c,b,0 --drop-sensor 1 --rename-sensor a=first"
    )
    assert "mean return -8" in run_cli("edit", "in.demo", "-o", "out.demo", *flags.split()).stdout
    demos, header = demotools.load("out.demo"), DemoFile.open(Path("out.demo")).header
    assert (header.meta.demonstration_name, header.brain.brain_name) == ("Take2", "New?team=1")
    assert [each.name for each in demos.spec.observation_specs] == ["c", "first"]
    assert [column[0].tolist() for column in demos.observations] == [[3], [1]]
    assert (demos.actions.continuous.tolist(), demos.actions.discrete.tolist()) == ([[1, 2]], [[2]])
    assert (demos.rewards.tolist(), demos.group_rewards.tolist()) == ([-6], [-2])


def test_actions_in_the_deprecated_field_are_scaled_too():
    records = [pair([0]), pair([1])]
    for record in records:
        record.action_info.vector_actions_deprecated.extend([8, 2])
    demotools.edit(write_pairs("in.demo", records, 1, [3]), "out.demo", scale_actions=0.125)
    actions = demotools.load("out.demo").actions
    assert (actions.continuous.tolist(), actions.discrete.tolist()) == ([[1]], [[2]])
