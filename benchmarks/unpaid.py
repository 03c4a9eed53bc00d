"""An environment without its reward. Version 0.1.0 imports this too, so it needs only Gymnasium."""

from typing import Any

import gymnasium as gym


def make(name: str) -> gym.Env[Any, Any]:
    return gym.wrappers.TransformReward(gym.make(name), lambda _: 0.0)
