"""The built-in tasks' Gymnasium ids."""

import gymnasium as gym

_GOAL = "demotools.envs.tasks.goal:Goal1D"
TASKS: dict[str, tuple[str, int, dict[str, object]]] = {
    "Goal1DContinuous-v0": (_GOAL, 30, {"actions": "continuous"}),
    "Goal1DDiscrete-v0": (_GOAL, 30, {"actions": "discrete"}),
    "Goal1DHybrid-v0": (_GOAL, 30, {"actions": "hybrid"}),
    "Goal1DCamera-v0": (_GOAL, 30, {"cameras": 1}),
    "Goal1DMemory-v0": (_GOAL, 30, {"memory": True}),
    "Obstacle-v0": ("demotools.envs.tasks.obstacle:Obstacle", 20, {}),
    "Salvage-v0": ("demotools.envs.tasks.salvage:Salvage", 200, {}),
}


def register_tasks() -> None:
    for name, (entry_point, time_limit, kwargs) in TASKS.items():
        gym.register(name, entry_point, max_episode_steps=time_limit, kwargs=kwargs)
