"""Agent steps a second, beside the peers on the same configs. docs/benchmarks.md has the method."""

import json
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import player_speed
from cases import DEMO, SPEED_CONFIGS, Task, only_behavior
from peers import AGENTS, Peers, last_object, output_of, write_config

TASK = Task("CartPole-v1")
Result = dict[str, Any]


@dataclass(frozen=True)
class Case:
    config: str
    player: list[str] | None = None  # The stand-in's flags. None: CartPole.
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return only_behavior(SPEED_CONFIGS / f"{self.config}.yaml") | self.changes


def _summaries(count: int, every: int) -> dict[str, int]:
    """Each falls a little after an update, so that both sides have as many between two."""
    return {"summary_freq": every, "max_steps": count * every}


CASES = {
    "ppo.yaml": Case("ppo"),
    "ppo_gail_bc.yaml": Case("ppo_gail_bc"),
    "sac_gail.yaml": Case("sac_gail"),
    "player": Case("ppo", [], _summaries(3, 9000)),
    "camera": Case("ppo", player_speed.CAMERA, _summaries(3, 4800)),
    "player of 5 ms": Case("ppo", ["--step-ms", "5"], _summaries(3, 9000)),
}


def ours(case: Case, **changes: Any) -> Result:
    if case.player is not None:
        return player_speed.measure(case.settings | changes, None, 1)
    options = ["--env", TASK.env, "--agents", AGENTS, "--run-id", "run", "--seed", 0, "--force"]
    config = write_config(case.settings | changes, "ours.yaml")
    output_of([sys.executable, "-m", "demotools", "train", config, *options])
    report = json.loads(Path("results/run/Task/report.json").read_text())
    return {"steps_per_second": report["steps_per_second"], "return": report["mean_return"]}


def our_modes(case: Case) -> dict[str, dict[str, Any]]:
    """The peers play no evaluation episodes, and nor does a run on a Unity player."""
    if case.player is not None:
        return {"defaults": {}, "not threaded": {"threaded": False}}
    return {"defaults": {}, "no evaluation": {"evaluation": {"episodes": 0}}}


def on_cartpole(python: Any, script: str, case: Case, threads: int) -> Result:
    config, runner = write_config(case.settings, "peer.yaml"), Path(__file__).with_name(script)
    return last_object([python, runner, config, TASK.env, AGENTS, 0, threads], threads)


def rivals(case: Case, peers: Peers) -> Iterator[tuple[str, dict[str, Callable[[], Result]]]]:
    """Each with its thread settings."""
    python, counts = peers.mlagents, {"1 thread": 1, "2 threads": 2}
    variants: dict[str, Callable[[], Result]]
    if case.player is not None:
        variants = {
            name: partial(player_speed.measure, case.settings, python, n)
            for name, n in counts.items()
        }
        variants["threaded"] = partial(
            player_speed.measure, case.settings | {"threaded": True}, python, 1
        )
    else:
        variants = {
            name: partial(on_cartpole, python, "peer_mlagents.py", case, n)
            for name, n in counts.items()
        }
    if python:
        yield "ML-Agents", variants
    if case == CASES["ppo.yaml"]:
        yield (
            "SB3",
            {
                name: partial(on_cartpole, sys.executable, "peer_sb3.py", case, n)
                for name, n in counts.items()
            },
        )


def rate(label: str, run: Callable[[], Result]) -> float:
    result = run()
    figures = (f"{key} {value:,.2f}" for key, value in result.items() if key != "curve")
    print(f"  {label}: {', '.join(figures)}", flush=True)
    return result["steps_per_second"]


def compare(peers: Peers, rounds: int, pattern: str) -> None:
    """The first round tries each of a rival's settings, and the others its best."""
    TASK.record(Path(DEMO), peers.data, seed=0)
    for name in filter(re.compile(pattern).search, CASES):
        print(name, flush=True)
        case, ratios = CASES[name], dict[tuple[str, str], list[float]]()
        player_speed.standin_player(*case.player or ())
        settings = dict(rivals(case, peers))
        for _ in range(rounds):  # Alternating, so that a drifting machine slows all.
            own = {
                mode: rate(f"demotools, {mode}", partial(ours, case, **changes))
                for mode, changes in our_modes(case).items()
            }
            for rival, variants in settings.items():
                rates = {each: rate(f"{rival} {each}", run) for each, run in variants.items()}
                best = max(rates, key=rates.__getitem__)
                settings[rival] = {best: variants[best]}
                for mode, speed in own.items():
                    ratios.setdefault((mode, rival), []).append(speed / rates[best])
        for (mode, rival), each in ratios.items():
            listed = ", ".join(f"{ratio:.2f}" for ratio in each)
            median = statistics.median(each)
            print(f"{name}, {mode}: {median:.2f} times {rival} ({listed})", flush=True)
