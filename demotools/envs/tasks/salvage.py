"""A 2-D game with hybrid actions and one reward: fetch a crate, and set it in the dock."""

import cmath
import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from demotools.spec import Array

WAIT, GRAB, RELEASE = range(3)

_TURN_RATE = 0.3  # Radians a step.
_THRUST = 0.012
_DRAG = 0.18
_GRAB_RADIUS = 0.15
_DOCK_RADIUS = 0.2
_MIN_SEPARATION = 0.7
_FRAME_SIZE = 256


class Salvage(gym.Env[Array, Any]):
    """A ship with inertia in a walled square. Points are complex numbers.

    Action: (steer, thrust) and a tool: wait, grab (only near the crate) or release (only while
    carrying). Releasing ends the episode: in the dock it pays 1, elsewhere the crate breaks.

    Observation, in the ship's frame: the direction (2) and distance of the crate, the same of the
    dock, the velocity (2), and whether the crate is carried.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = spaces.Tuple(
            (spaces.Box(-1, 1, (2,), np.float32), spaces.MultiDiscrete([3]))
        )
        self.observation_space = spaces.Box(-3, 3, (9,), np.float32)
        self._ship = self._velocity = self._crate = self._dock = 0j
        self._header = 1 + 0j
        self._carrying = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        while True:
            points = self.np_random.uniform(-0.8, 0.8, (3, 2)).tolist()
            self._ship, self._crate, self._dock = (complex(x, y) for x, y in points)
            if min(abs(self._ship - self._crate), abs(self._crate - self._dock)) > _MIN_SEPARATION:
                break
        self._header = cmath.rect(1, self.np_random.uniform(-math.pi, math.pi))
        self._velocity, self._carrying = 0j, False
        return self._observe(), self._info()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        (steer, thrust), (tool,) = action
        if tool == RELEASE and self._carrying:
            docked = abs(self._dock - self._ship) < _DOCK_RADIUS
            return self._observe(), float(docked), True, False, self._info(docked)
        self._carrying |= bool(tool == GRAB and self._can_grab())
        self._header *= cmath.rect(1, -_TURN_RATE * _clip(steer))  # Positive is to the right.
        self._velocity += _THRUST * _clip(thrust) * self._header - _DRAG * self._velocity
        moved = self._ship + self._velocity
        inside = complex(_clip(moved.real), _clip(moved.imag))
        self._ship, self._velocity = inside, inside - self._ship
        if self._carrying:
            self._crate = self._ship
        return self._observe(), 0.0, False, False, self._info()

    def _can_grab(self) -> bool:
        return not self._carrying and abs(self._crate - self._ship) < _GRAB_RADIUS

    def _info(self, is_success: bool = False) -> dict[str, Any]:
        mask = np.array([True, self._can_grab(), self._carrying], np.int8)
        return {"action_mask": mask, "is_success": is_success}

    def _observe(self) -> Array:
        values = []
        for target in (self._crate, self._dock):
            offset = (target - self._ship) / self._header
            direction = offset / abs(offset) if offset else 0j
            values += [direction.real, direction.imag, abs(offset)]
        velocity = self._velocity / self._header * _DRAG / _THRUST  # 1 at top speed.
        return np.array([*values, velocity.real, velocity.imag, self._carrying], np.float32)

    def expert_action(self, observation: Array) -> Any:
        carrying = observation[8] > 0.5
        ahead, left, distance = observation[3:6] if carrying else observation[:3]
        steer = _clip(-2 * math.atan2(left, ahead))
        thrust = max(ahead, 0) * min(1, 0.4 + 1.5 * distance)
        if carrying:
            tool = RELEASE if distance < 0.6 * _DOCK_RADIUS else WAIT
        else:
            tool = GRAB if distance < 0.999 * _GRAB_RADIUS else WAIT  # Safe from float32 rounding.
        return np.array([steer, thrust], np.float32), np.array([tool])

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None
        from PIL import Image, ImageDraw

        def pixels(*points: complex) -> list[tuple[float, float]]:
            half = _FRAME_SIZE / 2
            return [(half + 0.92 * half * p.real, half - 0.92 * half * p.imag) for p in points]

        def box(centre: complex, radius: float) -> list[tuple[float, float]]:
            return pixels(centre + radius * (-1 + 1j), centre + radius * (1 - 1j))

        image = Image.new("RGB", (_FRAME_SIZE, _FRAME_SIZE), "#10141f")
        draw = ImageDraw.Draw(image)
        draw.rectangle(box(0j, 1.06), outline="#39425c", width=2)
        draw.ellipse(box(self._dock, _DOCK_RADIUS), fill="#16382c", outline="#3ddc97", width=2)
        hull = (self._ship + self._header * p for p in (0.11, -0.07 + 0.07j, -0.03, -0.07 - 0.07j))
        draw.polygon(pixels(*hull), fill="#dfe7ff")
        draw.rectangle(box(self._crate, 0.035), fill="#f2a541")
        return np.array(image)


def _clip(value: float) -> float:
    return min(max(float(value), -1.0), 1.0)
