"""Packages that only some features need."""

from collections.abc import Iterator
from contextlib import contextmanager

from demotools.errors import DemotoolsError


@contextmanager
def needing_extra(extra: str, feature: str) -> Iterator[None]:
    """Around imports. A missing package is named with the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise DemotoolsError(
            f"{feature} needs a package that is missing ({error}). In the demotools folder, run "
            f'`pip install ".[{extra}]"`.'
        ) from None
