"""A file that is read in pieces, so that it need not fit in memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import overload

from demotools.errors import DemotoolsError

_READ_AHEAD, _BLOCK_BYTES = 2**16, 2**20


class FileBytes:
    """Indexed and sliced as `bytes` are.

    It is not mapped, since mapped pages count against a memory cap. It holds no handle either, so
    a folder may have any number of files.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with path.open("rb") as file:
            self._status = os.fstat(file.fileno())
        self._cached = 0, b""  # One attribute, so that threads see a start with its own bytes.

    def __len__(self) -> int:
        return self._status.st_size

    @overload
    def __getitem__(self, which: int) -> int: ...
    @overload
    def __getitem__(self, which: slice) -> bytes: ...
    def __getitem__(self, which: int | slice) -> int | bytes:
        if not isinstance(which, slice):
            return self[which : which + 1][0]
        (start, stop, _), (first, block) = which.indices(len(self)), self._cached
        if not first <= start <= stop <= first + len(block):
            first, block = start, self._read(start, min(max(stop, start + _READ_AHEAD), len(self)))
            self._cached = (first, block) if len(block) <= _READ_AHEAD else self._cached
        return block[start - first : max(stop - first, 0)]

    def _read(self, start: int, stop: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(start)
            block = file.read(stop - start)
            if (
                os.path.samestat(os.fstat(file.fileno()), self._status)
                and len(block) == stop - start
            ):
                return block
        raise DemotoolsError(f"{self._path} changed while it was read. Run the command again.")


Bytes = bytes | FileBytes


def blocks_of(data: Bytes, start: int) -> Iterator[bytes]:
    return (data[first : first + _BLOCK_BYTES] for first in range(start, len(data), _BLOCK_BYTES))
