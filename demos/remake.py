"""Records the demos in this folder from the built-in scripted experts: `python demos/remake.py`."""

from pathlib import Path

import demotools

TASKS = {
    "1DTestContinuous.demo": "Goal1DContinuous-v0",
    "1DTestDiscrete.demo": "Goal1DDiscrete-v0",
    "1DTestHybrid.demo": "Goal1DHybrid-v0",
    "Salvage.demo": "Salvage-v0",
}


def remake(folder: Path) -> None:
    for name, task in TASKS.items():
        demotools.record(task, folder / name, "expert", episodes=20, seed=0, force=True)


if __name__ == "__main__":
    remake(Path(__file__).parent)
