"""Whether acting during updates costs any learning: the mean training return over a whole run."""

import argparse
import logging
import statistics
import tempfile
from typing import Any

from cases import SPEED_CONFIGS, only_behavior

import demotools

STEPS = {"CartPole-v1": 100_000, "InvertedPendulum-v5": 100_000, "Goal1DHybrid-v0": 50_000}


def mean_over_run(env: str, threaded: bool, seed: int) -> float:
    returns = []

    def note(progress: demotools.Progress) -> None:
        if "Environment/Cumulative Reward" in progress.metrics:
            returns.append(progress.metrics["Environment/Cumulative Reward"])

    settings: dict[str, Any] = only_behavior(SPEED_CONFIGS / "ppo.yaml") | {"threaded": threaded}
    settings |= {"max_steps": STEPS[env], "summary_freq": 10_000, "evaluation": {"episodes": 0}}
    with tempfile.TemporaryDirectory() as folder:
        config = {"behaviors": {"Task": settings}}
        demotools.train(config, env, results_dir=folder, seed=seed, callbacks=[note])
    return statistics.mean(returns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    seeds = range(parser.parse_args().seeds)
    logging.disable(logging.WARNING)
    for env in STEPS:
        for threaded in (False, True):
            scores = [mean_over_run(env, threaded, seed) for seed in seeds]
            mean, std = statistics.mean(scores), statistics.stdev(scores)
            print(f"{env}, threaded {threaded}: {mean:.4g}, std {std:.2g}", flush=True)


if __name__ == "__main__":
    main()
