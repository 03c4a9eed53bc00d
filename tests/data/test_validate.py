import json
import math
from pathlib import Path

import numpy as np
import pytest
from support import REAL_DEMOS, ROOT, needs_shared, pair, run_cli, sensor, write_pairs

import demotools


def lively(count=160):
    """A point that each action moves."""
    rng, position, records = np.random.default_rng(0), 0.0, []
    for index in range(count):
        push, choice = (rng.uniform(-1, 1), rng.integers(3)) if index else (0, 0)
        position += push
        records.append(pair([sensor([position]), sensor([rng.random()])], [push], [choice]))
    records[-1].agent_info.done = True
    return records


def found(records, **options):
    findings = demotools.validate(write_pairs("a.demo", records, 1, [3]), **options)["findings"]
    assert all(finding["remedy"] and finding["file"] == "a.demo" for finding in findings)
    return [(finding["severity"], finding["code"], finding["record"]) for finding in findings]


def test_sound_recordings_have_no_findings():
    assert found(lively()) == []
    result = run_cli("validate", ROOT / "demos/1DTestHybrid.demo", "--env", "Goal1DHybrid-v0")
    assert result.exit_code == 0 and result.stdout.endswith("\n1 file, 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda r: r.agent_info.observations[1].CopyFrom(sensor([math.nan])), ("error", "nan")),
        (lambda r: r.action_info.continuous_actions.insert(0, math.inf), ("error", "nan")),
        (lambda r: setattr(r.agent_info, "reward", math.nan), ("error", "nan")),
        (lambda r: r.action_info.discrete_actions.insert(0, 3), ("error", "out-of-range")),
        (lambda r: r.action_info.discrete_actions.insert(0, -1), ("error", "out-of-range")),
        (lambda r: r.action_info.continuous_actions.insert(0, -1.5), ("warning", "out-of-range")),
        (lambda r: r.agent_info.observations.pop(), ("error", "unreadable")),
        (lambda r: r.ClearField("action_info"), ("error", "unreadable")),
    ],
)
def test_a_fault_is_reported_at_its_record(spoil, expected):
    records = lively()
    spoil(records[17])
    assert found(records) == [(*expected, 17)]
    result = run_cli("validate", "a.demo", "--json")
    assert result.exit_code == json.loads(result.stdout)["errors"] == (expected[0] == "error")


def test_a_mask_forbids_the_action_of_the_next_record():
    records = lively()
    (choice,) = records[18].action_info.discrete_actions
    records[17].agent_info.action_mask.extend(index == choice for index in range(3))
    assert found(records) == [("warning", "masked", 18)]


def test_constant_actions_dead_sensors_and_idling():
    records = lively()
    for index, record in enumerate(records):
        record.agent_info.observations[1].CopyFrom(sensor([5]))
        record.action_info.discrete_actions[0] = 0
        record.action_info.continuous_actions[0] *= index > 100
    assert found(records) == [
        ("warning", "constant-action", 1),
        ("warning", "dead-sensor", 0),
        ("warning", "idle", 0),
    ]


def test_actions_in_the_wrong_record_are_noticed_in_both_directions():
    assert found(lively(), actions="same") == [("warning", "action-layout", 0)]
    records = lively()
    for record, following in zip(records, lively()[1:], strict=False):
        record.action_info.CopyFrom(following.action_info)
    assert found(records) == [("warning", "action-layout", 0)]
    assert "--actions same" in run_cli("validate", "a.demo").stdout
    assert found(records, actions="same") == []


def test_cut_files_wrong_counts_and_empty_files():
    data = write_pairs("a.demo", lively(), 1, [3]).read_bytes()
    Path("a.demo").write_bytes(data[: len(data) // 2])
    findings = demotools.validate("a.demo")["findings"]
    whole = demotools.load_demonstration("a.demo")[2]
    assert [(each["code"], each["record"]) for each in findings] == [
        ("truncated", whole),
        ("header-count", whole),
    ]
    assert all("demotools repair" in finding["remedy"] for finding in findings)
    assert found([]) == [("error", "empty", 0)]


def test_one_bad_file_does_not_hide_the_rest_of_a_folder():
    Path("takes").mkdir()
    Path("takes/a.demo").write_text("not a recording")
    write_pairs("takes/b.demo", lively(), 1, [3])
    write_pairs("takes/c.demo", lively(), 1, [4])
    unreadable, misfit = demotools.validate("takes")["findings"]
    assert (unreadable["code"], misfit["code"]) == ("unreadable", "spec-mismatch")
    assert "b.demo" in misfit["message"] and "c.demo" in misfit["message"]


def test_another_environments_spec_is_an_error():
    assert found(lively(), env="CartPole-v1") == [("error", "spec-mismatch", 0)]


@needs_shared
@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("beterDemoTry_2", "header-count"),
        ("MazeGenerationDe", "out-of-range"),
        ("5v5Expert", "out-of-range"),
        ("t1_0", "masked"),
        ("DEMO", "constant-action"),
        ("MediumCuriosity3", "unreadable"),
    ],
)
def test_known_faults_of_real_files(name, code):
    codes = {each["code"] for each in demotools.validate(REAL_DEMOS / f"{name}.demo")["findings"]}
    assert code in codes and "action-layout" not in codes
