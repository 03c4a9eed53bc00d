"""Improves on people with no reward anywhere. docs/benchmarks.md has the method."""

import argparse
import json
import logging
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import DATA
from people import ENVIRONMENTS, mean_return, named_environments
from player_speed import standin_player

import demotools
from demotools.data.assessment.goals import find_goals

# The recordings, how many of their takes, and the steps of training.
ROWS = {
    "lander_study": ("lander_study", None, 100_000),
    "adroit_door": ("adroit_door", None, 150_000),
    "lander_3": ("lander_skilled", 3, 100_000),
    "reacher_keys": ("reacher_keys", None, 100_000),
    "pusht_30": ("pusht", 30, 200_000),
    "pusht_px": ("pusht_px", None, 100_000),
    "so100_cube": ("so100_cube", None, 100_000),
}
METHODS = ("default", "gail", "task", "shuffled", "player")


def trial(row: str, method: str, seed: int, data: Path, env: str) -> dict[str, Any]:
    name, takes, steps = ROWS[row]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        demotools.convert(data / f"{name}.npz", "all.demo", env=env)
        demos = demotools.load("all.demo")[:takes]
        demos = demos if method == "task" else replace(demos, rewards=0 * demos.rewards)
        if method == "shuffled":
            marks = np.random.default_rng(seed).permutation(find_goals(demos).marks)
            demos = replace(demos, marks=tuple(marks.tolist()))
        reward: Any = {"default": None, "player": None, "shuffled": "progress"}.get(method, method)
        where: Any = {"env": "unpaid:make", "env_kwargs": {"name": env}}
        if method == "task":
            where = {"env": env}
        elif method == "player":
            where = {"env": standin_player("--gym", env, "--unpaid", "--agents", 16)}
        began = time.perf_counter()
        run = demotools.train(
            run_id="run", demos=demos, reward=reward, max_steps=steps, seed=seed, **where
        )
        seconds, (report,) = time.perf_counter() - began, run["behaviors"].values()
        return {
            "row": row,
            "method": method,
            "seed": seed,
            "seconds": round(seconds),
            "return": mean_return(run["folder"], env, seed),
            "clone": mean_return(report["clone"]["model"], env, seed),
            "arrivals": [
                [each.get(key) for key in ("steps", "arrival_rate", "arrival_steps")]
                for each in report.get("evaluations", [])
            ],
            "shipped_step": report["shipped"]["steps"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="each a row's name, or NAME=ENV")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS[:-1])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    args = parser.parse_args()
    known = {row: ENVIRONMENTS[name] for row, (name, *_) in ROWS.items() if name in ENVIRONMENTS}
    logging.disable(logging.WARNING)
    for row, env in named_environments(args.rows, known).items():
        for method in args.methods:
            for seed in args.seeds:
                result = trial(row, method, seed, args.data.absolute() / "human", env)
                print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
