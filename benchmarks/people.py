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


def mean_return(model: str, env: str, seed: int) -> float:
    return demotools.evaluate(model, env, EPISODES, seed=UNSEEN_SEED + seed, agents=4)[
        "mean_return"
    ]


def trial(name: str, seed: int, with_onnx: bool, **options: Any) -> float:
    began = time.process_time()
    run = demotools.clone(DEMO, "run", seed=seed, force=True, **options)
    seconds = time.process_time() - began
    (report,), env = run["behaviors"].values(), ENVIRONMENTS[name]
    score, verdict = mean_return(run["folder"], env, seed), report["verdict"]
    exported = f", .onnx {mean_return(report['model'], env, seed):.4g}" if with_onnx else ""
    print(
        f"{name} {options or ''} seed {seed}: {score:.4g}{exported}, {seconds:.0f} s of CPU, "
        f"verdict {verdict['rating']} ({verdict['explained']:.0%} explained)",
        flush=True,
    )
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ENVIRONMENTS))
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--head", help="in place of the default, such as gaussian")
    args = parser.parse_args()
    data, options = args.data.absolute() / "human", {"head": args.head} if args.head else {}
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in args.names:
            demotools.convert(data / f"{name}.npz", DEMO, env=ENVIRONMENTS[name], force=True)
            scores = [trial(name, seed, not (seed or options), **options) for seed in args.seeds]
            print(f"{name}: median {statistics.median(scores):.4g}", flush=True)


if __name__ == "__main__":
    main()
