"""Runs demotools beside ML-Agents and imitation. docs/benchmarks.md has the method."""

import argparse
import re
import tempfile
from contextlib import chdir
from pathlib import Path

import learning
import scoreboard
import training_speed
from cases import CASES, DATA
from peers import Peers

PARTS = ["speed", "learning"]


def absolute(path: str) -> Path:
    return Path(path).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=PARTS, help="one part")
    add("--mlagents", type=absolute, help="a Python with mlagents 1.1.0")
    add("--imitation", type=absolute, help="a Python with imitation 1.0.1")
    add("--data", type=absolute, default=str(DATA), help="what fetch_data.py wrote")
    add("--cases", default="", help="only those whose names match this regular expression")
    add("--output", type=absolute, default="results/benchmark", help="for the learning results")
    add("--rounds", type=int, default=3, help="of the speed part")
    add("--jobs", type=int, default=2, help="learning runs at a time")
    args = parser.parse_args()
    peers = Peers(args.data, args.mlagents, args.imitation)
    parts = [args.only] if args.only else PARTS

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if "speed" in parts:
            training_speed.compare(peers, args.rounds, args.cases)
    if "learning" in parts:
        args.output.mkdir(parents=True, exist_ok=True)
        cases, log = (
            [case for case in CASES if re.search(args.cases, case.name)],
            args.output / "runs.jsonl",
        )
        learning.run_missing(list(learning.trials_of(cases, peers)), log, args.jobs)
        print(scoreboard.table(cases, results := learning.read_results(log)))
        scoreboard.draw(cases, results, args.output / "curves.png")


if __name__ == "__main__":
    main()
