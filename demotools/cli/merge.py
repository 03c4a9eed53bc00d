from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.text import render_written


@click.command("merge")
@options.paths
@options.output
@options.actions
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Join recordings of one agent into one file."""
    output.print_result(demotools.merge(**arguments), as_json, render_written)
