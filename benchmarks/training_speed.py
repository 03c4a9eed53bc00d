"""Agent steps a second on CartPole, beside the peers on the same configs."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from cases import DEMO, Task, only_behavior
from peers import AGENTS, Peers, last_object, output_of, write_transitions

TASK = Task("CartPole-v1")
CONFIGS = ["ppo.yaml", "ppo_gail_bc.yaml", "sac_gail.yaml"]


def own_rate(config: Path) -> float:
    options = ["--env", TASK.env, "--agents", AGENTS, "--run-id", "run", "--seed", "0", "--force"]
    output_of([sys.executable, "-m", "demotools", "train", config, *options])
    (report,) = Path("results/run").glob("*/report.json")
    return json.loads(report.read_text())["steps_per_second"]


def peer_commands(config: Path, peers: Peers) -> Iterator[tuple[str, list[object]]]:
    settings = only_behavior(config)
    if peers.mlagents:
        yield "ML-Agents", peers.mlagents_command(settings, TASK.env)
    if peers.imitation and settings["trainer_type"] == "ppo":
        command: list[object] = [
            peers.imitation,
            peers.shared / "peers/imitation_train.py",
            TASK.env,
        ]
        if "gail" in settings["reward_signals"]:
            yield "imitation", [*command, "--demo", write_transitions(Path(DEMO))]
        else:
            yield "SB3", command


def compare(peers: Peers, rounds: int) -> None:
    TASK.record(Path(DEMO), peers.shared, seed=0)
    for config in (peers.shared / "benchmarks" / name for name in CONFIGS):
        ratios: dict[str, list[float]] = {}
        for _ in range(rounds):  # Alternating, so that a drifting machine slows all.
            print(f"{config.name}: {(ours := own_rate(config)):,.0f} steps a second", flush=True)
            for peer, command in peer_commands(config, peers):
                theirs = last_object(command)["steps_per_second"]
                ratios.setdefault(peer, []).append(ours / theirs)
                print(f"  beside {peer}'s {theirs:,.0f}: {ours / theirs:.2f} times", flush=True)
        for peer, own in ratios.items():
            print(f"{config.name}: median {statistics.median(own):.1f} times {peer}", flush=True)
