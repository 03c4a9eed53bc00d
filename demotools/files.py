"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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
    require_distinct(outputs := list(outputs), inputs)
    for output in outputs:
        refuse_overwrite(output, force)


def require_distinct(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    taken = list(inputs)
    for output in outputs:
        if any(_is_same(output, other) for other in taken):
            raise DemotoolsError(
                f"{output} is also an input, or another output, of this command. Choose a new name."
            )
        taken.append(output)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block finishes."""
    created = [parent for parent in path.parents if not parent.exists()]
    scratch = _scratch_in(path.parent)
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            _sync(scratch)
            scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()
        remove_empty(created)


@contextmanager
def atomic_outputs() -> Iterator[Callable[[Path], Path]]:
    """Yield a function from an output to its scratch path. None appears until all are written."""
    with ExitStack() as outputs:
        yield lambda path: outputs.enter_context(atomic_output(path))


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def atomic_folder(path: Path, is_replaced: Callable[[str], object]) -> Iterator[Path]:
    """The same for a folder of files. Its parent, too, appears only if the block finishes.

    `is_replaced` says of an existing file's relative path whether it goes. All others stay.
    """
    folder = path.resolve()
    base = _nearest_folder(folder)
    scratch, earlier = _scratch_in(base), _scratch_in(base)
    try:
        with writing(path):
            scratch.mkdir()
            yield scratch
            for file in filter(Path.is_file, scratch.rglob("*")):
                _sync(file)
            folder.parent.mkdir(parents=True, exist_ok=True)
            if folder.exists():
                folder.rename(earlier)
            scratch.rename(folder)
            if earlier.exists():
                _carry_over(earlier, folder, "", is_replaced)
                shutil.rmtree(earlier)
    finally:
        if earlier.exists() and not folder.exists():
            earlier.rename(folder)
        shutil.rmtree(scratch, ignore_errors=True)


def _carry_over(old: Path, new: Path, prefix: str, is_replaced: Callable[[str], object]) -> None:
    for entry in old.iterdir():
        name = prefix + entry.name
        if entry.is_dir() and not entry.is_symlink() and any(entry.iterdir()):
            _carry_over(entry, new / entry.name, f"{name}/", is_replaced)
        elif not (is_replaced(name) or (new / entry.name).exists()):
            new.mkdir(parents=True, exist_ok=True)
            entry.rename(new / entry.name)


@contextmanager
def scratch_folder(output: Path) -> Iterator[Path]:
    """An empty folder on the output's disk, since the system's temporary one may be memory."""
    scratch = _scratch_in(_nearest_folder(output))
    with writing(output):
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
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DemotoolsError(
            f"{path} could not be written: {error.strerror or error}. "
            "Check the folder's free space and permissions."
        ) from error
