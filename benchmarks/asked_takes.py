"""Takes from the places that `inspect --against` names, beside as many ordinary ones."""

import argparse
import json
import logging
import tempfile
from contextlib import chdir
from copy import deepcopy
from typing import Any

import gymnasium as gym
from corrections import TASKS, Task, cut_to, success

import demotools

_AGENT_EPISODES = 20


class Saving(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps a copy of the task before each step."""

    def __init__(self, name: str) -> None:
        super().__init__(gym.make(name))
        self.episodes: list[list[tuple[Any, Any, Any]]] = []

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.episodes.append([(deepcopy(self.unwrapped), observation, info)])
        return observation, info

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self.episodes[-1].append((deepcopy(self.unwrapped), outcome[0], outcome[4]))
        return outcome


def record_from(task: Task, saved: tuple[Any, Any, Any], path: str) -> str:
    """One take by the script, which begins in a saved state."""
    env, observation, info = saved

    class Restored(gym.Wrapper[Any, Any, Any, Any]):
        def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
            return observation, info

    limit = gym.spec(task.env).max_episode_steps
    demotools.record(Restored(env), path, task.script, 1, max_episode_steps=limit)
    return path


def trial(task: Task, seed: int, takes: int) -> dict[str, Any]:
    demotools.record(task.env, "all.demo", task.script, 2, seed=seed)
    demotools.clone(cut_to(task.first_steps, "first.demo"), "weak", seed=seed)
    env = Saving(task.env)
    demotools.record(env, "agent.demo", "results/weak", _AGENT_EPISODES, seed=seed + 1000)
    places = demotools.compare("first.demo", "agent.demo")["unseen"]["places"][:takes]
    asked = [
        record_from(task, env.episodes[place["episode"]][place["step"] - 1], f"{index}.demo")
        for index, place in enumerate(places)
    ]
    demotools.record(task.env, "random.demo", task.script, len(asked), seed=seed + 2000)
    found: dict[str, Any] = {"weak": success(task, "results/weak", seed)}
    for name, more in {"asked": asked, "random": ["random.demo"]}.items():
        run = demotools.clone(["first.demo", *more], name, seed=seed, behavior="Task")
        found[name] = success(task, run["folder"], seed)
        found[f"{name}_steps"] = demotools.load(more).steps
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["salvage", "pendulum"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--takes", type=int, default=3)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.tasks:
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                found = trial(TASKS[name], seed, args.takes)
            print(json.dumps({"task": name, "seed": seed} | found), flush=True)


if __name__ == "__main__":
    main()
