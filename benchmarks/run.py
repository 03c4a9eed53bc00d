"""Runs demotools beside ML-Agents and imitation. docs/benchmarks.md has the method."""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

import learning
import player_speed
import scoreboard
import training_speed
from cases import CASES
from peers import Peers

PARTS = ["speed", "player", "learning"]


def absolute(path: str) -> Path:
    return Path(path).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=PARTS, help="one part")
    add("--mlagents", type=absolute, help="a Python with mlagents 1.1.0")
    add("--imitation", type=absolute, help="a Python with imitation 1.0.1")
    add("--shared", type=absolute, default="../shared", help="has peers/, benchmarks/ and experts/")
    add("--cases", default="", help="only the learning cases whose names hold this")
    add("--output", type=absolute, default="results/benchmark", help="for the learning results")
    add("--rounds", type=int, default=3, help="of the speed part")
    add("--jobs", type=int, default=2, help="learning runs at a time")
    args = parser.parse_args()
    peers = Peers(args.shared, args.mlagents, args.imitation)
    parts = [args.only] if args.only else PARTS

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if "speed" in parts:
            training_speed.compare(peers, args.rounds)
        if "player" in parts and peers.mlagents:
            player_speed.compare(peers)
    if "learning" in parts:
        args.output.mkdir(parents=True, exist_ok=True)
        cases, log = [case for case in CASES if args.cases in case.name], args.output / "runs.jsonl"
        learning.run_missing(list(learning.trials_of(cases, peers)), log, args.jobs)
        print(scoreboard.table(cases, results := learning.read_results(log)))
        scoreboard.draw(cases, results, args.output / "curves.png")


if __name__ == "__main__":
    main()
