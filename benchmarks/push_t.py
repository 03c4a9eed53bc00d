"""gym-pusht as papers score it: an episode's return is the best coverage that it reached."""

from typing import Any

import gymnasium as gym
import numpy as np


class BestCoverage(gym.Wrapper[Any, Any, Any, Any]):
    """It sees the block's eight corners, and then the pusher."""

    def __init__(self, **options: Any) -> None:
        kind = "environment_state_agent_pos"
        super().__init__(gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type=kind, **options))
        self.observation_space, self._best = gym.spaces.Box(-np.inf, np.inf, (18,)), 0.0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._best = 0.0
        seen, info = self.env.reset(**options)
        return as_vector(seen), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen, coverage, terminated, truncated, info = self.env.step(action)
        before, self._best = self._best, max(self._best, float(coverage))
        return as_vector(seen), self._best - before, terminated, truncated, info


def as_vector(seen: dict[str, Any]) -> Any:
    return np.append(seen["environment_state"], seen["agent_pos"]).astype(np.float32)


gym.register("BestCoveragePushT-v0", lambda **options: BestCoverage(**options))
