"""Configs of ML-Agents 0.18 and earlier."""

from pathlib import Path

import pytest
import yaml
from support import run_cli

import demotools
from demotools import DemotoolsError
from demotools.config.loading import dump_config, load_config

FLAT = """
default:
    trainer: ppo
    batch_size: 64
    beta: 1e-2
    max_steps: 5.0e4
    hidden_units: 32
    use_recurrent: false
    memory_size: 16
    reward_signals: {extrinsic: {gamma: 0.9}}
Imitator:
    use_recurrent: true
    pretraining: {demo_path: demos\\a.demo}
    reward_signals: {gail: {demo_path: a.demo, encoding_size: 8}}
Explorer:
    trainer: sac
    tau: 0.5
    train_interval: 2
"""


def test_the_flat_layout():
    config = load_config(yaml.safe_load(FLAT))
    imitator, explorer = config.behaviors.values()
    assert list(imitator.reward_signals) == ["gail"]  # It replaces the default's.
    assert imitator.reward_signals["gail"].network_settings.hidden_units == 8
    assert imitator.behavioral_cloning.demo_path == "demos/a.demo"
    assert (imitator.network_settings.memory_size, explorer.network_settings.memory) == (16, None)
    assert (explorer.hyperparameters.tau, explorer.hyperparameters.batch_size) == (0.5, 64)
    assert config.behavior_for("Other", True)[1].max_steps == 50000
    assert dump_config(load_config(yaml.safe_load(dump_config(config)))) == dump_config(config)
    Path("c.yaml").write_text(FLAT)
    assert (
        "no effect here: Explorer.train_interval." in run_cli("train", "c.yaml", "--check").stderr
    )
    with pytest.raises(DemotoolsError, match=r"Explorer\.tua: unknown key.*'tau'"):
        load_config(yaml.safe_load(FLAT.replace("tau", "tua")))


def test_curiosity_from_before_reward_signals():
    flat = {"trainer": "ppo", "gamma": 0.9, "use_curiosity": True, "curiosity_enc_size": 8}
    extrinsic, curiosity = load_config({"A": flat}).behaviors["A"].reward_signals.values()
    assert (extrinsic.gamma, curiosity.strength) == (0.9, 0.01)
    assert curiosity.network_settings.hidden_units == 8


def test_offline_bc_clones_the_default_when_the_examples_demos_are_absent(caplog):
    demotools.record("Goal1DHybrid-v0", "e.demo", "expert", 5)
    default = {"trainer": "offline_bc", "demo_path": "./e.demo", "max_steps": 5}
    run = demotools.train({"default": default, "Hallway": {"demo_path": "gone.demo"}}, run_id="r")
    assert run["behaviors"]["Goal1DHybrid"]["steps"] == 5
    assert "Hallway do not exist" in caplog.text


def test_curricula_and_samplers_from_before_environment_parameters():
    curriculum = {"measure": "progress", "thresholds": [0.5], "parameters": {"height": [1, 4]}}
    old = {
        "behaviors": {"A": {"curriculum": curriculum}},
        "parameter_randomization": {
            "resampling-interval": 5000,
            "mass": {"sampler-type": "uniform", "max_value": 10},
        },
    }
    parameters = load_config(old).environment_parameters
    first, last = parameters["height"].curriculum
    assert (first.completion_criteria.threshold, last.value.sampler_parameters.value) == (0.5, 4)
    assert parameters["mass"].curriculum[0].value.sampler_parameters.max_value == 10
    curriculum["thresholds"].append(0.7)
    with pytest.raises(DemotoolsError, match="one more value than thresholds"):
        load_config(old)
