"""How a command's log and failures reach the user."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from demotools.cli.output import StderrHandler
from demotools.errors import DemotoolsError, describe_fault
from demotools.interrupts import stopping_at_hangup


@contextmanager
def reporting() -> Iterator[None]:
    """Every failure ends as one message, unless DEMOTOOLS_DEBUG asks for the traceback."""
    if hasattr(sys.stdout, "reconfigure"):  # A name may lie outside a Windows code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("demotools"), StderrHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with stopping_at_hangup():
            yield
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
