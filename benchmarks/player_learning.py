"""Learning on the stand-in player, beside `mlagents-learn` with the same config and flags."""

import argparse
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from peers import output_of, write_config
from player_speed import standin_player
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


class Case(NamedTuple):
    behavior: str
    player_flags: list[Any]
    tag: str
    settings: dict[str, Any]


SMALL = {
    "hyperparameters": {"batch_size": 128, "buffer_size": 512, "learning_rate": 2e-3, "beta": 0.02},
    "network_settings": {"hidden_units": 32},
}
DUNGEON = "Hero", ["--dungeon", "--agents", 32], "Escapes"
LSTM = {"hidden_units": 32, "memory": {"memory_size": 32, "sequence_length": 16}}
CASES = {
    "poca": Case(*DUNGEON, SMALL | {"trainer_type": "poca", "max_steps": 20_000}),
    "ppo": Case(*DUNGEON, SMALL | {"trainer_type": "ppo", "max_steps": 20_000}),
    "memory": Case(
        "Goal",
        ["--sparse-memory"],
        "Environment/Cumulative Reward",
        SMALL | {"trainer_type": "ppo", "network_settings": LSTM, "max_steps": 45_000},
    ),
}


def curve(case: Case, command: Path, seed: int, port: int) -> list[float]:
    """The mean over each tenth of the run."""
    settings = case.settings | {"summary_freq": case.settings["max_steps"] // 10}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        config = write_config(settings, "c.yaml", case.behavior)
        player = standin_player(*case.player_flags)
        output_of([command, config, "--env", player, "--seed", seed, "--base-port", port])
        events = EventAccumulator(f"results/ppo/{case.behavior}").Reload().Scalars(case.tag)
    return [round(event.value, 2) for event in events]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--peer-python", type=Path, help="with mlagents 1.1.0")
    parser.add_argument("--peer-only", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--base-port", type=int, default=5205)
    args = parser.parse_args()
    commands = [] if args.peer_only else [Path(sys.executable).with_name("demotools-learn")]
    if args.peer_python:
        commands.append(args.peer_python.absolute().with_name("mlagents-learn"))
    for name in args.names:
        for command in commands:
            for seed in args.seeds:
                points = curve(CASES[name], command, seed, args.base_port)
                print(f"{name}, {command.name}, seed {seed}: {points}", flush=True)


if __name__ == "__main__":
    main()
