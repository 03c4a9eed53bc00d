"""Two workers beside one, and what one trainer can take. docs/benchmarks.md has the method."""

import argparse
import tempfile
import time
from typing import Any
from unittest.mock import patch

import demotools
from demotools.envs.tasks.goal import Goal1D
from demotools.training.training import Training


class Busy(Goal1D):
    """Each step costs about a millisecond of CPU, as a small physics scene does."""

    def step(self, action: Any) -> Any:
        sum(number * number for number in range(25_000))
        observation, reward, arrived, _, info = super().step(action)
        return observation, reward, arrived, self._steps >= 30, info


def train(env: Any, behavior: dict[str, Any], **options: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run = demotools.train(
            {"behaviors": {"Task": behavior}}, env, results_dir=folder, seed=0, **options
        )
    return run["behaviors"]["Task"]


def trainer_rate(env: str, behavior: dict[str, Any], **options: Any) -> float:
    """Steps a second of the trainer's own work: what no number of workers can pass."""
    learn, seconds = Training.learn, []

    def timed(*arguments: Any) -> None:
        began = time.perf_counter()
        learn(*arguments)
        seconds.append(time.perf_counter() - began)

    with patch.object(Training, "learn", timed):
        return train(env, behavior, **options)["steps"] / sum(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ray", help="an address, or local")
    ray = parser.parse_args().ray
    one, two = (
        train(Busy, {"max_steps": 20_480}, num_envs=count, ray=ray)["steps_per_second"]
        for count in (1, 2)
    )
    print(f"two workers: {two:,.0f} steps a second beside {one:,.0f}: {two / one:.2f} times")
    if ray:
        return
    sac = {"trainer_type": "sac", "max_steps": 20_000, "hyperparameters": {"steps_per_update": 10}}
    cases: list[tuple[str, str, dict[str, Any], dict[str, int]]] = [
        ("PPO, vectors", "CartPole-v1", {"max_steps": 102_400}, {}),
        ("SAC, vectors, an update every 10 steps", "CartPole-v1", sac, {}),
        ("PPO, an 84x84 camera", "Goal1DCamera-v0", {"max_steps": 10_240}, {"size": 84}),
    ]
    for name, env, behavior, kwargs in cases:
        rate = trainer_rate(env, behavior, env_kwargs=kwargs)
        print(f"the trainer alone, {name}: {rate:,.0f} steps a second")


if __name__ == "__main__":
    main()
