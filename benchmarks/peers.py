"""Runs ML-Agents and `imitation`, each under its own Python."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import demotools

AGENTS = 16


def output_of(command: list[Any], threads: int = 1) -> str:
    variables = os.environ | {"OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[1]} failed:\n{done.stderr}")
    return done.stdout


def last_object(command: list[Any], threads: int = 1) -> dict[str, Any]:
    return json.loads(output_of(command, threads).splitlines()[-1])


def write_config(settings: dict[str, Any], path: str, behavior: str = "Task") -> str:
    Path(path).write_text(yaml.safe_dump({"behaviors": {behavior: settings}}))
    return path


def write_transitions(demo: Path) -> Path:
    """As `imitation` takes them. On these tasks, native actions lie in [-1, 1] too."""
    demos, path = demotools.load(demo), demo.with_suffix(".npz")
    seen, rows, actions = np.asarray(demos.observations[0]), demos.observation_rows, demos.actions
    np.savez(
        path,
        obs=seen[rows],
        next_obs=seen[rows + 1],
        acts=actions.continuous if actions.continuous.size else actions.discrete[:, 0],
        dones=np.isin(np.arange(demos.steps), demos.lengths.cumsum() - 1),
    )
    return path


@dataclass(frozen=True)
class Peers:
    """They write into the current folder."""

    data: Path  # What fetch_data.py wrote.
    mlagents: Path | None
    imitation: Path | None

    def train_mlagents(
        self, settings: dict[str, Any], env: str, demo: Path, seed: int
    ) -> dict[str, Any]:
        """Its best case: the demo is rewritten so that it reads the right action for each step."""
        demotools.convert(demo, "converted.demo", to="mlagents", force=True)
        Path("converted.demo").replace(demo)
        runner, config = (
            Path(__file__).with_name("peer_mlagents.py"),
            write_config(settings, "peer.yaml"),
        )
        return last_object([self.mlagents, runner, config, env, AGENTS, seed, 1])

    def train_imitation(
        self, settings: dict[str, Any], env: str, demo: Path, seed: int
    ) -> dict[str, Any]:
        runner, env = Path(__file__).with_name("peer_imitation.py"), env.replace("-v5", "-v4")
        steps = settings["max_steps"]
        return last_object([self.imitation, runner, env, write_transitions(demo), steps, seed])
