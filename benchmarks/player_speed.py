"""Speed and peak memory on the stand-in Unity player. For Linux."""

import os
import re
import runpy
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from peers import write_config

STAND_IN = Path(__file__).resolve().parents[1] / "tests" / "standin.py"
CAMERA = ["--camera", "chw", "--size", "84"]
OURS = re.compile(r"step ([\d,]+), [\d.]+ s, mean return (-?[\d.]+\d)")
THEIRS = re.compile(r"Step: (\d+)\..*Mean Reward: (-?[\d.]+\d)")
# It would choose its number of threads for itself.
MLAGENTS_LEARN = """
import os
from mlagents.torch_utils import torch
from mlagents.trainers.learn import main
torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
main()
"""


def standin_player(*flags: Any) -> Path:
    return runpy.run_path(str(STAND_IN))["build"]("Game.x86_64", *flags)


def measure(settings: dict[str, Any], mlagents: Path | None, threads: int) -> dict[str, float]:
    """Of us, or of ML-Agents. The rate is between the first summary and the last."""
    trainer = (
        [mlagents, "-c", MLAGENTS_LEARN]
        if mlagents
        else [sys.executable, "-m", "demotools", "train"]
    )
    options = [
        write_config(settings, "c.yaml", "Goal"),
        "--env",
        "Game",
        "--run-id",
        "r",
        "--seed",
        "1",
    ]
    variables = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONUNBUFFERED": "1"}
    seen, lines = [], []
    with subprocess.Popen(
        list(map(str, [*trainer, *options, "--force"])),
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if found := (THEIRS if mlagents else OURS).search(line):
                seen.append((time.perf_counter(), int(found[1].replace(",", "")), float(found[2])))
        _, status, usage = os.wait4(process.pid, 0)
    if status or len(seen) < 2:
        sys.exit("".join(lines))
    (began, first, _), (ended, last, mean_return) = seen[0], seen[-1]
    return {
        "steps_per_second": (last - first) / (ended - began),
        "return": mean_return,
        "megabytes": usage.ru_maxrss * 1024 / 1e6,
    }
