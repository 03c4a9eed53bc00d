"""The smallest task that needs its observations: walk to the signalled end of a line."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from demotools.spec import Array

_STRIDE = 0.25
_EXPERT_SPEED = 0.9
_CUE_STEPS, _HELD_STEPS = 2, 4


class Goal1D(gym.Env[Any, Any]):
    """Observes [position, goal, lamp]. The goal's end pays 1, and the other end -1.

    actions:
        continuous: the action is the velocity.
        discrete: 0 walks left and 1 walks right.
        hybrid: a velocity, and a key. An end pays half unless the key matches the lamp.
    cameras: 1 shows the three values in a picture of `size` pixels a side. With 2, the goal is
        only in a second, gray one.
    memory: the goal shows only at first, and the agent is held until it has gone.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self,
        actions: str = "hybrid",
        cameras: int = 0,
        size: int = 36,
        memory: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode
        velocity = spaces.Box(-1, 1, (1,), np.float32)
        kinds: dict[str, spaces.Space[Any]] = {
            "continuous": velocity,
            "discrete": spaces.Discrete(2),
            "hybrid": spaces.Tuple((velocity, spaces.MultiDiscrete([2]))),
        }
        if actions not in kinds or cameras not in (0, 1, 2) or size < 5:
            raise ValueError(f"actions is one of {[*kinds]}, cameras 0 to 2, and size 5 or more")
        self.action_space = kinds[actions]
        color, gray = (spaces.Box(0, 255, (size, size, depth), np.uint8) for depth in (3, 1))
        vector = spaces.Box(-1, 1, (3,), np.float32)
        self.observation_space = (vector, color, spaces.Tuple((color, gray)))[cameras]
        self._actions, self._cameras, self._size, self._memory = actions, cameras, size, memory
        self._position = self._goal = self._lamp = 0.0
        self._steps = 0
        # Chance must often reach an end, or the memory task would test exploring instead.
        self._stride = 2 * _STRIDE if memory else _STRIDE

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        start, goal, lamp = self.np_random.uniform(-1, 1, 3).tolist()
        self._position, self._steps = 0.2 * start, 0
        self._goal, self._lamp = (1.0 if value > 0 else -1.0 for value in (goal, lamp))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        key_fits = True
        if self._actions == "hybrid":
            action, key = action
            key_fits = bool(key[0]) == (self._lamp > 0)
        if not (self._memory and self._steps < _HELD_STEPS):
            self._position = min(max(self._position + self._stride * self._velocity(action), -1), 1)
        self._steps += 1
        arrived = abs(self._position) == 1
        reward = self._position * self._goal * (1.0 if key_fits else 0.5) if arrived else 0.0
        return self._observe(), reward, arrived, False, {"is_success": reward == 1}

    def _velocity(self, action: Any) -> float:
        if self._actions == "discrete":
            return 1.0 if action else -1.0
        return min(max(float(action[0]), -1), 1)

    @property
    def _shown_goal(self) -> float:
        return 0.0 if self._memory and self._steps >= _CUE_STEPS else self._goal

    def _observe(self) -> Any:
        goal = self._shown_goal
        if not self._cameras:
            return np.array([self._position, goal, self._lamp], np.float32)
        lamp_and_position = [self._stripe(self._lamp), self._stripe(self._position)]
        sign = self._stripe(goal) * bool(goal)
        if self._cameras == 1:
            return np.dstack([*lamp_and_position, sign])
        return np.dstack([*lamp_and_position, np.zeros_like(sign)]), sign[:, :, None]

    def _stripe(self, place: float) -> Array:
        """An upright stripe, from the left edge at -1 to the right one at 1."""
        is_lit = np.abs(np.linspace(-1, 1, self._size) - 0.75 * place) <= 0.25
        return np.tile(is_lit * np.uint8(255), (self._size, 1))

    def render(self) -> Any:
        """Three bands: the lamp in red, the agent in green, and the goal in blue."""
        if self.render_mode != "rgb_array":
            return None
        goal = self._stripe(self._shown_goal) * bool(self._shown_goal)
        bands = [self._stripe(self._lamp), self._stripe(self._position), goal]
        colors = np.eye(3, dtype=np.uint8)
        return np.vstack([b[::3, :, None] * c for b, c in zip(bands, colors, strict=True)])

    def expert_action(self, observation: Any) -> Any:
        if self._actions == "discrete":
            return int(self._goal > 0)
        velocity = np.array([_EXPERT_SPEED * self._goal], np.float32)
        key = np.array([int(self._lamp > 0)])
        return (velocity, key) if self._actions == "hybrid" else velocity
