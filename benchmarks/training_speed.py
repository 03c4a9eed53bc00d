"""Agent steps a second, beside ML-Agents on the same config. docs/benchmarks.md has the method."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import demotools

ENV, AGENTS = "CartPole-v1", "16"
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def balance(observation: Any) -> int:
    position, velocity, angle, spin = observation
    return int(angle + 0.5 * spin + 0.01 * position + 0.1 * velocity > 0)


def output_of(command: list[Any], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, env=ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def own_rate(config: Path, folder: Path) -> float:
    options = ["--env", ENV, "--agents", AGENTS, "--run-id", "run", "--seed", "0", "--force"]
    output_of([sys.executable, "-m", "demotools", "train", config, *options], folder)
    (report,) = folder.glob("results/run/*/report.json")
    return json.loads(report.read_text())["steps_per_second"]


def peer_rate(python: Path, runner: Path, config: Path, folder: Path) -> float:
    output = output_of([python, runner, config, ENV, "--agents", AGENTS], folder)
    return json.loads(output.splitlines()[-1])["steps_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+", type=Path, help="demo_path may be expert.demo")
    parser.add_argument("--peer-python", required=True, type=Path, help="has mlagents 1.1.0")
    parser.add_argument("--peer-runner", required=True, type=Path, help="trains it on Gymnasium")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    peer = args.peer_python.absolute(), args.peer_runner.absolute()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        demotools.record(ENV, folder / "expert.demo", balance, episodes=4, seed=0)
        for config in map(Path.absolute, args.configs):
            ratios = []
            for _ in range(args.rounds):  # Alternating, so that a drifting machine slows both.
                ours, theirs = own_rate(config, folder), peer_rate(*peer, config, folder)
                ratios.append(ours / theirs)
                print(f"{config.name}: {ours:,.0f} beside {theirs:,.0f}: {ratios[-1]:.1f} times")
            print(f"{config.name}: median {statistics.median(ratios):.1f} times ML-Agents")


if __name__ == "__main__":
    main()
