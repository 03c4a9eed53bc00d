"""The rules of a run's folder, each by several routes."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from support import config, saved_policy, saved_state
from toys import Duel, Echo, Toy

import demotools
from demotools import DemotoolsError
from demotools.data.editing import catalog
from demotools.policy.archive import write_archive
from demotools.policy.config import PolicyConfig
from demotools.policy.io import policy_content
from demotools.policy.policy import Policy
from demotools.training import export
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


@pytest.mark.parametrize(
    "command",
    [
        lambda: demotools.record(TASK, "new/o.demo", "expert", 1, append=True),
        lambda: demotools.record(TASK, "new/../new/o.demo", "expert", 1, force=True),
        lambda: demotools.convert("e.demo", "new/o.demo", force=True),
    ],
)
def test_one_command_owns_a_recording(demo, command):
    def policy(observation):
        with pytest.raises(DemotoolsError, match="Another command is writing"):
            command()
        return np.zeros(1, "f4")

    demotools.record(Echo, "new/o.demo", policy, 1, append=True)
    assert demotools.load("new/o.demo").steps == Echo.length
    assert [path.name for path in Path("new").iterdir()] == ["o.demo"]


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


def full(*_):
    raise OSError(28, "No space left on device")


def test_a_run_that_cannot_write_its_checkpoint_restores_the_earlier_one(monkeypatch):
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


def test_a_complete_run_outlasts_any_number_of_stopped_ones(monkeypatch):
    train()
    complete = Path("results/r/Task/checkpoint.pt").read_bytes()
    for _ in range(3):
        stopped = Path("results/r/Task/checkpoint.pt").read_bytes()
        train(steps=256, force=True, callbacks=[stop])
    assert Path("results/r/.replaced/Task/checkpoint.pt").read_bytes() == complete
    assert Path("results/r/.replaced/.unfinished/Task/checkpoint.pt").read_bytes() == stopped
    stopped = Path("results/r/Task/checkpoint.pt").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(DemotoolsError, match="No space left"):
        patch.setattr("torch.save", full)
        train(force=True)
    assert Path("results/r/.replaced/Task/checkpoint.pt").read_bytes() == complete
    assert Path("results/r/Task/checkpoint.pt").read_bytes() == stopped
    train(force=True)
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
        lambda: demotools.write_report(
            "e.demo", "results/r/Task/checkpoint.pt", model="results/r", force=True
        ),
    ],
)
def test_no_output_is_also_an_input(demo, command):
    train()
    before = files()
    with pytest.raises(DemotoolsError, match="also an input"):
        command()
    assert files() == before


def test_a_config_is_written_over_only_if_a_run_wrote_it():
    train()
    path = Path("results/r/configuration.yaml")
    assert demotools.train(path, TASK, force=True)["saved"]
    path.write_text(mine := "# My notes\n" + yaml.safe_dump(config(max_steps=64, **SHORT)))
    with pytest.raises(DemotoolsError, match="also an input"):
        demotools.train(path, TASK, "r", force=True)
    assert path.read_text() == mine


def test_dagger_keeps_the_policy_that_it_starts_from():
    train("first")
    demotools.dagger(TASK, "expert", 10, "r", initialize_from="first", updates=5)
    before, start = files(), "results/r/start_policy.pt"
    with pytest.raises(DemotoolsError, match="also an input"):
        demotools.dagger(TASK, "expert", 10, "r", initialize_from=start, force=True)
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


def test_a_resume_cannot_change_a_frozen_clone_or_its_residual_actor():
    demotools.record(task := "Goal1DCamera-v0", "e.demo", "expert", 3, seed=0)
    first = {
        "policy": {"residual": {}},
        "behavioral_cloning": {"demo_path": "e.demo", "pretrain_updates": 5},
    }
    train(env=task, settings=first)
    before = files()
    for change in [
        {"network_settings": {"memory": {}}},
        {"network_settings": {"vis_encode_type": "resnet"}},
        {"policy": {"residual": {"limit": 1}}},
        {"policy": {"residual": {}, "frozen_cameras": []}},
        {"policy": {"residual": {}, "frozen_cameras": [{"sensor": 0, "cnn": "simple"}]}},
    ]:
        with pytest.raises(DemotoolsError, match="asks for another"):
            train(steps=128, env=task, settings=first | change, resume=True)
    assert files() == before
    assert train(steps=128, env=task, settings=first, resume=True)["saved"]
    saved = "results/r/configuration.yaml"
    assert demotools.train(saved, task, resume=True, max_steps=192)["saved"]


def test_the_saved_config_claims_no_memory_that_a_frozen_clone_lacks(demo):
    demotools.clone(demo, "c", updates=5)
    asked = {"policy": {"residual": {}}, "network_settings": {"memory": {}}}
    train(settings=asked, initialize_from="c")
    assert saved_config()["behaviors"]["Task"]["network_settings"]["memory"] is None
    assert train(steps=128, settings=asked, resume=True)["saved"]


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


class Deserted(Duel):
    """The host plays for ever. The guest leaves for good after `visit` steps."""

    def __init__(self, visit=3):
        super().__init__(("host", "guest"))
        self.visit = visit

    def reset(self, seed=None, options=None):
        self.tick = -1
        return self.step({})[0], {}

    def step(self, actions):
        self.tick += 1
        self.agents = self.possible_agents[: 1 + (self.tick < self.visit)]
        seen = dict.fromkeys(self.agents, np.ones(1, "f4"))
        return seen, dict.fromkeys(self.agents, 0), {}, {}, {}


BOTH = {"default_settings": config(max_steps=64, **SHORT)["behaviors"]["Task"]}


@pytest.mark.parametrize(
    "command",
    [
        lambda: demotools.train(BOTH, Deserted, "r", agents=1),
        lambda: demotools.dagger(Deserted, "random", 50, "r", behavior="guest", updates=1),
        lambda: demotools.evaluate("random", Deserted, 2, behavior="guest"),
        lambda: demotools.record(lambda: Deserted(0), "o.demo", "random", behavior="guest"),
    ],
    ids=["train", "dagger", "eval", "record"],
)
def test_no_command_waits_for_ever_for_an_agent(command, monkeypatch):
    monkeypatch.setattr("demotools.rollout.loop.MAX_IDLE_STEPS", 100)
    with pytest.raises(DemotoolsError, match="No agent of 'guest' has asked for an action"):
        command()


def test_a_run_that_fails_says_what_it_saved(caplog):
    def fail(progress):
        raise RuntimeError("broken")

    caplog.set_level("INFO")
    with pytest.raises(RuntimeError, match="broken"):
        train(steps=256, callbacks=[fail])
    assert f"A checkpoint is in {Path('results/r/Task')}." in caplog.text
    assert train(steps=128, resume=True)["saved"]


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


def test_outputs_that_belong_together_appear_together(demo, monkeypatch):
    def failing_later(function):
        calls = iter([function, full])
        return lambda *arguments: next(calls)(*arguments)

    buffer = demotools.ObservationSpec((2, 3), variable_length=True)
    policy = Policy(demotools.BehaviorSpec((buffer,), demotools.ActionSpec(1)), PolicyConfig())
    write_archive(Path("p.pt"), policy_content(policy, "Task", "ppo"))
    demotools.split(demo, ["a.demo", "b.demo"], seed=0)
    before = files(".")
    for module, name, command in [
        (catalog, "write_messages", lambda: demotools.split(demo, ["new/c.demo", "d.demo"])),
        (
            catalog,
            "write_messages",
            lambda: demotools.split(demo, ["b.demo", "a.demo"], force=True),
        ),
        (export, "checked_onnx", lambda: demotools.export("p.pt", "m.onnx")),
    ]:
        with monkeypatch.context() as patch, pytest.raises(DemotoolsError, match="No space left"):
            patch.setattr(module, name, failing_later(getattr(module, name)))
            command()
        assert files(".") == before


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
