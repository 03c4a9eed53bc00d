"""The smallest task that needs its observations: walk to the signalled end of a line."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from demotools.spec import Array

_STRIDE = 0.25
_EXPERT_SPEED = 0.9


class Goal1D(gym.Env[Array, Any]):
    """Observes [position, goal, lamp]. The goal's end pays 1, and the other end -1.

    continuous: the action is the velocity.
    discrete: 0 walks left and 1 walks right.
    hybrid: a velocity, and a key that must match the lamp or the agent stays where it is.
    """

    def __init__(self, actions: str = "hybrid") -> None:
        velocity = spaces.Box(-1, 1, (1,), np.float32)
        self.action_space = {
            "continuous": velocity,
            "discrete": spaces.Discrete(2),
            "hybrid": spaces.Tuple((velocity, spaces.MultiDiscrete([2]))),
        }[actions]
        self.observation_space = spaces.Box(-1, 1, (3,), np.float32)
        self._actions = actions
        self._position = self._goal = self._lamp = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        start, goal, lamp = self.np_random.uniform(-1, 1, 3).tolist()
        self._position = 0.2 * start
        self._goal, self._lamp = (1.0 if value > 0 else -1.0 for value in (goal, lamp))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._position = min(max(self._position + _STRIDE * self._velocity(action), -1), 1)
        arrived = abs(self._position) == 1
        return self._observe(), self._position * self._goal if arrived else 0.0, arrived, False, {}

    def _velocity(self, action: Any) -> float:
        if self._actions == "discrete":
            return 1.0 if action else -1.0
        if self._actions == "hybrid":
            action, key = action
            if bool(key[0]) != (self._lamp > 0):
                return 0.0
        return min(max(float(action[0]), -1), 1)

    def _observe(self) -> Array:
        return np.array([self._position, self._goal, self._lamp], np.float32)

    def expert_action(self, observation: Array) -> Any:
        _, goal, lamp = observation
        if self._actions == "discrete":
            return int(goal > 0)
        velocity = np.array([_EXPERT_SPEED * goal], np.float32)
        return (velocity, np.array([int(lamp > 0)])) if self._actions == "hybrid" else velocity
