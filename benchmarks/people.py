"""Clones recordings by people with default settings. docs/benchmarks.md has the method."""

import argparse
import logging
import statistics
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

from cases import DATA

import demotools

ENVIRONMENTS = {
    "lander_skilled": "LunarLander-v3",
    "lander_study": "LunarLanderContinuous-v3",
    "adroit_door": "gymnasium_robotics:AdroitHandDoor-v1",
    "pusht": "push_t:BestCoveragePushT-v0",
}
EPISODES, UNSEEN_SEED = 100, 10_000
DEMO = "people.demo"


def mean_return(model: str, env: str, seed: int, episodes: int = EPISODES) -> float:
    return demotools.evaluate(model, env, episodes, seed=UNSEEN_SEED + seed, agents=4)[
        "mean_return"
    ]


def named_environments(words: list[str], known: dict[str, str]) -> dict[str, str]:
    """From words such as `lander_study` or `my_set=module:MyTask-v0`. Without any, all known."""
    pairs = (word.partition("=") for word in words)
    return {name: env or known[name] for name, _, env in pairs} or known


def trial(name: str, env: str, seed: int, episodes: int, options: dict[str, Any]) -> float:
    began = time.perf_counter()
    run = demotools.clone(DEMO, "run", seed=seed, force=True, **options)
    seconds, (report,) = time.perf_counter() - began, run["behaviors"].values()
    score, verdict = mean_return(report["model"], env, seed, episodes), report["verdict"]
    print(
        f"{name} seed {seed}: {score:.4g} in {seconds:.0f} s, "
        f"verdict {verdict['rating']} ({verdict['explained']:.0%} explained)",
        flush=True,
    )
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="each a set's name, or NAME=ENV")
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=EPISODES)
    parser.add_argument("--head", help="in place of the default, such as gaussian")
    parser.add_argument("--play", action="store_true", help="give `clone` the environment")
    args = parser.parse_args()
    data = args.data.absolute() / "human"
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, env in named_environments(args.names, ENVIRONMENTS).items():
            demotools.convert(data / f"{name}.npz", DEMO, env=env, force=True)
            options = {"head": args.head, "env": env if args.play else None}
            scores = [trial(name, env, seed, args.episodes, options) for seed in args.seeds]
            print(f"{name}: median {statistics.median(scores):.4g}", flush=True)


if __name__ == "__main__":
    main()
