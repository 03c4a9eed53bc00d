"""The command line. Each command imports what it needs only when it runs."""

import logging
import os
import sys
from typing import Any

import click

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
from demotools.cli.output import StderrHandler
from demotools.errors import DemotoolsError, describe_fault


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Every failure ends as one message, unless DEMOTOOLS_DEBUG asks for the traceback."""
        logger, handler = logging.getLogger("demotools"), StderrHandler()
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("DEMOTOOLS_DEBUG"):
                raise
            raise click.ClickException(_describe(error)) from error
        finally:
            logger.removeHandler(handler)


def _describe(error: Exception) -> str:
    from demotools.data.text import printable

    if isinstance(error, DemotoolsError):
        text = str(error)
    elif isinstance(error, OSError) and error.filename:
        text = (
            f"{error.filename}: {error.strerror}. Check the path, its permissions and free space."
        )
    elif isinstance(error, MemoryError):
        text = "Out of memory. Use fewer recordings, or a smaller buffer_size."
    else:
        text = describe_fault(error)
    return "\n".join(map(printable, text.split("\n")))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="demotools")
def main() -> None:
    """Turn demonstrations into agents: record, inspect and learn from .demo files."""
    if hasattr(sys.stdout, "reconfigure"):  # A name may lie outside a Windows code page.
        sys.stdout.reconfigure(errors="backslashreplace")


_TOOLBOX = (inspect, validate, repair, merge, select, split, edit, convert)
for _module in (record, *_TOOLBOX, clone, dagger, train, eval, export, quickstart):
    main.add_command(_module.command)
