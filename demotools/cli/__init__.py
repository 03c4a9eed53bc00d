"""The command line. Each command imports what it needs only when it runs."""

import atexit
import gc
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

_ALLOCATIONS_PER_COLLECTION = 50_000


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with reporting():
            return super().invoke(ctx)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a program. Torch's many objects would slow each garbage collection, and the exit."""
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Turn demonstrations into agents: record, inspect and learn from .demo files."""


_TOOLBOX = (inspect, validate, repair, merge, select, split, edit, convert)
for _module in (record, *_TOOLBOX, clone, dagger, train, eval, export, quickstart):
    main.add_command(_module.command)
