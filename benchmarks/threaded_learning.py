"""Whether acting during updates costs any learning: mean returns over a whole run."""

import argparse
import logging
import statistics
import tempfile
from typing import Any
from unittest.mock import patch

import gymnasium as gym
from cases import SPEED_CONFIGS, only_behavior

import demotools
from demotools.training.loop import TrainingLoop

STEPS = {"CartPole-v1": 60_000, "InvertedPendulum-v5": 60_000, "Goal1DHybrid-v0": 40_000}
TAGS = {"training": "Environment/Cumulative Reward", "evaluation": "Evaluation/Cumulative Reward"}


def means_over_run(env: str, threaded: bool | None, seed: int) -> dict[str, float]:
    """None is the default under Unity, which is forced on this environment."""
    logged: list[demotools.Progress] = []
    settings: dict[str, Any] = only_behavior(SPEED_CONFIGS / "ppo.yaml") | {
        "threaded": threaded,
        "max_steps": STEPS[env],
        "summary_freq": 10_000,
        "evaluation": {"episodes": 8, "interval": 10_000},
    }
    forced = patch.object(TrainingLoop, "_is_threaded", lambda *_: threaded is not False)
    with tempfile.TemporaryDirectory() as folder, forced:
        # As a function, it stays in this process, which starts sooner and learns the same.
        demotools.train(
            {"behaviors": {"Task": settings}},
            lambda: gym.make(env),
            results_dir=folder,
            seed=seed,
            callbacks=[logged.append],
        )
    return {
        name: statistics.mean(each.metrics[tag] for each in logged if tag in each.metrics)
        for name, tag in TAGS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(parser.parse_args().seeds)
    logging.disable(logging.WARNING)
    for env in STEPS:
        for threaded in (False, None, True):
            runs = [means_over_run(env, threaded, seed) for seed in seeds]
            for name in TAGS:
                scores = [run[name] for run in runs]
                mean, error = statistics.mean(scores), statistics.stdev(scores) / len(runs) ** 0.5
                print(f"{env}, threaded {threaded}, {name}: {mean:.4g} ± {error:.2g}", flush=True)


if __name__ == "__main__":
    main()
