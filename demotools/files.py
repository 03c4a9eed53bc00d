"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demotools.errors import DemotoolsError

StrPath = str | os.PathLike[str]


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.is_dir():
        raise DemotoolsError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not force:
        raise DemotoolsError(f"{path} already exists. Choose another name, or pass --force.")


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise DemotoolsError(
            f"{path} could not be written: {error.strerror or error}. "
            "Check the folder's free space and permissions."
        ) from error
    finally:
        scratch.unlink(missing_ok=True)
