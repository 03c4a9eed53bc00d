from pathlib import Path
from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand


@click.command("record", cls=UnityCommand)
@click.argument("env")
@click.option("-o", "--output", "path", required=True, metavar="FILE", help="The .demo to write.")
@click.option(
    "--policy",
    required=True,
    metavar="P",
    help="human, expert, random, module:function, a run's folder or an .onnx file.",
)
@click.option(
    "--episodes", type=options.COUNT, metavar="N", help="[default: 10; human: until you quit]"
)
@click.option("--agents", type=options.COUNT, default=1, metavar="N", help="Copies of ENV to run.")
@options.num_envs
@options.ray
@options.behavior
@options.seed
@options.env_kwargs
@options.stochastic
@options.max_episode_steps
@options.bindings
@click.option("--append", is_flag=True, help="Add to FILE, if it exists.")
@options.force
def command(**arguments: Any) -> None:
    """Record a policy's episodes to a .demo file.

    ENV is a Gymnasium id, module:Id, a PettingZoo module, a Unity player's path, or editor.
    Ctrl-C stops, and keeps what was recorded.
    """
    arguments["num_envs"] = arguments["num_envs"] or 1
    output.print_episodes(demotools.record(**arguments))
    if Path(arguments["path"]).exists():
        click.echo(f"Saved to {arguments['path']}")
