"""The live link, against a stand-in player. Unity itself is not run."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest
import standin
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import (
    config,
    free_port,
    is_running,
    pair,
    run_cli,
    saved_state,
    scalars,
    sensor,
    start_cli,
    wait_until,
)

import demotools
from demotools import DemotoolsError
from demotools.envs.unity.channels import read_stats
from demotools.envs.unity.player import find_player
from demotools.format.limits import FormatError
from demotools.format.specs import read_sensors

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and `ps`")


@pytest.fixture
def port():
    yield free_port()
    for report in reports():
        wait_until(lambda pid=report["pid"]: not is_running(pid), seconds=5)


def player(*arguments):
    return standin.build("Build/Game.x86_64", "--reports", Path("reports").absolute(), *arguments)


def reports():
    paths = sorted(Path("reports").glob("*.json"), key=lambda path: int(path.stem))
    return [json.loads(path.read_text()) for path in paths]


def start_training(port, *words, env="Build/Game", sections=None, **settings):
    settings = config(**{"max_steps": 10**9, "checkpoint_interval": 1000} | settings)
    Path("c.yaml").write_text(yaml.safe_dump(settings | (sections or {})))
    return start_cli("train", "c.yaml", "--env", env, "--run-id", "r", "--base-port", port, *words)


def has_trained():
    return Path("results/r/Task/checkpoint.pt").exists()


def expert(observation):
    _, goal, lamp = observation
    return [0.9 * goal], [int(lamp > 0)]


@pytest.mark.long
@pytest.mark.parametrize(("trainer", "steps"), [("ppo", 30_000), ("sac", 10_000)])
def test_hybrid_ppo_and_sac_learn(port, trainer, steps):
    unity, exploring = {"base_port": port}, {"init_entcoef": 0.1} if trainer == "sac" else {}
    signals = {"extrinsic": {"gamma": 0.95}}
    settings = config(trainer, max_steps=steps, hyperparameters=exploring, reward_signals=signals)
    model = demotools.train(settings, player(), "r", seed=1, unity=unity)["behaviors"]["Task"][
        "model"
    ]
    assert demotools.evaluate(model, player(), 100, seed=2, unity=unity)["mean_return"] >= 0.9
    assert demotools.evaluate("random", player(), 100, seed=2, unity=unity)["mean_return"] < 0.3


def test_record_then_clone_then_eval_among_agents_that_skip_and_leave(port):
    game, unity = player("--crowd"), {"base_port": port}
    assert demotools.record(game, "e.demo", expert, 40, unity=unity, seed=0)["mean_return"] == 1
    demos = demotools.load("e.demo")
    assert (demos.behavior, len(demos.episodes)) == ("Goal", 40)
    assert (demos.action_masks == [True, True, False]).all()
    for episode in demos.episodes:
        positions = episode.observations[0][:, 0]
        moved = np.clip(positions[:-1] + 0.25 * episode.actions.continuous[:, 0], -1, 1)
        np.testing.assert_allclose(positions[1:], moved, atol=1e-6)
    demotools.clone("e.demo", "c", seed=0, updates=200)
    for name in ("Goal", "Late"):
        result = demotools.evaluate("results/c", game, 30, unity=unity, behavior=name, seed=1)
        assert result["mean_return"] == 1


def test_a_groups_reward_is_recorded_apart_and_counts_in_the_return(port):
    options = {"behavior": "Late", "unity": {"base_port": port}, "seed": 0}
    played = demotools.record(player("--crowd"), "e.demo", "random", 20, **options)
    demos = demotools.load("e.demo")
    assert demos.group_rewards.any() and not demos.rewards.any()
    assert demotools.inspect("e.demo")["mean_return"] == pytest.approx(played["mean_return"])


@pytest.mark.long
def test_several_behaviors_train_though_one_comes_late(port):
    settings = config(max_steps=15_000, summary_freq=3000)["behaviors"]["Task"]
    both = {"behaviors": {"Goal": settings, "Late": settings}}
    run = demotools.train(
        both, player("--crowd", "--agents", 4), "r", seed=1, unity={"base_port": port}
    )
    assert [report["mean_return"] > 0.8 for report in run["behaviors"].values()] == [True, True]
    assert {path.name for path in Path("results/r").glob("*.onnx")} == {"Goal.onnx", "Late.onnx"}


def test_every_image_layout_gives_the_same_frames(port):
    frames = []
    layouts = [("chw", "3.0.0"), ("hwc", "2.0.1"), ("hwc-floats", "2.0.1")]
    for layout, package in [*layouts, ("floats", "3.0.0"), ("floats", "4.0.1")]:
        game = player("--camera", layout, "--agents", 2, "--package", package)
        demotools.record(game, "e.demo", "random", 2, seed=0, unity={"base_port": port}, force=True)
        frames.append(np.asarray(demotools.load("e.demo").observations[0]))
    assert frames[0].shape[1:] == (3, 20, 20)
    np.testing.assert_array_equal(frames[0], frames[1])
    for floats in frames[2:]:
        np.testing.assert_allclose(frames[0], 255 * floats)


@pytest.mark.parametrize(
    ("name", "color", "unity"),
    [
        ("CameraSensor", 0, {"no_graphics": True}),
        ("Eye", 205, {"env_args": ["-noGraphics"]}),
        ("", 0, {"no_graphics": True}),
        ("CameraSensor", 205, {}),  # As a server build does.
    ],
)
def test_blank_cameras_end_the_run(port, name, color, unity):
    game = player("--camera", "chw", "--camera-name", name, "--blank", color, "--agents", 1)
    with pytest.raises(DemotoolsError, match="only blank frames for sensor 0"):
        demotools.train(config(max_steps=1000), game, "r", unity=unity | {"base_port": port})
    assert Path("results/r/configuration.yaml").exists() == (not (name and unity))


@pytest.mark.parametrize("words", [["--camera-name", "GridSensor-OneHot", "--blank", 0], []])
def test_an_empty_grid_and_images_with_content_need_no_graphics(port, words):
    unity = {"base_port": port, "no_graphics": True}
    assert demotools.evaluate("random", player("--camera", "chw", *words), 100, unity=unity)


@pytest.mark.parametrize(("package", "runtime"), [("2.0.1", "barracuda"), ("3.0.0", "sentis")])
def test_the_main_model_is_for_the_package_of_the_link(port, package, runtime):
    game = player("--extras", "buffer", "--package", package)
    run = demotools.train(config(max_steps=16), game, "r", unity={"base_port": port})
    report = run["behaviors"]["Task"]
    assert Path(report["model"]).read_bytes() == Path(report["models"][runtime]).read_bytes()


def test_flags_settings_and_channels_reach_the_player_and_stats_come_back(port):
    def lesson(name, value, **criteria):
        return {"name": name, "value": value, "completion_criteria": criteria or None}

    def sampler(kind, **numbers):
        return {"sampler_type": kind, "sampler_parameters": {"seed": 9, **numbers}}

    criteria = {"behavior": "Goal", "measure": "progress", "threshold": 0.5, "require_reset": True}
    parameters = {
        "size": {"curriculum": [lesson("a", 2, **criteria), lesson("b", 3)]},
        "mass": sampler("uniform", min_value=1, max_value=2),
        "drag": sampler("gaussian", mean=3, st_dev=4),
        "wind": sampler("multirangeuniform", intervals=[[1, 2], [5, 6]]),
    }
    sections = {"environment_parameters": parameters, "engine_settings": {"width": 640}}
    Path("c.yaml").write_text(yaml.safe_dump(config(max_steps=2000) | sections))
    player("--agents", 2)
    flags = (
        f"--base-port {port} --no-graphics --time-scale 3 --num-areas 4 --env-args --seed".split()
    )
    result = run_cli("train", "c.yaml", "--env", "Build", "--run-id", "r", *flags, "a b")
    assert (result.exit_code, "no effect" in result.stderr) == (0, False)

    (told,) = reports()
    log = str(Path("results/r/run_logs/Player-0.log").absolute())
    own = ["-nographics", "-batchmode", "--mlagents-port", str(port), "-logFile", log]
    assert (told["argv"][4:], told["areas"], told["resets"]) == ([*own, "--seed", "a b"], 4, 2)
    assert told["engine"] == {"0": [640, 84], "1": [5], "2": [3], "3": [-1], "4": [60]}
    assert told["parameters"] == [
        ["drag", struct.pack("<3i2f", 1, 9, 1, 3, 4).hex()],
        ["mass", struct.pack("<3i2f", 1, 9, 0, 1, 2).hex()],
        ["size", struct.pack("<if", 0, 2).hex()],
        ["wind", struct.pack("<4i4f", 1, 9, 2, 4, 1, 2, 5, 6).hex()],
        ["size", struct.pack("<if", 0, 3).hex()],
    ]
    logged = {tag: values[-1][1] for tag, values in scalars({"folder": "results/r"}).items()}
    assert logged["Goal/Steps"] == pytest.approx(logged["Environment/Episode Length"])
    assert 1500 < logged["Goal/Ends"] * logged["Goal/Steps"] <= 2000


def test_teams_share_a_trainer_and_under_self_play_take_turns(port):
    game, unity = player("--teams", 2), {"base_port": port}
    assert list(demotools.train(config(max_steps=500), game, "a", unity=unity)["behaviors"]) == [
        "Task"
    ]
    turns = {"team_change": 400, "save_steps": 200}
    run = demotools.train(config(max_steps=1000, self_play=turns), game, "b", unity=unity)
    assert [report["resets"] for report in reports()] == [1, 3]
    assert "Self-play/ELO" in scalars(run)


def test_inference_plays_and_writes_nothing(port):
    game, unity = player(), {"base_port": port}
    demotools.record(game, "e.demo", expert, 60, unity=unity, seed=0)
    cloning = {"demo_path": "e.demo", "pretrain_updates": 200}
    demotools.train(
        config(max_steps=16, behavioral_cloning=cloning), game, "r", unity=unity, seed=0
    )
    before = {path: path.read_bytes() for path in Path("results").rglob("*.*")}
    settings = config(max_steps=800, network_settings={"deterministic": True})
    run = demotools.train(settings, game, "r", unity=unity, inference=True)
    assert (run["saved"], run["behaviors"]["Task"]["mean_return"]) == (False, 1)
    assert before == {path: path.read_bytes() for path in Path("results").rglob("*.*")}


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--hang-after", 0], r"did not connect on port \d+ within 3 s.*--timeout-wait"),
        (["--version", "0.15.0"], r"version 0\.15\.0 .* demotools speaks 1\.5\.0"),
        (["--agents", "many"], "exited with status 2 before it connected"),
    ],
)
def test_a_player_that_does_not_connect(port, arguments, message):
    seconds = 3 if "--hang-after" in arguments else 60
    with pytest.raises(DemotoolsError, match=message):
        demotools.train(
            config(), player(*arguments), "r", unity={"base_port": port, "timeout_wait": seconds}
        )
    assert not Path("results/r/configuration.yaml").exists()


def test_a_busy_port_and_a_player_that_may_not_run(port):
    with socket.create_server(("127.0.0.1", port)):
        result = run_cli("eval", "random", "--env", player(), "--base-port", port)
    assert result.exit_code == 1
    assert f"Port {port}" in result.stderr and "--base-port" in result.stderr
    player().chmod(0o644)
    assert "chmod" in run_cli("eval", "random", "--env", "Build/Game", "--base-port", port).stderr


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, 2])
def test_a_killed_player_is_restarted_and_the_run_finishes(port, workers):
    player()
    process = start_training(port, "--num-envs", workers, max_steps=20_000)
    wait_until(has_trained)
    os.kill(reports()[0]["pid"], signal.SIGKILL)
    _, errors = process.communicate(timeout=120)
    assert (process.returncode, "Starting another" in errors) == (0, True), errors
    assert len(reports()) == workers + 1
    assert saved_state({"folder": "results/r"})["_extra_state"]["steps"] >= 20_000


def test_a_player_that_keeps_failing_ends_the_run_with_a_checkpoint(port):
    limits = {"env_settings": {"restarts_rate_limit_n": -1, "max_lifetime_restarts": 2}}
    with pytest.raises(DemotoolsError, match=r"was stopped.*max_lifetime_restarts \(2\)"):
        demotools.train(
            config() | limits, player("--stop-after", 50), "r", unity={"base_port": port}
        )
    assert (len(reports()), has_trained()) == (3, True)


@pytest.mark.long
def test_stopping_the_editor_leaves_a_checkpoint_and_a_model(port):
    process = start_training(port, env="editor")
    assert "Press Play" in process.stderr.readline()
    subprocess.run(
        [player("--stop-after", 100), "--mlagents-port", str(port)], check=True, timeout=60
    )
    output, errors = process.communicate(timeout=60)
    assert (process.returncode, "--resume" in output, "was stopped" in errors) == (0, True, True)
    assert has_trained() and Path("results/r/Task.onnx").exists()


def press_play(port, *words):
    return subprocess.Popen([player(*words), "--mlagents-port", str(port)])


@pytest.mark.long
def test_a_paused_editor_goes_on(port):
    process = start_training(port, "--timeout-wait", 4, env="editor", max_steps=500)
    assert "Press Play" in process.stderr.readline()
    with press_play(port, "--pause-after", 10):
        assert "seems to be paused" in process.stderr.readline()
        Path("go").touch()
        output, _ = process.communicate(timeout=60)
    assert (process.returncode, "Stopped early" in output) == (0, False)
    assert saved_state({"folder": "results/r"})["_extra_state"]["steps"] >= 500


@pytest.mark.long
def test_an_editor_that_an_earlier_trainer_left_paused_is_asked_to_play_again(port):
    earlier = start_training(port, env="editor")
    earlier.stderr.readline()
    with press_play(port, "--pause-after", 10):
        wait_until(Path("paused").exists)
        earlier.send_signal(signal.SIGINT)
        earlier.communicate(timeout=60)
        process = start_training(port, "--resume", env="editor", max_steps=500)
        process.stderr.readline()
        Path("go").touch()
    assert "Press Play again" in process.stderr.readline()
    with press_play(port):
        process.communicate(timeout=60)
    assert saved_state({"folder": "results/r"})["_extra_state"]["steps"] >= 500


@pytest.mark.long
def test_learn_clones_before_play_and_waits_for_a_stopped_editor(port):
    game = player("--stop-after", 40)
    demotools.record(game, "e.demo", expert, 5, unity={"base_port": port})
    cloning = {"demo_path": "e.demo", "pretrain_updates": 20}
    Path("c.yaml").write_text(yaml.safe_dump(config(max_steps=2000, behavioral_cloning=cloning)))
    code = f"""
import sys, bc.trainer, demotools.cli.learn, demotools.envs.unity.options as options
options.EDITOR_PORT, update = {port}, bc.trainer.BCTrainer.update
bc.trainer.BCTrainer.update = lambda own: print("cloning", file=sys.stderr) or update(own)
demotools.cli.learn.main(["c.yaml", "--base-port", "1"])
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as learn:
        cloned = []
        for _ in range(4):  # More stops than `restarts_rate_limit_n` allows a player.
            lines = takewhile(lambda line: "Press Play" not in line, learn.stderr)
            cloned.append("cloning\n" in list(lines))
            subprocess.run([game, "--mlagents-port", str(port)], check=True, timeout=60)
        learn.communicate(timeout=60)
    assert (cloned, learn.returncode) == ([True, False, False, False], 0)
    assert saved_state({"folder": "results/ppo"})["_extra_state"]["steps"] >= 2000


@pytest.mark.long
def test_demos_are_cloned_and_saved_before_the_editor_connects(port):
    game = player()
    demotools.record(game, "e.demo", expert, 5, unity={"base_port": port})
    words = "train", "--demos", "e.demo", "--env", "editor", "--run-id", "r", "--base-port", port
    waiting = start_cli(*words)
    wait_until(Path("results/r/Goal/clone/report.json").exists)
    waiting.send_signal(signal.SIGINT)
    assert "Saved to" in waiting.communicate(timeout=60)[0]
    cloned = saved_state({"folder": "results/r"}, "policy", "Goal/clone")["weights"]

    resumed = start_cli(*words, "--resume", "--max-steps", 200)
    next(line for line in resumed.stderr if "Press Play" in line)
    subprocess.run([game, "--mlagents-port", str(port)], check=True, timeout=60)
    assert "The clone of Goal" in resumed.communicate(timeout=60)[0]
    tuned = saved_state({"folder": "results/r"}, "policy")["weights"]
    assert all(weights.equal(tuned[name]) for name, weights in cloned.items())


def test_a_package_that_cannot_load_the_model_is_named(port, caplog):
    demotools.evaluate("random", player("--package", "1.0.8"), 1, unity={"base_port": port})
    assert "1.0.8, which can train but cannot load the model" in caplog.text


@pytest.mark.parametrize(("is_channels_first", "shape"), [(True, (2, 3, 4)), (False, (4, 2, 3))])
def test_an_image_that_states_no_layout_has_its_packages(is_channels_first, shape):
    info = pair([sensor([0] * 24, [2, 3, 4])]).agent_info
    assert read_sensors(info, is_channels_first)[0].spec.shape == shape


@pytest.mark.long
def test_ctrl_c_ends_the_wait_for_the_editor(port):
    process = start_training(port, env="editor")
    process.stderr.readline()
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=20)
    assert (said, process.returncode) == (("Stopped. Nothing was saved.\n", ""), 0)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "workers"), [("SIGKILL", 1), ("SIGKILL", 2), ("SIGINT", 2)])
def test_even_a_hung_player_does_not_outlive_us(port, kind, workers):
    player("--hang-after", 150)
    process = start_training(port, "--num-envs", workers)
    wait_until(has_trained)
    process.send_signal(getattr(signal, kind))
    process.communicate(timeout=30)
    wait_until(lambda: not any(is_running(report["pid"]) for report in reports()), seconds=15)
    assert len(reports()) == workers


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (["b/My.Game.x86_64"], "b/My.Game"),
        (["b/Game.x86_64"], "b/Game.exe"),
        (["b/Game.exe", "b/UnityCrashHandler64.exe"], "b"),
        (["b/Zoo.exe", "b/UnityCrashHandler64.exe"], "b"),
        (["Game.app/Contents/MacOS/Unity Environment"], "Game"),
        (["Game.app/Contents/MacOS/Game"], "Game.app/"),
    ],
)
def test_a_player_is_found_with_or_without_its_extension(files, given):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert find_player(Path(given)) == Path(files[0]).absolute()


@given(st.binary(max_size=40), st.binary(max_size=8))
def test_damaged_side_channels_give_stats_or_a_clear_error(tail, overwrite):
    whole = standin.stat("tag", 1, 3)
    data = whole + whole[:16] + overwrite + whole[16 + len(overwrite) :] + tail
    try:
        assert list(read_stats(data))[0] == ("tag", 1, "histogram")  # noqa: RUF015
    except FormatError as error:
        assert "side channel" in str(error)
