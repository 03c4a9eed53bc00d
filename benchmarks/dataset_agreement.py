"""A peer writes a dataset, we convert it to .demo and back, and the peer must read the same."""

import argparse
import logging
import os
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

import demotools

PEER = Path(__file__).absolute().with_name("peer_datasets.py")
STEPS, BOUNDS = 90, (0, 512)


def made_up_steps() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    blocks = rng.integers(256, size=(STEPS, 4, 6, 3), dtype=np.uint8)
    return {
        "obs": rng.normal(size=(STEPS, 5)).astype(np.float32),
        "frames": blocks.repeat(16, axis=1).repeat(16, axis=2),
        "actions": rng.integers(*BOUNDS, size=(STEPS, 2)).astype(np.float32),
        "rewards": rng.random(STEPS, np.float32),
        "episode_ends": np.array([20, 55, STEPS]),
    }


def differences(python: Path, to: str) -> dict[str, float]:
    """The largest of each column. Frames are compared as the peer decodes its own lossy video."""
    library, ours = to.split("-")[0], "ours.npz" if to == "imitation" else "ours"

    def peer(*words: str) -> None:
        variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("cache").absolute())}
        subprocess.run([python, PEER, library, *words], check=True, env=variables)

    np.savez("given.npz", **made_up_steps())
    peer("write", "theirs", "given.npz")
    demotools.convert("theirs", "between.demo", action_bounds=BOUNDS)
    demotools.convert("between.demo", ours, to=to)
    peer("read", "theirs", "before.npz")
    peer("read", ours, "after.npz")
    before, after = np.load("before.npz"), np.load("after.npz")
    return {name: float(np.abs(before[name].astype(float) - after[name]).max()) for name in before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=["lerobot", "lerobot-v2", "imitation"])
    parser.add_argument("--peer-python", type=Path, required=True)
    args = parser.parse_args()
    python = args.peer_python.absolute()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        found = differences(python, args.format)
    print(f"Largest differences: {found}")
    raise SystemExit(any(found.values()))


if __name__ == "__main__":
    main()
