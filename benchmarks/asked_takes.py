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
    """Keeps each episode's seed and actions, from which any of its states can be reached again."""

    def __init__(self, name: str, seed: int) -> None:
        super().__init__(gym.make(name))
        self._first_seed = seed
        self.episodes: list[tuple[int, list[Any]]] = []

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.episodes.append((seed := self._first_seed + len(self.episodes), []))
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        self.episodes[-1][1].append(deepcopy(action))
        return self.env.step(action)


def record_from(task: Task, seed: int, actions: list[Any], path: str) -> str:
    """One take by the script, which begins where these actions lead."""

    class Restored(gym.Wrapper[Any, Any, Any, Any]):
        def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
            observation, info = self.env.reset(seed=seed)
            for action in actions:
                observation, *_, info = self.env.step(action)
            return observation, info

    limit = gym.spec(task.env).max_episode_steps
    env = Restored(gym.make(task.env, max_episode_steps=-1))
    demotools.record(env, path, task.script, 1, max_episode_steps=limit)
    return path


def trial(task: Task, seed: int, takes: int) -> dict[str, Any]:
    demotools.record(task.env, "all.demo", task.script, 2, seed=seed)
    demotools.clone(cut_to(task.first_steps, "first.demo"), "weak", seed=seed)
    env, asked = Saving(task.env, seed * _AGENT_EPISODES + 1000), list[str]()
    demotools.record(env, "agent.demo", "results/weak", _AGENT_EPISODES, seed=seed)
    for place in demotools.compare("first.demo", "agent.demo")["unseen"]["places"][:takes]:
        start, actions = env.episodes[place["episode"]]
        lead_up = actions[: place["departure"]["step"] - 1]
        asked.append(record_from(task, start, lead_up, f"{len(asked)}.demo"))
    demotools.record(task.env, "random.demo", task.script, len(asked), seed=seed + 2000)
    found: dict[str, Any] = {"weak": success(task, "results/weak", seed)}
    for name, more in {"asked": asked, "random": ["random.demo"]}.items():
        run = demotools.clone(["first.demo", *more], name, seed=seed, behavior="Task")
        found[name] = success(task, run["folder"], seed)
        found[f"{name}_steps"] = demotools.load(more).steps
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 6, 7, 8, 9])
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
