"""Wall time of whole processes, beside version 0.1.0 and the peers. See docs/benchmarks.md."""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cases import DATA, DEMO, SPEED_CONFIGS, Task, only_behavior
from peers import AGENTS, last_object, write_config
from people import ENVIRONMENTS, mean_return

import demotools

HERE = Path(__file__).resolve().parent


class Row(NamedTuple):
    recordings: str
    steps: int  # 0: only cloning.
    score: float | None = None  # The time at which an evaluation first has it is reported too.
    is_paid: bool = True


ROWS = {
    "lander": Row("lander_study", 100_000, 250),
    "lander_unpaid": Row("lander_study", 100_000, 250, is_paid=False),
    "door": Row("adroit_door", 100_000, 2200),
    "pusht": Row("pusht", 0),
}
CONFIGS = ("ppo", "ppo_gail_bc", "sac_gail")


def timed(words: list[Any], source: Path | None) -> float:
    """The seconds of one command, of this checkout or of the one at `source`."""
    paths = [*([str(source)] if source else []), str(HERE), os.environ.get("PYTHONPATH", "")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "demotools", *map(str, words), "--run-id", "run", "--force"]
    began = time.perf_counter()
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return time.perf_counter() - began


def first_reached(report: dict[str, Any], score: float | None, seconds: float) -> float | None:
    """The whole time, less what training took after the first evaluation with that score."""
    curve, evaluations = report.get("curve") or [], report.get("evaluations", [])
    steps = next(
        (each["steps"] for each in evaluations if score and each["mean_return"] >= score), None
    )
    if steps is None or not curve:
        return None
    return seconds - (
        curve[-1][1] - next((at for step, at, _ in curve if step >= steps), curve[-1][1])
    )


def from_recordings(row: Row, data: Path, seed: int, source: Path | None) -> dict[str, Any]:
    env = ENVIRONMENTS[row.recordings]
    demotools.convert(data / "human" / f"{row.recordings}.npz", DEMO, env=env, force=True)
    words: list[Any] = ["clone", DEMO]
    if row.steps:
        words = ["train", "--demos", DEMO, "--max-steps", row.steps, "--env", env]
    if not row.is_paid:
        demos = demotools.load(DEMO)
        replace(demos, rewards=0 * demos.rewards).save(DEMO, force=True)
        words[-1:] = ["no_reward:unpaid", "--env-kwargs", json.dumps({"name": env})]
    seconds = timed([*words, "--seed", seed], source)
    (path,) = Path("results/run").glob("*/report.json")
    reached = first_reached(json.loads(path.read_text()), row.score, seconds)
    (model,) = Path("results/run").glob("*.onnx")
    return {"seconds": seconds, "to_score": reached, "return": mean_return(str(model), env, seed)}


def from_config(name: str, seed: int, source: Path | None) -> dict[str, Any]:
    config = SPEED_CONFIGS / f"{name}.yaml"
    return {"seconds": timed(["train", config, "--env", "CartPole-v1", "--seed", seed], source)}


def mlagents_loop(name: str, seed: int, python: Path) -> dict[str, Any]:
    """Without its start-up and export."""
    settings = only_behavior(SPEED_CONFIGS / f"{name}.yaml")
    runner = HERE / "peer_mlagents.py", write_config(settings, "peer.yaml")
    result = last_object([python, *runner, "CartPole-v1", AGENTS, seed, 1])
    return {"seconds": settings["max_steps"] / result["steps_per_second"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*ROWS, *CONFIGS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--old", type=Path, help="a checkout of version 0.1.0")
    parser.add_argument("--mlagents", type=Path, help="its Python, for the configs")
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    sources = {"this": None} | ({"0.1.0": args.old.absolute()} if args.old else {})
    data = args.data.absolute()
    for name in args.rows:
        for seed in args.seeds:
            found = {}
            for who, source in sources.items():
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    if name in ROWS:
                        found[who] = from_recordings(ROWS[name], data, seed, source)
                        continue
                    Task("CartPole-v1").record(Path(DEMO), data, seed=0)
                    found[who] = from_config(name, seed, source)
                    if args.mlagents and not source:
                        found["ML-Agents"] = mlagents_loop(name, seed, args.mlagents)
            print(json.dumps({"row": name, "seed": seed} | found), flush=True)


if __name__ == "__main__":
    main()
