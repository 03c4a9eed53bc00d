"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demotools.errors import DemotoolsError

StrPath = str | os.PathLike[str]


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.is_dir():
        raise DemotoolsError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not force:
        raise DemotoolsError(f"{path} already exists. Choose another name, or pass --force.")


def require_free(outputs: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    """Each output may be written. An input is never replaced, even with `force`."""
    taken = list(inputs)
    for output in outputs:
        if any(_is_same(output, other) for other in taken):
            raise DemotoolsError(
                f"{output} is also an input, or another output, of this command. Choose a new name."
            )
        refuse_overwrite(output, force)
        taken.append(output)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_in(path.parent)
    try:
        with _writing(path):
            yield scratch
            _sync(scratch)
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """The same for a folder of files. Its parent, too, appears only if the block finishes."""
    base = _nearest_folder(path)
    scratch, replaced = _scratch_in(base), _scratch_in(base)
    try:
        with _writing(path):
            scratch.mkdir()
            yield scratch
            for file in filter(Path.is_file, scratch.rglob("*")):
                _sync(file)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                path.rename(replaced)
            scratch.rename(path)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        for leftover in (scratch, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def scratch_folder(output: Path) -> Iterator[Path]:
    """An empty folder on the output's disk, since the system's temporary one may be memory."""
    scratch = _scratch_in(_nearest_folder(output))
    with _writing(output):
        scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())


def _scratch_in(folder: Path) -> Path:
    return folder / f".{os.urandom(6).hex()}.partial"


def _sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DemotoolsError(
            f"{path} could not be written: {error.strerror or error}. "
            "Check the folder's free space and permissions."
        ) from error
