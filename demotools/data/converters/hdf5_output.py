"""A file for h5py to write to, on which a full disk does not crash the process."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Hdf5Output(io.BufferedIOBase):
    """After a failed write, the HDF5 library crashes as it closes the file.

    So it never sees one: from then on, writes stay in memory until the writer calls `check`.
    """

    def __init__(self, file: io.FileIO) -> None:
        self._file, self._error = file, list[OSError]()
        self._unwritten: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self._error:
            raise self._error[0]

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        end = start + len(rest)
        try:
            while rest and not self._error:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._error.append(error)
        if self._error:
            self._unwritten.append((start, bytes(data)))
            self.seek(end)
        return end - start

    def readinto(self, buffer: Any) -> int:
        start, target = self.tell(), memoryview(buffer).cast("B")
        count = self._file.readinto(target)
        for offset, data in self._unwritten:
            low, high = max(start, offset), min(start + len(target), offset + len(data))
            if low < high:
                target[low - start : high - start] = data[low - offset : high - offset]
                count = max(count, high - start)
        return count

    def truncate(self, size: int | None = None) -> int:
        try:
            self._file.truncate(size)
        except OSError as error:
            self._error.append(error)
        return size or 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()


@contextmanager
def hdf5_output(path: Path) -> Iterator[Hdf5Output]:
    """Creates the file if it is not there."""
    path.touch()
    with io.FileIO(path, "r+") as file:
        output = Hdf5Output(file)
        try:
            yield output
        finally:
            output.check()
