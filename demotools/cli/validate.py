from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.text import render_findings


@click.command("validate")
@options.paths
@click.option("--env", metavar="ENV", help="Also check that the recordings fit this environment.")
@options.env_kwargs
@options.actions
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Find what is wrong with recordings, and say what to do.

    The exit status is 1 if there is an error, and 0 if there are only warnings.
    """
    result = demotools.validate(**arguments)
    output.print_result(result, as_json, render_findings)
    if result["errors"]:
        raise click.exceptions.Exit(1)
