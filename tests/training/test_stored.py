"""Runs that each checkpoint version wrote still act as they did, export and resume."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from store_runs import RUNS, STEPS, STORED, VERSION, play
from support import flat_tensors, saved_state, trainer_for

import demotools

every_run = pytest.mark.parametrize(
    "stored", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)


def test_every_version_is_stored():
    for version in range(1, VERSION + 1):
        assert {"ppo", "sac", "bc_camera"} <= {run.name for run in STORED.glob(f"{version}/*")}
    assert set(RUNS) == {run.name for run in STORED.glob(f"{VERSION}/*")}


@every_run
def test_a_stored_policy_and_its_export_act_as_it_did(stored):
    then = demotools.load(stored / "played.demo").actions
    demotools.export(stored, "model.onnx")
    for index, model in enumerate([stored, "model.onnx", *stored.glob("*/policy.pt")]):
        play(model, RUNS[stored.name][0], f"{index}.demo")
        now = demotools.load(f"{index}.demo").actions
        np.testing.assert_allclose(now.continuous, then.continuous, atol=1e-4)
        np.testing.assert_array_equal(now.discrete, then.discrete)


def contents(tensors):
    """Whatever their names."""
    return {(value.shape, value.numpy().tobytes()) for value in tensors.values()}


@every_run
def test_a_stored_run_resumes_whole(stored):
    env, run = RUNS[stored.name][0], {"folder": shutil.copytree(stored, Path("results/r"))}
    shutil.copy(stored / "expert.demo", ".")
    settings = yaml.safe_load((stored / "configuration.yaml").read_text())

    old = torch.load(stored / "Task/checkpoint.pt")["state"]
    new = trainer_for(settings, env, run).state_dict()
    # Version 1 had zeros for moments that were never used, and one array of all step counts.
    learned = {k: v for k, v in flat_tensors(old).items() if v.any() and not k.endswith(".steps")}
    assert contents(learned) <= contents(flat_tensors(new))
    assert old["_extra_state"]["steps"] == new["_extra_state"]["steps"] > 0
    assert ("replay" in old["_extra_state"]) == ("replay" in new["_extra_state"])

    settings["behaviors"]["Task"]["max_steps"] = 2 * STEPS
    resumed = demotools.train(settings, env, "r", resume=True)
    assert resumed["behaviors"]["Task"]["steps"] == 2 * STEPS
    assert saved_state(resumed, "extras").keys() >= {"curves"}


def test_version_1s_numbered_moments_reach_their_own_parameters():
    stored = STORED / "1/ppo_memory"
    old = torch.load(stored / "Task/checkpoint.pt")["state"]
    ppo = trainer_for(stored / "configuration.yaml", RUNS["ppo_memory"][0], {"folder": stored})
    moments = ppo.optimizer.get_extra_state()
    for index, name in {
        0: "policy.head.log_std",
        4: "policy.backbone.encoder.mlp.layers.1.bias",
        10: "policy.head.output.bias",
        12: "critic.backbone.encoder.mlp.layers.0.bias",
        20: "critic.head.bias",
    }.items():
        assert moments[name]["exp_avg"].equal(old[f"optimizer.mean_{index}"])
        assert moments[name]["exp_avg_sq"].equal(old[f"optimizer.square_{index}"])
        assert moments[name]["step"] == old["optimizer.steps"][index] > 0


def test_version_1s_replay_buffer_keeps_its_columns():
    stored = STORED / "1/sac_memory"
    old = torch.load(stored / "Task/checkpoint.pt")["state"]["_extra_state"]["replay"]["columns"]
    sac = trainer_for(stored / "configuration.yaml", RUNS["sac_memory"][0], {"folder": stored})
    replay = sac.replay.take(np.arange(len(sac.replay)))
    columns = replay.next_observations[0], replay.continuous, replay.rewards, replay.lstm_state
    for column, index in zip(columns, [1, 4, 6, 11], strict=True):
        np.testing.assert_array_equal(column, old[index])


def test_version_2s_replay_buffer_keeps_a_residual_actors_inputs():
    stored = STORED / "2/sac_residual"
    old = torch.load(stored / "Task/checkpoint.pt")["state"]["_extra_state"]["replay"]["columns"]
    shutil.copy(stored / "expert.demo", ".")
    sac = trainer_for(stored / "configuration.yaml", RUNS["sac_residual"][0], {"folder": stored})
    replay = sac.replay.take(np.arange(len(sac.replay)))
    assert len(replay.observations) == 1
    np.testing.assert_array_equal(replay.residual_inputs, old["observations.1"])
    np.testing.assert_array_equal(replay.next_residual_inputs, old["next_observations.1"])
