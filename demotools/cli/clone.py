from typing import Any

import click

import demotools
from demotools.cli import options, output


@click.command("clone")
@options.paths
@click.option("--run-id", required=True, metavar="ID", help="The run's folder is DIR/ID.")
@click.option("--results-dir", default="results", show_default=True, metavar="DIR")
@click.option(
    "--updates", type=options.COUNT, metavar="N", help="Gradient updates [default: 5000]."
)
@click.option(
    "--mixture",
    type=options.COUNT,
    metavar="K",
    help="Gaussians, for a demonstrator who goes one way or another [default: 1].",
)
@options.actions
@options.seed
@options.device
@options.force
def command(**arguments: Any) -> None:
    """Learn a policy from recordings alone, by behavioral cloning."""
    given = {name: value for name, value in arguments.items() if value is not None}
    output.print_run(demotools.clone(**given))
