"""Corrections beside more plain recording, with scripted teachers. See docs/benchmarks.md."""

import argparse
import json
import logging
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import chdir
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from demonstrators import Script, land, swing_up
from player_speed import standin_player

import demotools
from demotools.envs.spaces import ActionCodec
from demotools.envs.tasks.salvage import Salvage

EPISODES, UNSEEN_SEED = 100, 10_000
_WRONG, _LOOKS = 0.25, 3  # The mean difference of the actions over so many steps.


class Task(NamedTuple):
    env: str
    script: Script
    first_steps: int  # The weak clone's recording.
    reaction_steps: int  # A quarter of a second.
    succeeds: Callable[[Any], Any]  # Of a return.
    budgets: tuple[int, ...]  # The teacher's steps beyond the first recording.
    in_player: bool = False


TASKS = {
    "salvage": Task(
        "Salvage-v0", Salvage().expert_action, 50, 4, lambda total: total > 0, (50, 100, 200, 400)
    ),
    "lander": Task(
        "LunarLanderContinuous-v3", land, 200, 12, lambda total: total > 200, (250, 500, 1000, 2000)
    ),
    "pendulum": Task(
        "Pendulum-v1", swing_up, 200, 5, lambda total: total > -400, (100, 200, 400, 800), True
    ),
}


class LateTeacher:
    """It takes over once the student's actions have been far from its own, and lets go as late."""

    def __init__(self, script: Script, codec: ActionCodec, reaction_steps: int) -> None:
        self._script, self._codec, self.reaction_steps = script, codec, reaction_steps
        self._errors = deque([0.0] * (reaction_steps + _LOOKS), maxlen=reaction_steps + _LOOKS)

    def __call__(self, observation: Any, proposed: Any) -> Any:
        both = self._codec.encode([action := self._script(observation), proposed])
        gaps = [*np.ptp(both.continuous.clip(-1, 1), axis=0), *(np.ptp(both.discrete, axis=0) > 0)]
        self._errors.append(max(gaps))
        return action if np.mean(list(self._errors)[:_LOOKS]) > _WRONG else None


def success(task: Task, model: str, seed: int) -> float:
    played = demotools.evaluate(model, task.env, EPISODES, seed=UNSEEN_SEED + seed, agents=20)
    return float(np.mean(task.succeeds(np.array(played["returns"]))))


def cut_to(steps: int, name: str) -> str:
    """The first steps of all.demo."""
    lengths = demotools.load("all.demo").lengths
    last = int(lengths.cumsum().searchsorted(steps))
    cuts = [f"{episode}:1-" for episode in range(last + 1, len(lengths))]
    if (kept := steps - lengths[:last].sum()) < lengths[last]:
        cuts.append(f"{last}:{kept + 1}-")
    demotools.edit("all.demo", name, cut=cuts, force=True)
    return name


def curves(task: Task, seed: int, methods: list[str]) -> dict[str, Any]:
    demotools.record(task.env, "all.demo", task.script, 40, seed=seed)
    demotools.clone(cut_to(task.first_steps, "first.demo"), "weak", seed=seed)
    env: Any = task.env
    codec = ActionCodec((made := gym.make(task.env)).action_space)
    script = task.script
    if task.in_player:  # Unity's actions are in [-1, 1], and its sensors are arrays.
        env, scale = standin_player("--gym", task.env, "--agents", 1), made.action_space.high  # type: ignore[attr-defined]
        codec = ActionCodec(gym.spaces.Box(-1, 1, scale.shape))

        def script(observation: Any) -> Any:
            return task.script(observation) / scale

    found: dict[str, Any] = {"weak": success(task, "results/weak", seed), "steps": task.budgets}
    for budget in task.budgets:
        if "plain" in methods:
            more = cut_to(task.first_steps + budget, "more.demo")
            run = demotools.clone(more, "plain", seed=seed, force=True)
            found.setdefault("plain", []).append(success(task, run["folder"], seed))
        if "corrections" in methods:
            run = demotools.dagger(
                env,
                LateTeacher(script, codec, task.reaction_steps),
                budget,
                "corrected",
                demo="first.demo",
                initialize_from="weak",
                resume=budget > task.budgets[0],
                take_over=True,
                seed=seed,
            )
            found.setdefault("corrections", []).append(success(task, run["folder"], seed))
            found.setdefault("used", []).append(run["labels"])
            shares = [round(each["share"], 3) for each in run["teacher_share"]]
            found.setdefault("teacher_share", []).extend(shares)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--methods", nargs="+", default=["plain", "corrections"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.tasks:
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                found = curves(TASKS[name], seed, args.methods)
            print(json.dumps({"task": name, "seed": seed} | found), flush=True)


if __name__ == "__main__":
    main()
