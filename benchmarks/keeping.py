"""Whether a policy that RL improved keeps its score after corrections in one corner of its task."""

import argparse
import json
import logging
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from demonstrators import land
from people import ENVIRONMENTS, mean_return

import demotools

ENV, STEPS = ENVIRONMENTS["lander_study"], 300


def in_the_corner(observation: Any, proposed: Any) -> Any:
    """A script flies the lander while it is high, and off to the right."""
    return land(observation) if observation[0] > 0.15 and observation[1] > 0.8 else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of `train --demos` on lander_study")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    start = str(args.run.absolute())
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            run = demotools.dagger(
                ENV, in_the_corner, STEPS, "run", initialize_from=start, take_over=True, seed=seed
            )
            scores = [mean_return(each, ENV, seed) for each in (start, run["folder"])]
        print(json.dumps({"seed": seed, "before": scores[0], "after": scores[1]}), flush=True)


if __name__ == "__main__":
    main()
