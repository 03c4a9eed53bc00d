"""Runs that the real mlagents-learn 1.1.0 left, and its command line.

`benchmarks/mlagents_weights.py` trained the stored ones, on the stand-in player.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import standin
import torch
import yaml
from mlagents_weights import largest_gap
from support import ROOT, SHARED, config, free_port, needs_shared, run_cli, scalars

import demotools
from demotools.cli import learn

STORED = ROOT / "tests/mlagents_runs"
EXTRAS = {"lstm": [], "goal": ["--extras", "goal"]}


def unity():
    return {"base_port": free_port()}


@pytest.mark.parametrize("file", ["Goal.onnx", "Goal/checkpoint.pt"])
@pytest.mark.parametrize("name", EXTRAS)
def test_its_weights_act_as_its_own_export_does_and_export_again(name, file):
    path = STORED / name / file
    assert largest_gap(path, STORED / name / "Goal.onnx", is_sac=False) < 1e-4
    assert largest_gap(path, Path(demotools.export(path, "m.onnx")["model"]), False) < 1e-4


@needs_shared
@pytest.mark.parametrize("name", ["3DBall", "Bolas_2", "LogisticsRobotOnnx"])
def test_real_models_are_read(name):
    path = SHARED / f"real/onnx/{name}.onnx"
    assert largest_gap(path, path, is_sac=False) < 1e-4


def test_files_that_do_not_fit_are_refused_and_run_no_code():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    torch.save({"Policy": Trap(), "global_step": {}}, "trap.pt", pickle_module=pickle)
    shutil.copy(STORED / "goal/Goal/checkpoint.pt", "alone.pt")
    demotools.export(STORED / "goal", "ours.onnx")
    for words, message in [
        (["export", "trap.pt", "-o", "m.onnx"], "is damaged"),
        (["export", "alone.pt", "-o", "m.onnx"], "beside it, as alone.onnx"),
        (["export", "ours.onnx", "-o", "m.onnx"], "name its run's folder"),
        (["eval", "alone.pt", "--env", "CartPole-v1"], "for these sensors"),
    ]:
        assert message in run_cli(*words).stderr
    assert not Path("ran").exists()


@pytest.mark.long
@pytest.mark.parametrize("start", ["Goal.onnx", "Goal/checkpoint.pt"])
def test_its_weights_start_a_run_and_play(start):
    player, path = standin.build("Game", *EXTRAS["goal"]), STORED / "goal" / start
    run = demotools.train(config("sac", max_steps=32), player, initialize_from=path, unity=unity())
    ours, theirs = (
        demotools.evaluate(model, player, 20, seed=0, unity=unity())
        for model in (run["folder"], path)
    )
    assert ours == theirs


def run_learn(*words):
    learn.main(list(map(str, words)))


def test_its_folder_resumes_with_its_step_lesson_and_elo():
    folder = shutil.copytree(STORED / "lstm", Path("results/ppo"))
    status = folder / "run_logs/training_status.json"
    status.parent.mkdir()
    status.write_text(json.dumps({"Goal": {"elo": 1500}, "size": {"lesson_num": 1}}))
    criteria = {"measure": "reward", "behavior": "Goal", "threshold": 9}
    lessons = [
        {"name": "a", "value": 1, "completion_criteria": criteria},
        {"name": "b", "value": 2},
    ]
    network = {"hidden_units": 16, "normalize": True, "memory": {"memory_size": 8}}
    settings = {
        "behaviors": {"Goal": {"max_steps": 1000, "self_play": {}, "network_settings": network}},
        "environment_parameters": {"size": {"curriculum": lessons}},
    }
    Path("c.yaml").write_text(yaml.safe_dump(settings))
    player = standin.build("Game", "--teams", 2)
    run_learn("c.yaml", "--env", player, "--resume", "--base-port", free_port())
    saved = json.loads(status.read_text())
    assert 1000 <= saved["Goal"]["final_checkpoint"]["steps"] < 1100
    assert (saved["size"]["lesson_num"], round(saved["Goal"]["elo"], -2)) == (1, 1500)
    kept = (folder / "Goal/Goal-960.pt").read_bytes()
    assert kept == (STORED / "lstm/Goal/checkpoint.pt").read_bytes()
    assert largest_gap(folder / "Goal/policy.pt", STORED / "lstm/Goal.onnx", False) < 1e-4


def test_its_flags_reach_the_player_and_its_run_folder_is_written(capsys):
    own = {"max_steps": 300, "checkpoint_interval": 100, "keep_checkpoints": 2, "summary_freq": 100}
    Path("c.yaml").write_text(yaml.safe_dump({"behaviors": {"Goal": own}}))
    player = standin.build("Game", "--reports", "told", "--extras", "buffer", "--package", "2.0.1")
    flags = "--run-id=r --seed 7 --width 33 --height 44 --quality 1 --train --no-graphics"
    words = "c.yaml", "--env", player, *flags.split(), "--base-port", free_port()
    run_learn(*words, "--env-args", "--agents", 10)
    told = json.loads(next(Path("told").glob("*.json")).read_text())
    assert (told["seed"], told["engine"]["0"], told["engine"]["1"]) == (7, [33, 44], [1])
    status = json.loads(Path("results/r/run_logs/training_status.json").read_text())
    listed = {Path(each["file_path"]) for each in status["Goal"]["checkpoints"]}
    assert listed == set(Path("results/r/Goal").glob("Goal-*.onnx"))
    assert {path.name for path in listed} == {"Goal-200.onnx", "Goal-300.onnx"}
    assert "Is Training" in scalars({"folder": "results/r"})
    plain, old, new = (Path(f"results/r/Goal{x}.onnx") for x in ("", ".barracuda", ".sentis"))
    assert plain.read_bytes() == old.read_bytes() != new.read_bytes()
    assert "It is for com.unity.ml-agents 2.x" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="1"):
        run_learn(*words)
    assert "--force" in capsys.readouterr().err
