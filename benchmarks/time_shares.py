"""Where a training run spends its time: microseconds for each agent step, by part."""

import argparse
import logging
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from functools import wraps
from pathlib import Path
from typing import Any

from cases import DEMO, SPEED_CONFIGS, Task, only_behavior
from gymnasium.wrappers import TimeLimit
from player_speed import CAMERA, standin_player

import demotools
from bc.online import CloningUpdate
from demotools.envs.gym_env import GymAgentEnv
from demotools.envs.unity.env import UnityEnv
from demotools.envs.unity.link import Link
from demotools.rl.optimizer import Optimizer
from demotools.rl.ppo import PPO
from demotools.rl.sac import SAC
from demotools.rollout.policy_actor import GraphActor
from demotools.training.callbacks.evaluation import Evaluation
from gail.reward import GailReward

PARTS: dict[str, list[tuple[Any, str]]] = {
    "environment": [(TimeLimit, "step"), (Link, "receive")],
    "adapter": [(GymAgentEnv, "step"), (UnityEnv, "step")],
    "acting": [(GraphActor, name) for name in ("step", "refresh", "fill_log_probs")],
    "backward": [(Optimizer, "gradients")],
    "AdamW": [(Optimizer, "step")],
    "update": [(PPO, "update"), (SAC, "update")],
    "GAIL and BC": [(GailReward, "update"), (CloningUpdate, "update")],
    "evaluation": [(Evaluation, "evaluate")],
}
CASES = {
    **{name: (name, None, None) for name in ("ppo", "ppo_gail_bc", "sac_gail")},
    "player": ("ppo", [], 49_152),
    "camera": ("ppo", CAMERA, 12_288),
}
seconds: Counter[str] = Counter()
open_parts: list[str] = []


def timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def measuring(*arguments: Any, **options: Any) -> Any:
        if "evaluation" in open_parts:
            return function(*arguments, **options)
        open_parts.append(part)
        began = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            spent: Any = time.perf_counter() - began
            seconds[open_parts.pop()] += spent
            if open_parts:
                seconds[open_parts[-1]] -= spent

    return measuring


def shares(case: str) -> dict[str, float]:
    config, flags, steps = CASES[case]
    settings = only_behavior(SPEED_CONFIGS / f"{config}.yaml") | {"threaded": False}
    env = "CartPole-v1" if flags is None else standin_player(*flags)
    marks: list[tuple[int, float, Counter[str]]] = []

    def mark(progress: demotools.Progress) -> None:
        if progress.steps and "Environment/Episode Length" in progress.metrics:
            marks.append((progress.steps, time.perf_counter(), seconds.copy()))

    settings |= {"summary_freq": 4096, "max_steps": steps or settings["max_steps"]}
    demotools.train({"behaviors": {"Task": settings}}, env, case, seed=0, callbacks=[mark])
    (first, began, before), (last, ended, after) = marks[0], marks[-1]
    spent: dict[str, float] = {part: after[part] - before[part] for part in PARTS}
    spent |= {"rest": ended - began - sum(spent.values()), "all": ended - began}
    return {part: round(own * 1e6 / (last - first), 1) for part, own in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    cases = parser.parse_args().cases
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Task("CartPole-v1").record(Path(DEMO), Path(), seed=0)
        for part, methods in PARTS.items():
            for owner, name in methods:
                setattr(owner, name, timed(part, getattr(owner, name)))
        for case in cases:
            print(case, shares(case), flush=True)


if __name__ == "__main__":
    main()
