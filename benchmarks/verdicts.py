"""Clones, good and bad, with their verdicts beside how they really play. See docs/benchmarks.md."""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import DATA
from demonstrators import balance, land, mujoco_expert, noisy_salvager, rock, swing, swing_up
from people import ENVIRONMENTS

import demotools

EPISODES, UNSEEN_SEED = 40, 10_000
# Each set by people: its environment, and the numbers of takes that are cloned beside all of them.
PEOPLE = {
    "lander_skilled": (ENVIRONMENTS["lander_skilled"], (2, 10)),
    "lander_study": (ENVIRONMENTS["lander_study"], (3, 15)),
    "pusht": (ENVIRONMENTS["pusht"], (10, 40)),
    "adroit_door": (ENVIRONMENTS["adroit_door"], (3,)),
    "mountaincar_unh": ("MountainCar-v0", (2, 12)),
    "mountaincar_irl": ("MountainCar-v0", (4,)),
    "reacher_keys": ("human_tasks:ReacherKeys-v0", (3, 15)),
    "so100_cube": ("human_tasks:SO100Cube-v0", (5,)),
}
SCRIPTED: dict[str, tuple[str, Any, tuple[int, ...]]] = {
    "salvage": ("Salvage-v0", "expert", (1, 5, 30)),
    "noisy_salvage": ("Salvage-v0", noisy_salvager(0), (3, 40)),
    "obstacle": ("Obstacle-v0", "expert", (4, 100)),
    "goal": ("Goal1DHybrid-v0", "expert", (2, 100)),
    "memory": ("Goal1DMemory-v0", "expert", (100,)),
    "cartpole": ("CartPole-v1", balance, (1, 10)),
    "acrobot": ("Acrobot-v1", swing, (2, 30)),
    "pendulum": ("Pendulum-v1", swing_up, (2, 30)),
    "hopper": ("Hopper-v5", Path("Hopper"), (1, 5)),
    "cheetah": ("HalfCheetah-v5", Path("HalfCheetah"), (1, 5)),
    "scripted_lander": (ENVIRONMENTS["lander_study"], land, (1, 3, 20)),
    "scripted_car": ("MountainCar-v0", rock, (3, 20)),
    "goal_camera": ("Goal1DCamera-v0", "expert", (3, 80)),
    "goal_discrete": ("Goal1DDiscrete-v0", "expert", (100,)),
}
FAILS, MATCHES = 0.5, 0.9  # From 0 for random play to 1 for the demonstrator.


def trials(name: str, data: Path, seed: int) -> Iterator[dict[str, Any]]:
    if name in PEOPLE:
        env, counts = PEOPLE[name]
        demotools.convert(data / "human" / f"{name}.npz", "all.demo", env=env)
    else:
        env, script, (*fewer, most) = SCRIPTED[name]
        if isinstance(script, Path):
            script = mujoco_expert(data / "experts" / f"{script}.npz")
        demotools.record(env, "all.demo", script, most, seed=seed)
        counts = tuple(fewer)
    demos, rng = demotools.load("all.demo"), np.random.default_rng(seed)

    def played(model: str) -> float:
        options: dict[str, Any] = {"seed": UNSEEN_SEED + seed, "agents": 10}
        return demotools.evaluate(model, env, EPISODES, **options)["mean_return"]

    # The door's takes run on past its time limit.
    limit = 200 if name == "adroit_door" else None
    floor, people = played("random"), np.mean([each.rewards[:limit].sum() for each in demos])
    order = rng.permutation(demos.steps)
    shuffled = replace(demos, actions=demos.actions[order], action_masks=demos.action_masks[order])
    variants: dict[str, tuple[Any, dict[str, Any]]] = {
        "default": (demos, {}),
        **{f"{n} takes": (demos[np.sort(rng.permutation(len(demos))[:n])], {}) for n in counts},
        "shuffled actions": (shuffled, {"updates": 300}),
    }
    if name in PEOPLE or name == "obstacle":
        variants["gaussian"] = demos, {"head": "gaussian"}
    for variant, (given, options) in variants.items():
        run = demotools.clone(given, "run", seed=seed, force=True, **options)
        (report,) = run["behaviors"].values()
        score = float((played(run["folder"]) - floor) / (people - floor))
        yield {"set": name, "variant": variant, "score": score, "verdict": report["verdict"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*PEOPLE, *SCRIPTED])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    table: dict[str, list[str]] = {"fails": [], "between": [], "matches": []}
    for name in args.sets:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for row in trials(name, args.data.absolute(), args.seed):
                rating, score = row.pop("verdict")["rating"], row["score"]
                table[list(table)[(score >= FAILS) + (score >= MATCHES)]].append(rating)
                print(json.dumps(row | {"rating": rating}), flush=True)
    for outcome, ratings in table.items():
        print(outcome, {each: ratings.count(each) for each in ("good", "unknown", "poor")})


if __name__ == "__main__":
    main()
