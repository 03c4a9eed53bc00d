"""A policy builds from its file alone, and a bad file is refused before it can do harm."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from support import config, saved_policy

import demotools
from demotools import DemotoolsError

TASK = "Pendulum-v1"


@pytest.fixture
def run():
    return demotools.train(config(max_steps=16), TASK, "r", seed=0)


def test_the_policy_file_alone_plays_exports_and_starts_a_run(run):
    expected = demotools.evaluate(run["folder"], TASK, 1, seed=0)
    model = Path(run["behaviors"]["Task"]["model"]).read_bytes()
    shutil.move("results/r/Task/policy.pt", "alone.pt")
    shutil.rmtree("results")
    assert demotools.evaluate("alone.pt", TASK, 1, seed=0) == expected
    assert Path(demotools.export("alone.pt", "m.onnx")["model"]).read_bytes() == model
    demotools.train(config(max_steps=16), TASK, "next", initialize_from="alone.pt")
    assert demotools.evaluate("results/next", TASK, 1, seed=0) == expected
    assert not [name for name in torch.load("alone.pt")["weights"] if "critic" in name]


def test_native_action_bounds_come_from_the_environment_or_the_recording(run):
    assert saved_policy(run).action_bounds == [[-2, 2]]
    demotools.record(TASK, "e.demo", "random", 1)
    assert saved_policy(demotools.clone("e.demo", "c", updates=2)).action_bounds == [[-2, 2]]


def test_a_policy_file_cannot_be_resumed(run):
    shutil.copy("results/r/Task/policy.pt", "results/r/Task/checkpoint.pt")
    with pytest.raises(DemotoolsError, match=r"no state to resume.*--initialize-from"):
        demotools.train(config(), TASK, "r", resume=True)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", ["policy.pt", "checkpoint.pt"])
def test_files_that_are_newer_damaged_or_carry_code_are_refused(run, name):
    path = Path("results/r/Task", name)
    content, data = torch.load(path), path.read_bytes()
    policy = content.get("policy", content)
    huge = {"network": {"hidden_units": 16384, "num_layers": 64}}
    for change, message in [
        ({"version": 3}, "Upgrade"),
        ({"weights": Payload()}, "damaged"),
        ({"weights": None}, "damaged"),
        ({"spec": {"observation_specs": 3}}, "damaged"),
        ({"spec": policy["spec"] | {"action_spec": {"continuous_size": 10**12}}}, "damaged"),
        ({"config": huge}, "damaged"),
        ({"config": {"encoder": "os:system"}}, "encoder 'os:system' is unknown"),
    ]:
        changed = policy | change
        torch.save(changed if policy is content else content | {"policy": changed}, path)
        with pytest.raises(DemotoolsError, match=f"{name}.*{message}"):
            demotools.evaluate(path, TASK)
    assert not Path("ran").exists()
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(DemotoolsError, match=f"{name} is damaged"):
        demotools.evaluate(path, TASK)
