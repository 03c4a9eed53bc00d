"""The command line. Each command imports what it needs only when it runs."""

from typing import Any

import click

from demotools import __version__
from demotools.cli import (
    clone,
    convert,
    dagger,
    edit,
    eval,
    export,
    inspect,
    merge,
    quickstart,
    record,
    repair,
    select,
    split,
    train,
    validate,
)
from demotools.cli.reporting import reporting


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with reporting():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Turn demonstrations into agents: record, inspect and learn from .demo files."""


_TOOLBOX = (inspect, validate, repair, merge, select, split, edit, convert)
for _module in (record, *_TOOLBOX, clone, dagger, train, eval, export, quickstart):
    main.add_command(_module.command)
