from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand


@click.command("dagger", cls=UnityCommand)
@click.option("--env", required=True, metavar="ENV", help=options.ENV_HELP)
@click.option("--teacher", required=True, metavar="P", help="human, or any policy of `record`.")
@click.option("--steps", required=True, type=options.COUNT, metavar="N", help="Labels to gather.")
@click.option("--run-id", required=True, metavar="ID", help="The run's folder is DIR/ID.")
@click.option("--demo", multiple=True, metavar="PATH", help="Recordings to start from.")
@click.option("--results-dir", default="results", show_default=True, metavar="DIR")
@options.behavior
@options.bindings
@options.seed
@options.env_kwargs
@options.force
def command(**arguments: Any) -> None:
    """Clone a teacher that corrects the student's own play."""
    result = demotools.dagger(**arguments)
    output.print_run(result)
    click.echo(f"{result['labels']:,} labels are in {result['labels_file']}")
