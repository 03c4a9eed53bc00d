"""The rules of a run's folder, each by several routes."""

import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
import yaml
from support import config, run_cli, saved_policy, saved_state
from toys import Echo, Toy

import demotools
from demotools import DemotoolsError
from demotools.training.run_folder import RunFolder

TASK = "Goal1DHybrid-v0"
SHORT = {"hyperparameters": {"batch_size": 32, "buffer_size": 64}, "summary_freq": 64}


def train(run_id="r", steps=64, env=TASK, settings=None, **options):
    return demotools.train(
        config(**SHORT | (settings or {})), env, run_id, max_steps=steps, **options
    )


@pytest.fixture
def demo():
    demotools.record(TASK, "e.demo", "expert", 4, seed=0)
    return "e.demo"


def files(folder="results/r"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def stop(progress):
    progress.stop()


FORCED = {
    "train": lambda **options: train(force=True, **options),
    "clone": lambda **options: demotools.clone("e.demo", "r", updates=5, force=True, **options),
    "dagger": lambda: demotools.dagger(TASK, "expert", 10, "r", updates=5, force=True),
}


@pytest.mark.parametrize("command", [*FORCED.values(), lambda: train(resume=True)])
def test_one_process_owns_a_folder(demo, command):
    train()
    before = files()
    with (
        RunFolder("results", "r", force=True).locked(),
        pytest.raises(DemotoolsError, match="Another run"),
    ):
        command()
    assert files() == before


def test_a_refused_run_leaves_no_folder():
    with pytest.raises(DemotoolsError):
        train(env="NoSuchTask-v0")
    assert not list(Path().iterdir())


class Broken(Echo):
    def step(self, action):
        raise RuntimeError("broken")


def test_an_untrained_policy_never_replaces_a_trained_one(demo, caplog):
    train()
    before = files()
    assert not train(steps=16, force=True)["saved"]
    assert "keeps its earlier run" in caplog.text
    early = {"summary_freq": 16, "checkpoint_interval": 16, "evaluation": {"interval": 16}}
    assert not train(settings=early, force=True, callbacks=[stop])["saved"]
    assert not demotools.clone(demo, "r", updates=0, force=True)["saved"]
    with pytest.raises(RuntimeError, match="broken"):
        train(env=Broken, force=True)
    assert files() == before


def test_a_run_that_cannot_write_its_checkpoint_restores_the_earlier_one(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    train()
    before = files()
    monkeypatch.setattr("torch.save", full)
    with pytest.raises(DemotoolsError, match="No space left"):
        train(force=True)
    assert files() == before


def test_an_evaluation_before_the_first_checkpoint_leaves_the_earlier_run_in_place():
    def look(progress):
        found.append(before.items() <= files().items())

    train()
    before, found = files(), []
    settings = {"evaluation": {"interval": 64, "episodes": 2}}
    report = train(steps=128, settings=settings, force=True, callbacks=[look])["behaviors"]["Task"]
    assert found and all(found)
    assert Path(report["best"]["model"]).exists()


def test_an_earlier_run_waits_until_its_replacement_is_complete():
    train()
    earlier = Path("results/r/Task/checkpoint.pt").read_bytes()
    assert train(steps=256, force=True, callbacks=[stop])["saved"]
    assert Path("results/r/.replaced/Task/checkpoint.pt").read_bytes() == earlier
    train(inference=True)
    assert Path("results/r/.replaced").exists()
    train(steps=256, resume=True)
    assert not Path("results/r/.replaced").exists()


@pytest.mark.parametrize("command", FORCED.values(), ids=FORCED)
def test_force_removes_only_the_runs_own_files(demo, command):
    train()
    shutil.copytree("results/r/Task", "results/r/backup")
    for name in ("notes/report.json", "Task/notes.txt", "backup.onnx"):
        Path("results/r", name).parent.mkdir(exist_ok=True)
        Path("results/r", name).write_text("mine")
    mine = {
        path: data for path, data in files().items() if data == b"mine" or "backup" in path.parts
    }
    command()
    assert mine.items() <= files().items()


@pytest.mark.parametrize(
    ("to", "inner"),
    [("lerobot", "meta"), ("lerobot-v2", "data"), ("zarr", "data"), ("minari", "data")],
)
def test_a_forced_dataset_loses_only_its_own_files(demo, to, inner):
    demotools.convert(demo, "set-v0", to=to)
    mine = [Path("set-v0", name) for name in ("README.md", ".git/HEAD", f"{inner}/notes.txt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for name in ("set-v0", "fresh-v0"):
        demotools.convert(demotools.load(demo)[:1], name, to=to, force=True)
    now, fresh = (
        {path.relative_to(each) for path in files(each)} for each in ("set-v0", "fresh-v0")
    )
    assert now == fresh | {path.relative_to("set-v0") for path in mine}


@pytest.mark.parametrize(
    "command",
    [
        lambda: train(force=True, initialize_from="r"),
        lambda: train(force=True, settings={"init_path": "results/r/Task/policy.pt"}),
        lambda: demotools.clone("e.demo", "r", config="results/r/configuration.yaml", force=True),
        lambda: demotools.dagger(TASK, "results/r", 10, "r", force=True),
        lambda: demotools.record(TASK, "results/r/Task.onnx", "results/r/Task.onnx", force=True),
    ],
)
def test_no_output_is_also_an_input(demo, command):
    train()
    before = files()
    with pytest.raises(DemotoolsError, match="also an input"):
        command()
    assert files() == before


def test_a_best_policy_found_after_the_last_checkpoint_survives_a_resume():
    class Worsening(Echo):
        reward = 1.0

        def outcome(self, action):
            return self.reward, False

    settings = {"evaluation": {"interval": 64, "episodes": 2}}
    train(env=Worsening, settings=settings)
    checkpoint = Path("results/r/Task/checkpoint.pt").read_bytes()
    Worsening.reward = 3.0
    train(steps=128, env=Worsening, settings=settings, resume=True)
    Path("results/r/Task/checkpoint.pt").write_bytes(checkpoint)  # As if it had been killed.
    Worsening.reward, best = 2.0, Path("results/r/Task/best_policy.pt").read_bytes()
    report = train(steps=192, env=Worsening, settings=settings, resume=True)["behaviors"]["Task"]
    assert report["best"]["mean_return"] == 30
    assert Path("results/r/Task/best_policy.pt").read_bytes() == best


def saved_config(run_id="r"):
    return yaml.safe_load(Path("results", run_id, "configuration.yaml").read_text())


@pytest.mark.parametrize(
    "network", [{"hidden_units": 64}, {"num_layers": 1}, {"normalize": True}, {"memory": {}}]
)
def test_a_resume_with_another_network_is_refused(network):
    train()
    before = files()
    with pytest.raises(DemotoolsError, match="asks for another"):
        train(steps=128, settings={"network_settings": network}, resume=True)
    assert files() == before


def test_the_saved_config_has_the_true_network_and_seed():
    train("first", settings={"network_settings": {"hidden_units": 12}})
    train(initialize_from="first", seed=5)
    train(steps=128, resume=True)
    saved = saved_config()
    assert saved["behaviors"]["Task"]["network_settings"]["hidden_units"] == 12
    assert (saved["env_settings"]["seed"], saved["checkpoint_settings"]["initialize_from"]) == (
        5,
        "first",
    )


class Endless(Toy):
    length = np.inf


def test_every_command_ends_in_an_endless_environment(monkeypatch, caplog):
    monkeypatch.setattr("demotools.rollout.episode_runner.DEFAULT_MAX_EPISODE_STEPS", 30)
    assert demotools.evaluate("random", Endless, 3, agents=2)["mean_length"] == 30
    assert "3 episodes were cut" in caplog.text
    demotools.record(Endless, "a.demo", "random", 2, max_episode_steps=7)
    assert [(len(e), e.ending) for e in demotools.load("a.demo")] == [(7, "truncated")] * 2
    bounded = {"behaviors": {"Endless": {"evaluation": {"episodes": 2, "max_episode_steps": 9}}}}
    report = demotools.train(bounded, Endless, "r", max_steps=16)["behaviors"]["Endless"]
    assert report["best"]["mean_return"] == 9
    assert demotools.evaluate("random", "Pendulum-v1", 1)["mean_length"] == 200


def test_a_stop_while_cloning_keeps_the_clone_and_a_resume_goes_on_from_it(demo):
    settings = {
        "policy": {"residual": {}},
        "behavioral_cloning": {"demo_path": demo, "pretrain_updates": 300},
    }
    result = train(settings=settings, callbacks=[stop], seed=0)
    assert (result["saved"], result["interrupted"]) == (True, True)
    assert result["behaviors"]["Task"]["steps"] == 250
    assert demotools.evaluate("results/r", TASK, 5, seed=0)["mean_return"] > 0.5

    stages = []
    report = train(settings=settings, resume=True, callbacks=[lambda p: stages.append(p.stage)])
    clone = report["behaviors"]["Task"]["clone"]
    assert (clone["steps"], stages[0], stages[-1]) == (300, "clone", "improve")
    assert clone["verdict"]
    frozen = saved_state(report, "policy", "Task/clone")["weights"]
    assert frozen["head.output.weight"].equal(saved_policy(report).head.output.weight)
    stages.clear()
    again = train(
        steps=128, settings=settings, resume=True, callbacks=[lambda p: stages.append(p.stage)]
    )
    assert ("clone" in stages, again["behaviors"]["Task"]["clone"]) == (False, clone)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_FSIZE")
@pytest.mark.parametrize(
    "words",
    [
        *(f"convert in.npz {out}" for out in ("o.hdf5", "o-v0", "o.zarr", "new/o.npz", "o.csv")),
        "convert in.npz o --to lerobot",
        "convert in.npz o.demo --to mlagents",
        "clone e.demo --run-id r --updates 5",
    ],
)
def test_a_full_disk_gives_one_message_and_leaves_no_output(demo, words):
    import resource

    rng = np.random.default_rng(0)
    np.savez("in.npz", obs=rng.random((9000, 20)), actions=rng.random((9000, 2)))
    done = subprocess.run(
        [sys.executable, "-m", "demotools", *words.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert (done.returncode, done.stderr.count("Error:"), "free space" in done.stderr) == (
        1,
        1,
        True,
    )
    assert {path.name for path in Path().iterdir()} == {"in.npz", "e.demo"}


@pytest.mark.parametrize("in_nodes", [False, True])
def test_a_model_is_read_without_any_other_file(demo, in_nodes):
    train()
    model = onnx.load("results/r/Task.onnx")
    for tensor in list(model.graph.initializer) if in_nodes else ():
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
        model.graph.initializer.remove(tensor)
    onnx.save(model, "m.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    for load in (
        demotools.load_policy,
        lambda path: demotools.evaluate(path, TASK),
        lambda path: demotools.judge(demo, path),
    ):
        with pytest.raises(DemotoolsError, match="keeps its weights in another file"):
            load("m.onnx")


@pytest.mark.parametrize(
    ("section", "flags", "message"),
    [
        ({"policy": {"encoder": {"type": "default", "dropot": 1}}}, "", "dropot"),
        ({"trainer_type": "residual"}, "", "from nothing"),
        ({"policy": {"action_head": "keys"}}, f"--env {TASK}", "levels"),
        ({"behavioral_cloning": {"demo_path": "e.demo"}}, "--env CartPole-v1", "does not fit"),
        ({"reward_signals": {"gail": {"demo_path": "c.yaml"}}}, "", "c.yaml"),
        ({}, "--run-id r", "already holds a run"),
        ({}, f"--run-id r --resume --env {TASK}", "asks for another"),
    ],
)
def test_check_finds_what_the_run_would_refuse(demo, section, flags, message):
    train()
    before = files("results")
    Path("c.yaml").write_text(yaml.safe_dump({"behaviors": {"Task": section}}))
    result = run_cli("train", "c.yaml", "--check", *flags.split())
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert files("results") == before


def test_check_works_with_demos(demo):
    result = run_cli("train", "--demos", demo, "--env", TASK, "--check")
    assert yaml.safe_load(result.stdout)["behaviors"]["Goal1DHybrid"]["trainer_type"] == "residual"
    assert not Path("results").exists()
    with pytest.raises(DemotoolsError, match="does not fit"):
        demotools.train(demos=demo, env=lambda: gym.make("CartPole-v1"), check=True)
