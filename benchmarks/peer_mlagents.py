"""Runs in ML-Agents' Python: its own trainer, on copies of a Gymnasium task in one process.

    peer_mlagents.py CONFIG ENV AGENTS SEED THREADS

Prints "steps_per_second" from the first step on, and a "curve" of [steps, seconds, return].
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
import yaml
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.torch_utils import torch
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents.trainers.simple_env_manager import SimpleEnvManager
from mlagents.trainers.trainer import TrainerFactory
from mlagents.trainers.trainer_controller import TrainerController
from mlagents_envs import base_env
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel

CURVE_INTERVAL, RECENT_EPISODES = 10_000, 20


class Copies:
    """As much of `BaseEnv` as a trainer uses. Actions are a Box or a Discrete."""

    def __init__(self, behavior: str, env: str, agents: int, seed: int) -> None:
        self._envs, self._seed = [gym.make(env) for _ in range(agents)], seed
        self._is_box = isinstance(self._envs[0].action_space, gym.spaces.Box)
        self._space = cast(Any, self._envs[0].action_space)
        sizes = (self._space.shape[0], ()) if self._is_box else (0, (int(self._space.n),))
        sensor = base_env.ObservationSpec(
            self._envs[0].observation_space.shape,
            (base_env.DimensionProperty.NONE,),
            base_env.ObservationType.DEFAULT,
            "observation",
        )
        self._spec = base_env.BehaviorSpec([sensor], base_env.ActionSpec(*sizes))
        self.behavior_specs = base_env.BehaviorMapping({behavior: self._spec})
        self._totals, self._returns = [0.0] * agents, list[float]()
        self.steps, self.began, self.curve = 0, 0.0, list[list[float]]()

    def reset(self) -> None:
        starts = (env.reset(seed=1000 * self._seed + i)[0] for i, env in enumerate(self._envs))
        self._deciding = [(agent, seen, 0.0) for agent, seen in enumerate(starts)]
        self._ended: list[tuple[int, Any, float, bool]] = []

    def set_actions(self, behavior: str, actions: Any) -> None:
        if self._is_box:
            low, high = self._space.low, self._space.high
            self._actions = low + (high - low) * (actions.continuous + 1) / 2
        else:
            self._actions = actions.discrete[:, 0].tolist()

    def step(self) -> None:
        self.began = self.began or time.perf_counter()
        self._deciding, self._ended = [], []
        for agent, env in enumerate(self._envs):
            seen, reward, terminated, truncated, _ = env.step(self._actions[agent])
            self._totals[agent] += float(reward)
            if terminated or truncated:
                self._ended.append((agent, seen, float(reward), not terminated))
                self._returns.append(self._totals[agent])
                self._totals[agent], seen, reward = 0, env.reset()[0], 0
            self._deciding.append((agent, seen, float(reward)))
        self.steps += len(self._envs)
        if self._returns and self.steps >= CURVE_INTERVAL * (len(self.curve) + 1):
            self.curve.append([self.steps, time.perf_counter() - self.began, self.recent_return()])
            print(f"step {self.steps}, recent: mean return {self.curve[-1][2]}", flush=True)

    def recent_return(self) -> float:
        return float(np.mean(self._returns[-RECENT_EPISODES:]))

    def get_steps(self, behavior: str) -> tuple[Any, Any]:
        def common(rows: list[Any]) -> dict[str, Any]:
            agents, seen, rewards, *_ = zip(*rows, strict=True)
            return {
                "obs": [np.array(seen, np.float32)],
                "reward": np.array(rewards, np.float32),
                "agent_id": np.array(agents),
                "group_id": np.zeros(len(rows), np.int32),
                "group_reward": np.zeros(len(rows), np.float32),
            }

        masks = None if self._is_box else [np.zeros((len(self._envs), self._space.n), bool)]
        deciding = base_env.DecisionSteps(action_mask=masks, **common(self._deciding))
        if not self._ended:
            return deciding, base_env.TerminalSteps.empty(self._spec)
        cut = np.array([row[3] for row in self._ended])
        return deciding, base_env.TerminalSteps(interrupted=cut, **common(self._ended))

    def close(self) -> None:
        for env in self._envs:
            env.close()


def main(config: str, env: str, agents: int, seed: int, threads: int) -> None:
    torch.set_num_threads(threads)
    register_trainer_plugins()
    behaviors = RunOptions.from_dict(yaml.safe_load(Path(config).read_text())).behaviors
    copies, parameters = Copies(*behaviors, env, agents, seed), EnvironmentParameterManager()  # type: ignore[call-arg]
    with tempfile.TemporaryDirectory() as folder:
        trainers = TrainerFactory(behaviors, folder, True, False, seed, parameters)
        controller = TrainerController(trainers, folder, "peer", parameters, True, seed)
        controller._save_models = lambda: None  # Our rate leaves out the export too.
        controller.start_learning(SimpleEnvManager(copies, EnvironmentParametersChannel()))
    rate = copies.steps / (time.perf_counter() - copies.began)
    print(
        json.dumps(
            {"steps_per_second": rate, "return": copies.recent_return(), "curve": copies.curve}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
