"""Trains the stand-in player beside `mlagents-learn`. docs/benchmarks.md has the method."""

import argparse
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

STAND_IN = Path(__file__).resolve().parents[1] / "tests" / "standin.py"
SUMMARIES = 10
OURS = re.compile(r"step ([\d,]+), [\d.]+ s, mean return (-?[\d.]+\d)")
THEIRS = re.compile(r"Step: (\d+)\..*Mean Reward: (-?[\d.]+\d)")


def measure(command: list[Any], summary: re.Pattern[str], folder: str) -> tuple[float, float]:
    """Steps a second between the first summary and the last, and the last mean return."""
    options = ["c.yaml", "--env", "Game", "--run-id", "r", "--seed", "1", "--force"]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    seen, lines = [], []
    with subprocess.Popen(
        [*command, *options],
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as trainer:
        for line in trainer.stdout or ():
            lines.append(line)
            if found := summary.search(line):
                seen.append((time.perf_counter(), int(found[1].replace(",", "")), float(found[2])))
    if trainer.returncode or len(seen) < 2:
        sys.exit("".join(lines))
    (began, first, _), (ended, last, mean_return) = seen[0], seen[-1]
    return (last - first) / (ended - began), mean_return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--mlagents-learn", required=True, type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    (settings,) = yaml.safe_load(args.config.read_text())["behaviors"].values()
    settings["summary_freq"] = settings["max_steps"] // SUMMARIES

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.yaml").write_text(yaml.safe_dump({"behaviors": {"Goal": settings}}))
        runpy.run_path(str(STAND_IN))["build"](Path(folder, "Game.x86_64"))
        ratios = []
        for _ in range(args.rounds):
            ours = measure([sys.executable, "-m", "demotools", "train"], OURS, folder)
            theirs = measure([args.mlagents_learn.absolute()], THEIRS, folder)
            ratios.append(ours[0] / theirs[0])
            rates = "{:,.0f} steps a second (return {:.2f})"
            print(f"{rates.format(*ours)} beside {rates.format(*theirs)}: {ratios[-1]:.1f} times")
        print(f"median {statistics.median(ratios):.1f} times mlagents-learn")


if __name__ == "__main__":
    main()
