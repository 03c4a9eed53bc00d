"""Runs that each checkpoint version wrote still act as they did, export and resume."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from store_runs import RUNS, STEPS, STORED, play
from support import saved_state

import demotools
from demotools.training.checkpoint import VERSION

every_run = pytest.mark.parametrize(
    "stored", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)


def test_every_version_is_stored():
    for version in range(1, VERSION + 1):
        assert {"ppo", "sac", "bc_camera"} <= {run.name for run in STORED.glob(f"{version}/*")}


@every_run
def test_a_stored_policy_and_its_export_act_as_it_did(stored):
    then = demotools.load(stored / "played.demo").actions
    demotools.export(stored, "model.onnx")
    for model, path in [(stored, "a.demo"), ("model.onnx", "b.demo")]:
        play(model, RUNS[stored.name][0], path)
        now = demotools.load(path).actions
        np.testing.assert_allclose(now.continuous, then.continuous, atol=1e-4)
        np.testing.assert_array_equal(now.discrete, then.discrete)


@every_run
def test_a_stored_run_resumes_whole(stored):
    folder = shutil.copytree(stored, Path("results", stored.name))
    shutil.copy(stored / "expert.demo", ".")
    settings = yaml.safe_load((stored / "configuration.yaml").read_text())

    def resume(steps):
        settings["behaviors"]["Task"]["max_steps"] = steps
        return demotools.train(settings, RUNS[stored.name][0], stored.name, resume=True)

    before = saved_state({"folder": folder})
    after = saved_state(resume(STEPS))
    if (
        stored.parent.name == str(VERSION) and "interrupted" not in stored.name
    ):  # A migration may rename what older ones hold.
        assert before.keys() == after.keys()
        assert all(old.equal(after[name]) for name, old in before.items() if torch.is_tensor(old))
    assert resume(2 * STEPS)["behaviors"]["Task"]["steps"] == 2 * STEPS
