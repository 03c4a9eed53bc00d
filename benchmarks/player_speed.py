"""Speed and peak memory on the stand-in Unity player, beside `mlagents-learn`. For Linux."""

import os
import re
import runpy
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from cases import only_behavior
from peers import Peers, write_config

STAND_IN = Path(__file__).resolve().parents[1] / "tests" / "standin.py"
CAMERA = ["--camera", "chw", "--size", "84"]
OURS = re.compile(r"step ([\d,]+), [\d.]+ s, mean return (-?[\d.]+\d)")
THEIRS = re.compile(r"Step: (\d+)\..*Mean Reward: (-?[\d.]+\d)")

# Few updates, since it is the replay that is measured.
FULL_REPLAY = {
    "trainer_type": "sac",
    "hyperparameters": {"buffer_size": 50_000, "steps_per_update": 2000},
    "max_steps": 52_000,
}


class Measure(NamedTuple):
    rate: float  # Between the first summary and the last.
    mean_return: float
    megabytes: float

    def __str__(self) -> str:
        return "{:,.0f} steps a second, return {:.2f}, peak {:,.0f} MB".format(*self)


def standin_player(*flags: Any) -> Path:
    return runpy.run_path(str(STAND_IN))["build"]("Game.x86_64", *flags)


def measure(command: list[Any], summary: re.Pattern[str]) -> Measure:
    options = ["c.yaml", "--env", "Game", "--run-id", "r", "--seed", "1", "--force"]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    seen, lines = [], []
    with subprocess.Popen(
        [*command, *options],
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as trainer:
        for line in trainer.stdout or ():
            lines.append(line)
            if found := summary.search(line):
                seen.append((time.perf_counter(), int(found[1].replace(",", "")), float(found[2])))
        _, status, usage = os.wait4(trainer.pid, 0)
    if status or len(seen) < 2:
        sys.exit("".join(lines))
    (began, first, _), (ended, last, mean_return) = seen[0], seen[-1]
    return Measure((last - first) / (ended - began), mean_return, usage.ru_maxrss * 1024 / 1e6)


def compare(peers: Peers) -> None:
    assert peers.mlagents
    ppo = only_behavior(peers.shared / "benchmarks/ppo.yaml")
    cases: list[tuple[str, dict[str, Any], list[str], int]] = [
        ("ppo.yaml", ppo | {"max_steps": 49_152}, [], 4),
        ("ppo.yaml, 84x84 camera", ppo | {"max_steps": 12_300}, CAMERA, 3),
        ("SAC, 50,000 frames in replay", FULL_REPLAY, CAMERA, 4),
    ]
    for name, settings, flags, summaries in cases:
        write_config(
            settings | {"summary_freq": settings["max_steps"] // summaries}, "c.yaml", "Goal"
        )
        standin_player(*flags)
        ours = measure([sys.executable, "-m", "demotools", "train"], OURS)
        theirs = measure([peers.mlagents.with_name("mlagents-learn")], THEIRS)
        print(
            f"{name}: {ours.rate / theirs.rate:.1f} times the speed, in "
            f"{ours.megabytes / theirs.megabytes:.2f} of the memory\n"
            f"  demotools: {ours}\n  mlagents-learn: {theirs}",
            flush=True,
        )
