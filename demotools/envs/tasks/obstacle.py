"""A task with two right answers, whose average is wrong: pass a pillar on the left or the right."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from demotools.spec import Array

_STRIDE = 0.1
_PILLAR_AT, _PILLAR_RADIUS = 0.5, 0.3
_FINISH = 1.4
_BERTH, _GATE = 0.45, 0.15


class Obstacle(gym.Env[Array, Array]):
    """Observes [forward, sideways]. It walks on by itself, and the action steers sideways.

    Touching the pillar ends the episode. The gate behind it pays 1. The expert tosses a coin for
    its side, and nothing in the observation shows the coin.
    """

    def __init__(self) -> None:
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)
        self.observation_space = spaces.Box(-2, 2, (2,), np.float32)
        self._place, self._coin = np.zeros(2, np.float32), 1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._place = self.np_random.uniform([0, -0.04], [0.03, 0.04]).astype(np.float32)
        self._coin = self.np_random.choice([-1, 1])
        return self._place, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._place = self._place + _STRIDE * np.array([1, *np.clip(action, -1, 1)], np.float32)
        forward, sideways = self._place.tolist()
        has_crashed = bool(np.hypot(forward - _PILLAR_AT, sideways) < _PILLAR_RADIUS)
        has_finished = forward >= _FINISH
        reward = float(has_finished and abs(sideways) < _GATE)
        return self._place, reward, has_crashed or has_finished, False, {"is_success": reward == 1}

    def expert_action(self, observation: Array) -> Array:
        forward, sideways = observation
        lane = self._coin * _BERTH if forward < _PILLAR_AT + _PILLAR_RADIUS else 0
        return np.array([np.clip((lane - sideways) / _STRIDE, -1, 1)], np.float32)
