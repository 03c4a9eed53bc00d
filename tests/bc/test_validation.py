"""Steps are reported as held out only if the policy never learned from their episodes."""

import shutil

import pytest
from support import config, run_cli
from toys import PickTheLight

import demotools


@pytest.fixture(autouse=True)
def recordings(in_scratch_folder):
    for seed, name in enumerate(["old", "new"]):
        demotools.record(PickTheLight, f"{name}.demo", lambda light: light, 20, seed=seed)


def cloned(updates, demos="old.demo", run_id="r", **options):
    settings = config(
        "bc", behavioral_cloning={"demo_path": demos}, max_steps=updates, checkpoint_interval=20
    )
    run = demotools.train(settings, run_id=run_id, seed=0, **options)
    return run["behaviors"]["Task"]["validation"]


def test_a_finished_clone_that_trains_on_has_nothing_held_out():
    first = cloned(50)
    assert (first["training_steps"], first["validation_steps"]) == (180, 20)
    assert cloned(50, resume=True) == first  # No update was made, so the score stands.
    longer = cloned(100, resume=True)
    assert (longer["training_steps"], longer["validation_steps"]) == (200, 0)
    assert "none held out" in run_cli("train", "results/r/configuration.yaml", "--resume").stdout


def test_an_interrupted_clone_keeps_its_split():
    whole = cloned(50)
    shutil.copy("results/r/Task/checkpoint-20.pt", "results/r/Task/checkpoint.pt")
    resumed = cloned(50, resume=True)
    assert resumed["validation_steps"] == 20
    assert resumed["baseline_accuracy"] == whole["baseline_accuracy"]


@pytest.mark.parametrize("start", [{"resume": True}, {"initialize_from": "r", "run_id": "next"}])
@pytest.mark.parametrize(
    ("demos", "held_out"), [("old.demo", 0), ("new.demo", 20), (["old.demo", "new.demo"], 20)]
)
def test_only_new_episodes_are_held_out_from_a_trained_policy(start, demos, held_out):
    cloned(50)
    assert cloned(100, demos, **start)["validation_steps"] == held_out
