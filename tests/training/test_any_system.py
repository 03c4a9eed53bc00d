"""What differs most between systems: workers, a player, Ctrl-C, consoles and odd paths."""

import os
import signal
import subprocess
import sys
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
