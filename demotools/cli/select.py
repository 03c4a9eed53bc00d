from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.text import render_written

_ENDINGS = click.Choice(["terminated", "truncated", "unfinished"], case_sensitive=False)


def _joined(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> str | None:
    return ",".join(lists) if lists else None


@click.command("select")
@options.paths
@options.output
@click.option(
    "--episodes",
    metavar="LIST",
    multiple=True,
    callback=_joined,
    help="Keep these, counted from 0: 0,3,5-9.",
)
@click.option(
    "--drop",
    metavar="LIST",
    multiple=True,
    callback=_joined,
    help="Leave these out; -1 is the last.",
)
@click.option("--min-return", type=float, metavar="X")
@click.option("--max-return", type=float, metavar="X")
@click.option("--min-length", type=int, metavar="STEPS")
@click.option("--max-length", type=int, metavar="STEPS")
@click.option("--ending", type=_ENDINGS, multiple=True, help="May be repeated.")
@click.option(
    "--mark",
    type=click.Choice(["good", "bad", "none"], case_sensitive=False),
    multiple=True,
    help="May be repeated.",
)
@click.option(
    "--best", type=options.COUNT, metavar="K", help="Then keep the K with the highest returns."
)
@options.fingerprint
@options.actions
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Copy the episodes that meet every condition.

    `demotools inspect --episodes` lists them with their indices.
    """
    output.print_result(demotools.select(**arguments), as_json, render_written)
