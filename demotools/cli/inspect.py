from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.dataset.text import render_summary


@click.command("inspect")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--episodes", "list_episodes", is_flag=True, help="Also list each episode.")
@options.actions
@options.as_json
def command(paths: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Show what recordings contain.

    Each PATH is a .demo file, or a folder that is summarized as one set. With several, --json
    prints a list.
    """
    summaries = [demotools.inspect(path, **arguments) for path in paths]
    if as_json:
        output.print_json(summaries if len(paths) > 1 else summaries[0])
    else:
        click.echo("\n\n".join(map(render_summary, summaries)))
