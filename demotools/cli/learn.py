"""`demotools-learn`: the command line of `mlagents-learn`. argparse keeps its abbreviations too."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from demotools.cli import output
from demotools.cli.reporting import reporting

# By config section: each key's type. Its flag has the key's name, with hyphens.
_FLAGS: dict[str, dict[str, type]] = {
    "checkpoint_settings": {
        "run_id": str,
        "results_dir": str,
        "initialize_from": str,
        "resume": bool,
        "inference": bool,
    },
    "env_settings": {
        "seed": int,
        "base_port": int,
        "num_envs": int,
        "num_areas": int,
        "timeout_wait": int,
        "max_lifetime_restarts": int,
        "restarts_rate_limit_n": int,
        "restarts_rate_limit_period_s": int,
    },
    "engine_settings": {
        "width": int,
        "height": int,
        "quality_level": int,
        "time_scale": float,
        "target_frame_rate": int,
        "capture_frame_rate": int,
        "no_graphics": bool,
        "no_graphics_monitor": bool,
    },
}
_RETIRED = ("train", "torch", "tensorflow")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "demotools-learn",
        description="Train in Unity, with the flags of mlagents-learn. They override the config.",
    )
    add = parser.add_argument
    add("config", nargs="?", help="the trainer YAML; without one, PPO with its defaults")
    add("--env", dest="env_path", metavar="PLAYER", help="without it, the Editor")
    add("--env-args", nargs=argparse.REMAINDER, help="the rest of the line goes to the player")
    add("--force", action="store_true", help="replace the run that has this id")
    add("--deterministic", action="store_true", help="with --inference: the likeliest actions")
    add("--torch-device", metavar="DEVICE", help="cpu (the default), cuda, cuda:N or auto")
    add("--debug", action="store_true", help="show tracebacks")
    add("--load", action="store_true", help="the old name of --resume")
    for name in _RETIRED:
        add(f"--{name}", action="store_true", help=argparse.SUPPRESS)
    for section, keys in _FLAGS.items():
        group = parser.add_argument_group(section)
        for key, kind in keys.items():
            how: dict[str, Any] = {"type": kind, "metavar": kind.__name__.upper()}
            how = {"action": "store_true", "default": None} if kind is bool else how
            group.add_argument(f"--{key.replace('_', '-')}", **how)
    return parser


def main(words: Sequence[str] | None = None) -> None:
    given = vars(_parser().parse_args(words))
    given["resume"] = given["resume"] or given["load"] or None
    if given["debug"]:
        os.environ["DEMOTOOLS_DEBUG"] = "1"
    sections = {section: {key: given[key] for key in keys} for section, keys in _FLAGS.items()}
    sections["env_settings"] |= {key: given[key] for key in ("env_path", "env_args")}
    sections["torch_settings"] = {"device": given["torch_device"]}
    for name in filter(given.get, _RETIRED):
        click.echo(f"Warning: --{name} has no effect.", err=True)
    try:
        with reporting():
            from demotools.training.learn import learn

            run = learn(given["config"], sections, given["force"], given["deterministic"])
            output.print_run(run, "demotools-learn")
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit("Aborted!")
