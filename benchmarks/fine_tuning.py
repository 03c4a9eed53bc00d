"""Trains from recordings by people, beside three baselines. docs/benchmarks.md has the method."""

import argparse
import json
import logging
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from cases import CONFIGS, DATA, DEMO, only_behavior
from peers import Peers
from people import ENVIRONMENTS, mean_return

import demotools


class Row(NamedTuple):
    data: str
    reward: Any
    steps: int
    episodes: str | None = None  # None: all.

    @property
    def env(self) -> str:
        return ENVIRONMENTS[self.data]


ROWS = {
    "lander_study": Row("lander_study", "task", 100_000),
    "adroit_door": Row("adroit_door", "task", 300_000),
    "pusht_30": Row("pusht", "task", 300_000, "0-29"),
    "lander_skilled": Row("lander_skilled", "gail", 300_000),
}


def recipe(row: Row, seed: int, peers: Peers) -> dict[str, Any]:
    run = demotools.train(
        env=row.env, run_id="run", demos=DEMO, reward=row.reward, max_steps=row.steps, seed=seed
    )
    (report,) = run["behaviors"].values()
    return {
        "return": mean_return(run["folder"], row.env, seed),
        "best": mean_return(report["best"]["policy"], row.env, seed),
        "evaluations": [round(score["mean_return"], 3) for score in report["evaluations"]],
    }


def clone(row: Row, seed: int, peers: Peers) -> dict[str, Any]:
    return {"return": mean_return(demotools.clone(DEMO, "run", seed=seed)["folder"], row.env, seed)}


def without_demos(row: Row, seed: int, peers: Peers) -> dict[str, Any]:
    """SAC on the task's reward, with the recipe's network and as many updates."""
    section = {
        "trainer_type": "sac",
        "hyperparameters": {"batch_size": 256, "buffer_size": 300_000, "steps_per_update": 6},
        "network_settings": {"normalize": True},
        "evaluation": {"episodes": 0},
        "max_steps": row.steps,
    }
    run = demotools.train({"behaviors": {"Task": section}}, row.env, "run", seed=seed)
    return {"return": mean_return(run["folder"], row.env, seed)}


def mlagents(row: Row, seed: int, peers: Peers) -> dict[str, Any]:
    section = only_behavior(CONFIGS / "imperfect_demos.yaml") | {"max_steps": row.steps}
    if row.reward == "gail":
        section["reward_signals"] = only_behavior(CONFIGS / "gail.yaml")["reward_signals"]
    return {"return": peers.train_mlagents(section, row.env, Path(DEMO), seed)["return"]}


METHODS = {method.__name__: method for method in (recipe, clone, without_demos, mlagents)}


def trial(name: str, method: str, seed: int, data: Path, peers: Peers) -> dict[str, Any]:
    row = ROWS[name]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        demotools.convert(data / f"{row.data}.npz", "all.demo", env=row.env)
        demotools.select("all.demo", DEMO, episodes=row.episodes, min_length=1)
        if row.reward == "gail":  # Else `clone` would weigh the episodes by their returns.
            demotools.edit(Path(DEMO).rename("scored.demo"), DEMO, scale_rewards=0)
        began = time.perf_counter()
        result = METHODS[method](row, seed, peers)
    seconds = round(time.perf_counter() - began)
    return {"row": name, "method": method, "seed": seed, "seconds": seconds} | result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:3])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    parser.add_argument("--mlagents", type=Path, help="a Python with mlagents 1.1.0")
    args = parser.parse_args()
    peers = Peers(args.data.absolute(), args.mlagents and args.mlagents.absolute(), None)
    logging.disable(logging.WARNING)
    for name in args.rows:
        for method in args.methods:
            for seed in args.seeds:
                print(
                    json.dumps(trial(name, method, seed, peers.data / "human", peers)), flush=True
                )


if __name__ == "__main__":
    main()
