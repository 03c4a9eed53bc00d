"""`train --check` finds what the run would refuse, and refuses nothing else."""

from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from support import config, run_cli

import demotools
from demotools import DemotoolsError
from demotools.training.run_folder import RunFolder

TASK = "Goal1DHybrid-v0"


@pytest.fixture
def demo():
    demotools.record(TASK, "e.demo", "expert", 4, seed=0)
    return "e.demo"


def check(section, flags="", **sections):
    Path("c.yaml").write_text(yaml.safe_dump({"behaviors": {"Task": section}} | sections))
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    result = run_cli("train", "c.yaml", "--check", *flags.split())
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
    return result.stderr if result.exit_code else None


@pytest.mark.parametrize(
    ("section", "flags", "message"),
    [
        ({"policy": {"encoder": {"type": "default", "dropot": 1}}}, "", "dropot"),
        ({"trainer_type": "residual"}, "", "from nothing"),
        ({"policy": {"history": 2}}, "", "from nothing"),
        ({"policy": {"action_head": "chunks"}}, "", "from nothing"),
        ({"trainer_type": "sac", "policy": {"action_head": "mixture"}}, "", "from nothing"),
        ({"policy": {"frozen_cameras": [{"sensor": 0}]}}, "", "fitted to recordings"),
        ({"reward_signals": {"rnd": {"network_settings": {"num_layers": 0}}}}, "", "no network"),
        ({"policy": {"action_head": "keys"}}, f"--env {TASK}", "levels"),
        ({"behavioral_cloning": {"demo_path": "e.demo"}}, "--env CartPole-v1", "does not fit"),
        ({"reward_signals": {"gail": {"demo_path": "c.yaml"}}}, "", "c.yaml"),
        ({"init_path": "e.demo"}, "", "is a recording"),
        ({}, "--results-dir e.demo", "could not be written"),
    ],
)
def test_a_section_or_a_flag_is_refused(demo, section, flags, message):
    assert message in check(section, flags)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"torch_settings": {"device": "tpu"}}, "no supported device"),
        ({"checkpoint_settings": {"run_id": "../x"}}, "no folder name"),
        ({"checkpoint_settings": {"inference": True}}, "holds no checkpoint"),
    ],
)
def test_a_setting_of_the_whole_run_is_refused(sections, message):
    assert message in check({}, **sections)


def test_an_earlier_run_is_taken_into_account():
    demotools.train(config(max_steps=0), TASK, "r")
    same = config()["behaviors"]["Task"]
    assert "already holds a run" in check({}, "--run-id r")
    for env in ("", f"--env {TASK}"):
        assert "asks for another" in check({}, f"--run-id r --resume {env}")
        assert "cannot resume" in check(
            same | {"trainer_type": "poca"}, f"--run-id r --resume {env}"
        )
        assert "history" in check({"policy": {"history": 3}}, f"--initialize-from r {env}")
        assert "also an input" in check({}, f"--initialize-from r --run-id r --force {env}")
        assert check(same, f"--run-id r --resume {env}") is None
    with RunFolder("results", "r", force=True).locked():
        assert "Another run" in check({}, "--run-id r --force")


@pytest.mark.parametrize(
    "section",
    [
        {"policy": {"action_head": "mixture"}},
        {"policy": {"sampled_export": False}, "network_settings": {"vis_encode_type": "resnet"}},
        {"policy": {"residual": {}}, "trainer_type": "sac", "network_settings": {"memory": {}}},
        {"policy": {"sampled_export": True}, "trainer_type": "poca", "reward_signals": {"rnd": {}}},
    ],
)
def test_what_suits_some_agent_passes(section):
    assert check(section, "--run-id new") is None


def test_check_works_with_demos(demo):
    result = run_cli("train", "--demos", demo, "--env", TASK, "--check")
    assert yaml.safe_load(result.stdout)["behaviors"]["Goal1DHybrid"]["trainer_type"] == "residual"
    assert not Path("results").exists()
    with pytest.raises(DemotoolsError, match="does not fit"):
        demotools.train(demos=demo, env=lambda: gym.make("CartPole-v1"), check=True)
