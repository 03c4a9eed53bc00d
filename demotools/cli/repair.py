from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.text import render_repair


@click.command("repair")
@click.argument("path", metavar="FILE")
@options.output
@click.option(
    "--like", metavar="FILE", help="A sound recording of the same agent, for a lost header."
)
@options.actions
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Save the whole records of an unclosed, cut or damaged recording."""
    output.print_result(demotools.repair(**arguments), as_json, render_repair)
