from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.text import render_split


@click.command("split")
@options.paths
@click.option(
    "-o",
    "--output",
    "outputs",
    required=True,
    multiple=True,
    metavar="FILE",
    help="Once for each part.",
)
@click.option(
    "--fractions",
    metavar="LIST",
    callback=options.numbers,
    help="Each part's share of the episodes [default: 0.8,0.2, or equal for more parts].",
)
@options.seed
@options.actions
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Deal whole episodes at random to several files."""
    output.print_result(demotools.split(**arguments), as_json, render_split)
