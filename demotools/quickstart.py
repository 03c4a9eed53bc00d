"""A guided first run. Each stage prints the command that does the same."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from demotools.data.summary import inspect
from demotools.data.text import render_summary
from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output
from demotools.rollout.api import evaluate, record
from demotools.training.api import train

_ENV = "Salvage-v0"
_RUN_ID = "salvage"
_RECORDED_EPISODES, _JUDGED_EPISODES = 20, 100


def _config(demo: Path) -> dict[str, Any]:
    gail = {
        "demo_path": demo.as_posix(),
        "use_actions": True,
        "network_settings": {"normalize": True},
    }
    behavior = {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 256, "buffer_size": 4096},
        "network_settings": {"normalize": True},
        "reward_signals": {"gail": gail},
        "behavioral_cloning": {"demo_path": demo.as_posix(), "strength": 0.5, "steps": 100_000},
        "max_steps": 100_000,
        "summary_freq": 20_000,
    }
    return {"behaviors": {"Salvage": behavior}}


def run_quickstart(folder: StrPath = "quickstart", *, force: bool = False) -> dict[str, Any]:
    """Record a scripted expert, learn from it by BC and GAIL, and return the evaluation."""
    folder = Path(folder)
    demo, config, run = folder / "expert.demo", folder / "config.yaml", folder / _RUN_ID
    if not force and any(path.exists() for path in (demo, config, run)):
        raise DemotoolsError(
            f"{folder} holds an earlier quickstart. Pass --force, or choose another --folder."
        )

    _announce("1. Record a scripted expert, who flies to a crate and sets it in a dock.")
    _show(
        "record",
        _ENV,
        "-o",
        demo,
        "--policy",
        "expert",
        "--episodes",
        _RECORDED_EPISODES,
        "--seed",
        0,
    )
    record(_ENV, demo, "expert", _RECORDED_EPISODES, seed=0, force=force)

    _announce("2. Inspect the recording.")
    _show("inspect", demo)
    print(render_summary(inspect(demo)))

    _announce("3. Train with BC and GAIL. The agent never sees the game's reward.")
    with atomic_output(config) as scratch:
        scratch.write_text(yaml.safe_dump(_config(demo), sort_keys=False))
    _show("train", config, "--env", _ENV, "--run-id", _RUN_ID, "--results-dir", folder, "--seed", 0)
    if train(config, _ENV, _RUN_ID, results_dir=folder, seed=0, force=force)["interrupted"]:
        raise KeyboardInterrupt

    _announce("4. Evaluate on games that it has not seen. A delivered crate pays 1.")
    _show("eval", run, "--env", _ENV, "--episodes", _JUDGED_EPISODES, "--seed", 1)
    players: dict[str, StrPath] = {"random": "random", "expert": "expert", "agent": run}
    for name, player in players.items():
        result = evaluate(player, _ENV, _JUDGED_EPISODES, seed=1)
        score, length = result["mean_return"], result["mean_length"]
        print(f"  {name:<8}mean return {score:.2f} in {length:.0f} steps")
    _announce(f"See the learning curves with: tensorboard --logdir {shlex.quote(str(folder))}")
    return result


def _announce(text: str) -> None:
    print(f"\n{text}", flush=True)


def _show(*words: object) -> None:
    print(f"$ demotools {shlex.join(map(str, words))}", flush=True)
