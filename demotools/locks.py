"""One process at a time writes a run's folder, a recording or a dataset."""

import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from demotools.errors import DemotoolsError
from demotools.files import remove_empty, writing


@contextmanager
def owning(output: Path, lock_file: Path, refusal: str) -> Iterator[None]:
    """The lock ends with its process. A block that wrote nothing leaves no file or folder."""
    created = [folder for folder in lock_file.parents if not folder.exists()]
    lock = FileLock(lock_file, blocking=False)
    try:
        with writing(output):
            lock_file.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise DemotoolsError(refusal) from None
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):  # Windows removes it on release.
                lock_file.unlink()
            lock.release()
        remove_empty(created)


def owning_output(output: Path) -> AbstractContextManager[None]:
    """For an output that takes long to write. A second writer would silently replace the first."""
    place = Path(os.path.realpath(output))
    lock_file = place.parent / f".{zlib.crc32(os.fsencode(place.name)):08x}.lock"
    refusal = f"Another command is writing {output}. Wait for it, or choose another name."
    return owning(output, lock_file, refusal)
