"""What differs most between systems: workers, a player, Ctrl-C, consoles and odd paths."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import standin
import yaml
from support import config, free_port, saved_state, wait_until

from demotools.interrupts import apart_from_ctrl_c

pytestmark = pytest.mark.long


@pytest.mark.parametrize("env", ["Goal1DHybrid-v0", "My Game/Goal Game"])
def test_ctrl_c_saves_a_run_on_workers_under_a_narrow_console(env):
    settings = config(max_steps=10**9, checkpoint_interval=500)["behaviors"]["Task"]
    Path("a b.yaml").write_text(yaml.safe_dump({"behaviors": {"目標": settings}}))
    env = standin.build(env) if "/" in env else env
    words = ["train", "a b.yaml", "--env", env, "--run-id", "run é", "--num-envs", 2]
    process = subprocess.Popen(
        [sys.executable, "-m", "demotools", *map(str, words), "--base-port", str(free_port())],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="cp1252",
        **apart_from_ctrl_c(),
    )
    try:
        wait_until(lambda: Path("results/run é/目標/policy.pt").exists() or process.poll(), 180)
        if sys.platform == "win32":
            process.send_signal(signal.CTRL_BREAK_EVENT)
        else:
            os.killpg(process.pid, signal.SIGINT)
        printed, errors = process.communicate(timeout=90)
    finally:
        process.kill()
    assert (process.returncode, "Stopped early" in printed) == (0, True), errors
    assert saved_state({"folder": "results/run é"})["_extra_state"]["steps"] >= 500
    assert Path("results/run é/目標.onnx").exists() and not list(Path().rglob("*.partial"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
@pytest.mark.parametrize(
    "line", ["{command}", "{command} 2>&1 | cat", "{command} >log 2>&1", "nohup {command}"]
)
def test_a_closed_terminal_saves_the_run_unless_it_is_to_go_on(line):
    import pty

    steps = 20_000 if "nohup" in line else 10**9
    settings = config(max_steps=steps, checkpoint_interval=10**9, summary_freq=100)
    Path("c.yaml").write_text(yaml.safe_dump(settings))
    command = f"{sys.executable} -m demotools train c.yaml --env Goal1DHybrid-v0 --run-id r"
    terminal, far_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], far_end)
    shell = subprocess.Popen(
        line.format(command=command), shell=True, start_new_session=True, **streams
    )
    os.close(far_end)
    try:
        wait_until(lambda: list(Path().glob("results/r/Task/events*")))
        os.close(terminal)
        for _ in range(2):
            os.killpg(shell.pid, signal.SIGHUP)
            time.sleep(0.01)
        wait_until(lambda: not Path("results/r/.lock").exists())
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    report = json.loads(Path("results/r/Task/report.json").read_text())
    assert (report["steps"] >= steps) == ("nohup" in line)
    assert Path("results/r/Task.onnx").exists() and Path("results/r/learning_curve.png").exists()
    assert "log" not in line or "Stopped early" in Path("log").read_text()
