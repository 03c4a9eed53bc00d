from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand


@click.command("eval", cls=UnityCommand)
@click.argument("model")
@click.option("--env", required=True, metavar="ENV", help=options.ENV_HELP)
@click.option("--episodes", type=options.COUNT, default=10, show_default=True, metavar="N")
@options.behavior
@options.seed
@options.env_kwargs
@options.stochastic
@options.max_episode_steps
@click.option("--video", metavar="FILE", help="Write a .gif or .mp4 of the episodes.")
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Measure a policy's return.

    MODEL is a run's folder, a checkpoint, an .onnx file, expert, random or module:function.
    """
    result = demotools.evaluate(**arguments)
    (output.print_json if as_json else output.print_episodes)(result)
