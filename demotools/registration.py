"""Makes the built-in tasks known to Gymnasium, whichever of the two is imported first.

Importing Gymnasium here would double the start-up time of commands that only read files.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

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
    if "gymnasium" in sys.modules:
        _register_with(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _RegisterOnImport())


def _register_with(gymnasium: ModuleType) -> None:
    for name, (entry_point, time_limit, kwargs) in TASKS.items():
        gymnasium.register(name, entry_point, max_episode_steps=time_limit, kwargs=kwargs)


class _RegisterOnImport:
    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            sys.meta_path.remove(self)
            _register_with(module)

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
