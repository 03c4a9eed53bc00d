"""The scripted and pretrained demonstrators of the learning benchmark."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from demotools.envs.tasks.salvage import Salvage

Script = Callable[[Any], Any]


def balance(observation: Any) -> int:
    position, velocity, angle, spin = observation
    return int(angle + 0.5 * spin + 0.01 * position + 0.1 * velocity > 0)


def rock(observation: Any) -> int:
    return 2 if observation[1] > 0 else 0


def rock_right_first(observation: Any) -> int:
    return 2 if observation[1] >= 0 else 0


def rock_and_coast(observation: Any) -> int:
    return 1 if abs(observation[1]) < 3e-4 else rock(observation)


def swing(observation: Any) -> int:
    return 2 if observation[5] > observation[4] else 0


def swing_up(observation: Any) -> Any:
    """For Pendulum: it pumps energy in, and balances near the top."""
    cosine, sine, spin = observation
    if cosine > 0.85:
        torque = -10 * np.arctan2(sine, cosine) - 2 * spin
    else:
        torque = (15 * (1 - cosine) - spin**2 / 2) * (1 if spin >= 0 else -1)
    return np.clip([torque], -2, 2).astype(np.float32)


def land(observation: Any) -> Any:
    """For the continuous Lunar Lander: Gymnasium's own controller."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=True)), observation)


SCRIPTS: dict[str, Script] = {"CartPole-v1": balance, "MountainCar-v0": rock, "Acrobot-v1": swing}


class Clocked(gym.Wrapper[Any, Any, Any, Any]):
    """CartPole with a demonstrator that balances for 52 steps, and then pushes the pole over."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))

    def fall(self, observation: Any) -> int:
        return balance(observation) if self.env.get_wrapper_attr("_elapsed_steps") < 52 else 1


def noisy_salvager(seed: int) -> Script:
    """It steers unsteadily, and now and then lets go of the crate too soon."""
    rng, task = np.random.default_rng(seed), Salvage()

    def act(observation: Any) -> Any:
        motion, tool = task.expert_action(observation)
        fumbles = observation[8] > 0.5 and rng.random() < 0.018
        return np.clip(motion + rng.normal(0, 0.5, 2), -1, 1), [2] if fumbles else tool

    return act


def mujoco_expert(weights_file: Path) -> Script:
    """Weights from berkeleydeeprlcourse/homework_fall2023 (MIT licence), as plain arrays."""
    weights = dict(np.load(weights_file))

    def act(observation: Any) -> Any:
        hidden = (observation - weights["mean"]) / weights["std"]
        for layer in "01":
            hidden = np.tanh(hidden @ weights[f"w{layer}"] + weights[f"b{layer}"])
        return np.clip(hidden @ weights["w2"] + weights["b2"], -1, 1).ravel()

    return act
