import click

import demotools
from demotools.cli import options


@click.command("quickstart")
@click.option(
    "--folder", default="quickstart", show_default=True, metavar="DIR", help="Where to work."
)
@options.force
def command(folder: str, force: bool) -> None:
    """Record, clone, improve and look, on the built-in 2-D game."""
    demotools.run_quickstart(folder, force=force)
