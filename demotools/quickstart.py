"""A guided first run. Each stage prints the command that does the same."""

import shlex
from pathlib import Path
from typing import Any

from demotools.data.summary import inspect
from demotools.data.text import render_summary
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.report.api import write_report
from demotools.rollout.api import record
from demotools.rollout.evaluation import evaluate
from demotools.training.api import train
from demotools.training.functions import clone

_ENV = "Salvage-v0"
_CLONE_ID, _RUN_ID = "clone", "salvage"
_EPISODES, _STEPS, _JUDGED_EPISODES = 20, 20_000, 100


def run_quickstart(folder: StrPath = "quickstart", *, force: bool = False) -> dict[str, Any]:
    """Record a scripted expert, clone it, improve on the clone, and look at the result.

    Args:
        folder: Where to write the recording, the two runs and the report.
        force: Replace an earlier quickstart there.

    Returns:
        What `evaluate` returns for the improved agent.
    """
    folder = Path(folder)
    demo, page = folder / "expert.demo", folder / "report.html"
    cloned, improved = folder / _CLONE_ID, folder / _RUN_ID
    if not force and any(path.exists() for path in (demo, page, cloned, improved)):
        raise DemotoolsError(
            f"{folder} holds an earlier quickstart. Pass --force, or choose another --folder."
        )
    where: dict[str, Any] = {"results_dir": folder, "seed": 0, "force": force}
    flags = "--results-dir", folder, "--seed", 0

    _announce("1. Record. A script flies to a crate and docks it; with `--policy human`, you do.")
    _show(f"record {_ENV} --policy expert --episodes {_EPISODES} --seed 0 -o", demo)
    _go_on_after(record(_ENV, demo, "expert", _EPISODES, seed=0, force=force))
    print(render_summary(inspect(demo)))

    _announce("2. Clone the recording. This needs no environment and no reward.")
    _show("clone", demo, "--run-id", _CLONE_ID, *flags)
    _go_on_after(clone(demo, _CLONE_ID, **where))

    _announce("3. Improve on the clone in the game.")
    start = "--initialize-from", _CLONE_ID, "--run-id", _RUN_ID
    _show("train --demos", demo, "--env", _ENV, "--max-steps", _STEPS, *start, *flags)
    _go_on_after(
        train(None, _ENV, _RUN_ID, demos=demo, max_steps=_STEPS, initialize_from=_CLONE_ID, **where)
    )

    _announce("4. Look, on games that it has not seen. A delivered crate pays 1.")
    _show("eval", improved, "--env", _ENV, "--episodes", _JUDGED_EPISODES, "--seed", 1)
    players: dict[str, StrPath] = {
        "random": "random",
        "expert": "expert",
        "clone": cloned,
        "agent": improved,
    }
    for name, player in players.items():
        result = evaluate(player, _ENV, _JUDGED_EPISODES, seed=1)
        score, length = result["mean_return"], result["mean_length"]
        print(f"  {name:<8}mean return {score:.2f} in {length:.0f} steps")
    _show("inspect", demo, "--model", improved, "--html", page)
    write_report(demo, page, model=improved, force=force)
    _announce(f"Open {page}, or see the curves: tensorboard --logdir {shlex.quote(str(folder))}")
    return result


def _go_on_after(result: dict[str, Any]) -> None:
    if result["interrupted"]:
        raise KeyboardInterrupt


def _announce(text: str) -> None:
    print(f"\n{text}", flush=True)


def _show(command: str, *words: object) -> None:
    print(f"$ demotools {command} {shlex.join(map(str, words))}", flush=True)
