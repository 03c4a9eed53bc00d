"""The least time for each row of time_to_score.py: its environment's steps, and its arithmetic."""

import argparse
import json
import logging
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import torch
from cases import DATA
from people import DEMO, ENVIRONMENTS
from time_to_score import ROWS, Row
from torch.utils.flop_counter import FlopCounterMode

import demotools
from bc.offline import OfflineCloning
from demotools.interrupts import stop_event
from demotools.rl.residual import ResidualTD3

_ENV_STEPS, _PRODUCTS, _SIDE = 2000, 2000, 128


def flops_per_second() -> float:
    square, began = torch.randn(_SIDE, _SIDE), time.perf_counter()
    for _ in range(_PRODUCTS):
        square @ square
    return 2 * _SIDE**3 * _PRODUCTS / (time.perf_counter() - began)


def seconds_per_step(name: str) -> float:
    with closing(gym.make(name)) as env:
        env.reset(seed=0)
        actions, began = [env.action_space.sample() for _ in range(_ENV_STEPS)], time.perf_counter()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return (time.perf_counter() - began) / _ENV_STEPS


def planned_flops(row: Row, env: str) -> dict[str, float]:
    """Of each stage's matrix products, scaled from one call. The rest of the stage is skipped."""
    found, clone, improve = {}, OfflineCloning.update_offline, ResidualTD3.update

    def count_cloning(trainer: OfflineCloning) -> None:
        with FlopCounterMode(display=False) as counter:
            clone(trainer)
        if trainer.steps == 2:  # The first also fits the normalizer.
            found["clone"] = counter.get_total_flops() * trainer.context.settings.max_steps
            trainer.context.settings.max_steps = trainer.bc.total = 3

    def count_improving(trainer: ResidualTD3, rows: Any, count: int) -> None:
        trainer.updates += trainer.settings.critic_warmup_updates
        with FlopCounterMode(display=False) as counter:
            improve(trainer, rows, count)
        updates = trainer.context.settings.max_steps / trainer.settings.steps_per_update
        found["improve"] = counter.get_total_flops() / count * updates
        stop_event().set()

    with (
        patch.object(OfflineCloning, "update_offline", count_cloning),
        patch.object(ResidualTD3, "update", count_improving),
    ):
        if row.steps:
            reward: Any = "task" if row.is_paid else "progress"
            demotools.train(None, env, "run", demos=DEMO, max_steps=row.steps, reward=reward)
        else:
            demotools.clone(DEMO, "run")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--pixels-env", help="Push-T with a camera, for human/pusht_px.npz")
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    data, rate = args.data.absolute() / "human", flops_per_second()
    for name in args.rows:
        row = ROWS[name]
        if not (env := ENVIRONMENTS.get(row.recordings, args.pixels_env)):
            continue
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            demotools.convert(data / f"{row.recordings}.npz", DEMO, env=env)
            seconds = {stage: flops / rate for stage, flops in planned_flops(row, env).items()}
        seconds["environment"] = row.steps * seconds_per_step(env) if row.steps else 0
        rounded = {stage: round(each, 1) for stage, each in seconds.items()}
        print(json.dumps({"row": name, "gflops": round(rate / 1e9), **rounded}), flush=True)


if __name__ == "__main__":
    main()
