"""Peak memory of a run, and of one ten times as long. It reads Linux's counts."""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from typing import Any

from peers import write_config

import demotools

# The replay buffer is full in the shorter run too, since it may grow until then.
RESIDUAL = {"buffer_size": 20_000, "steps_per_update": 32}
SOURCE = {"demo_path": "e.demo"}
CASES: dict[str, tuple[dict[str, Any], int]] = {
    "ppo": ({"trainer_type": "ppo", "reward_signals": {"gail": SOURCE}}, 30_000),
    "residual": (
        {
            "trainer_type": "residual",
            "hyperparameters": RESIDUAL,
            "behavioral_cloning": SOURCE,
            "reward_signals": {"progress": SOURCE},
        },
        30_000,
    ),
}
PEAK = """
import resource, sys, demotools
demotools.train("c.yaml", "Salvage-v0", "run", max_steps=int(sys.argv[1]), seed=0, force=True)
print(*(resource.getrusage(who).ru_maxrss // 1024 for who in (0, -1)))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        demotools.record("Salvage-v0", "e.demo", "expert", 20, seed=0)
        for name, (section, steps) in CASES.items():
            write_config(section, "c.yaml")
            for count in (steps, 10 * steps):
                output = subprocess.check_output([sys.executable, "-c", PEAK, str(count)])
                trainer, worker = map(int, output.split())
                megabytes = {"trainer_mb": trainer, "worker_mb": worker}
                print(json.dumps({"case": name, "steps": count} | megabytes), flush=True)


if __name__ == "__main__":
    main()
