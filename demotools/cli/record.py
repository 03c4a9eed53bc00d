from typing import Any

import click

import demotools
from demotools.cli import options, output


@click.command("record")
@click.argument("env")
@click.option("-o", "--output", "path", required=True, metavar="FILE", help="The .demo to write.")
@click.option(
    "--policy",
    required=True,
    metavar="P",
    help="expert, random, module:function, a run's folder or an .onnx file.",
)
@click.option("--episodes", type=options.COUNT, default=10, show_default=True, metavar="N")
@click.option("--agents", type=options.COUNT, default=1, metavar="N", help="Copies of ENV to run.")
@options.seed
@options.env_kwargs
@options.stochastic
@options.force
def command(**arguments: Any) -> None:
    """Record a policy's episodes to a .demo file.

    ENV is a Gymnasium id, or module:Id. Ctrl-C stops, and keeps what was recorded.
    """
    output.print_episodes(demotools.record(**arguments))
    click.echo(f"Saved to {arguments['path']}")
