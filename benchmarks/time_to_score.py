"""Wall time of whole processes, beside version 0.1.0 and the peers. See docs/benchmarks.md."""

import argparse
import json
import logging
import os
import re
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from itertools import product
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from threading import Timer
from typing import Any, NamedTuple

import yaml
from cases import CONFIGS, DATA, DEMO, SPEED_CONFIGS, Task, only_behavior
from peers import AGENTS, last_object, write_config
from people import ENVIRONMENTS, mean_return

import demotools

HERE = Path(__file__).resolve().parent
PEERS = ("ML-Agents", "SB3")
CONTENDERS, _OUR_LIMIT = ("this", "unthreaded", "0.1.0", *PEERS), 1200


class Row(NamedTuple):
    recordings: str
    steps: int | None = None  # None: only cloning.
    score: float | None = None  # The time at which an evaluation first has it is reported too.
    is_paid: bool = True
    stops_at_score: bool = False


ROWS = {
    "lander": Row("lander_study", 100_000, 250),
    "lander_unpaid": Row("lander_study", 100_000, is_paid=False),
    "door": Row("adroit_door", 300_000, 2200, stops_at_score=True),
    "pusht": Row("pusht"),
    "pusht_px": Row("pusht_px"),
}
SPEED_ROWS = ("ppo", "ppo_gail_bc", "sac_gail")
_SCORED = re.compile(r"(?:evaluation|recent): mean return (\S+)")


def watched(command: list[Any], row: Row, source: Path | None, limit: float) -> dict[str, Any]:
    """Times a process, which is killed after `limit` seconds. `source` has another version."""
    paths = [*([str(source)] if source else []), str(HERE), os.environ.get("PYTHONPATH", "")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    found: dict[str, Any] = {"to_score": None, "scores": []}
    began, words = time.perf_counter(), list(map(str, command))
    with Popen(words, env=variables, stdout=PIPE, stderr=STDOUT, text=True) as process:
        (timer := Timer(limit, process.kill)).start()
        output = ""
        for line in process.stdout or ():
            output += line
            if row.score and (match := _SCORED.search(line)):
                found["scores"].append(round(score := float(match[1])))
                if score >= row.score and not found["to_score"]:
                    found["to_score"] = round(time.perf_counter() - began, 1)
                if found["to_score"] and row.stops_at_score:
                    process.kill()
        timer.cancel()
    if process.returncode > 0:
        raise RuntimeError(f"{words} failed:\n{output}")
    return found | {"seconds": round(time.perf_counter() - began, 2)}


def ours(words: list[Any], seed: int) -> list[Any]:
    return [sys.executable, "-m", "demotools", *words, "--seed", seed, "--run-id", "run"]


def unthreaded(config: str) -> list[Any]:
    """The command for the same config with `threaded: false`."""
    (section,) = yaml.safe_load(config)["behaviors"].values()
    return ["train", write_config(section | {"threaded": False}, "unthreaded.yaml")]


def from_recordings(row: Row, env: str, seed: int, who: str, source: Path | None) -> dict[str, Any]:
    words: list[Any] = ["clone", DEMO]
    if row.steps:
        words = ["train", "--demos", DEMO, "--max-steps", row.steps, "--env", env]
    if who == "unthreaded":
        recipe = demotools.train(env=env, demos=DEMO, max_steps=row.steps, check=True)["config"]
        words = [*unthreaded(recipe), "--env", env]
    if not row.is_paid:
        demos = demotools.load(DEMO)
        replace(demos, rewards=0 * demos.rewards).save(DEMO, force=True)
        words[-1:] = ["unpaid:make", "--env-kwargs", json.dumps({"name": env})]
    found = watched(ours(words, seed), row, source, _OUR_LIMIT)
    if row.stops_at_score:
        return found
    (model,) = Path("results/run").glob("*.onnx")
    return found | {"return": mean_return(str(model), env, seed)}


def peer(name: str, row: Row, env: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    command = [sys.executable, HERE / "peer_sb3_sac.py", DEMO, env, AGENTS, seed]
    if name == "ML-Agents":
        demotools.convert(Path(DEMO).rename("ours.demo"), DEMO, to="mlagents")
        section = only_behavior(CONFIGS / "imperfect_demos.yaml") | {"max_steps": 10**7}
        runner = HERE / "peer_mlagents.py", write_config(section, "peer.yaml")
        command = [args.mlagents, *runner, env, AGENTS, seed, 1]
    return watched(command, row._replace(stops_at_score=True), None, args.limit)


def mlagents_loop(name: str, seed: int, python: Path) -> dict[str, Any]:
    """Without its start-up and export."""
    settings = only_behavior(SPEED_CONFIGS / f"{name}.yaml")
    runner = HERE / "peer_mlagents.py", write_config(settings, "peer.yaml")
    result = last_object([python, *runner, "CartPole-v1", AGENTS, seed, 1])
    return {"seconds": settings["max_steps"] / result["steps_per_second"]}


def trial(name: str, who: str, seed: int, args: argparse.Namespace) -> dict[str, Any] | None:
    """None if that contender cannot take this row."""
    source, row = args.old if who == "0.1.0" else None, ROWS.get(name)
    if row is None:
        Task("CartPole-v1").record(Path(DEMO), args.data, seed=0)
        if who in PEERS:
            return mlagents_loop(name, seed, args.mlagents) if who == "ML-Agents" else None
        config = SPEED_CONFIGS / f"{name}.yaml"
        words = unthreaded(config.read_text()) if who == "unthreaded" else ["train", config]
        return watched(ours([*words, "--env", "CartPole-v1"], seed), Row(name), source, _OUR_LIMIT)
    env = args.pixels_env if name == "pusht_px" else ENVIRONMENTS[row.recordings]
    if not env or (who in (*PEERS, "unthreaded") and not row.score):
        return None
    demotools.convert(args.data / "human" / f"{row.recordings}.npz", DEMO, env=env)
    if who in PEERS:
        return peer(who, row, env, seed, args)
    return from_recordings(row, env, seed, who, source)


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*ROWS, *SPEED_ROWS])
    parser.add_argument("--who", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--old", type=absolute, help="0.1.0, from `pip install --no-deps --target`")
    parser.add_argument("--mlagents", type=absolute, help="its Python")
    parser.add_argument("--limit", type=float, default=240, help="a peer's seconds")
    parser.add_argument("--pixels-env", help="Push-T with a camera, for human/pusht_px.npz")
    parser.add_argument("--data", type=absolute, default=str(DATA), help="what fetch_data.py wrote")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    is_given = {"0.1.0": args.old, "ML-Agents": args.mlagents}
    for name, seed, who in product(args.rows, args.seeds, args.who):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            if is_given.get(who, True) and (found := trial(name, who, seed, args)):
                print(json.dumps({"row": name, "seed": seed, "who": who} | found), flush=True)


if __name__ == "__main__":
    main()
