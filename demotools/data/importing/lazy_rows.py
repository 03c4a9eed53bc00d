"""A sensor's column that stays in its file until a slice of it is asked for."""

import math
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.importing.listing import Decoder, Origin
from demotools.format.limits import FormatError
from demotools.spec import Array


def values_of(column: Any) -> Array:
    """All of an array, whatever holds it."""
    return np.asarray(column[: column.shape[0]]) if column.shape[0] else np.empty(0)


@dataclass(frozen=True)
class LazyRows:
    stored: Any  # Anything that can be sliced.
    rows: range
    decode: Decoder = np.asarray
    final: Array | None = None  # One more row, as stored.
    origin: Origin | None = None

    @cached_property
    def _layout(self) -> tuple[tuple[int, ...], Any]:
        first = self[:1] if len(self) else np.empty(0)
        return first.shape[1:], first.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._layout[0])

    @property
    def dtype(self) -> Any:
        return self._layout[1]

    def __len__(self) -> int:
        return len(self.rows) + (self.final is not None)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        with self.origin.reading() if self.origin else nullcontext():
            wanted = self.rows[start:stop]
            parts = [np.asarray(self.stored[wanted.start : wanted.stop])] if wanted else []
            if self.final is not None and start < stop == len(self):
                parts.append(self.final)
            return self.decode(parts[0] if len(parts) == 1 else np.concatenate(parts))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


@dataclass(frozen=True)
class JoinedRows:
    """Vectors side by side."""

    parts: list[Any]
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), sum(part.shape[1] for part in self.parts)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: slice) -> Array:
        return np.hstack([part[rows] for part in self.parts])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


class TakenRows:
    """Some rows of an array, in any order."""

    def __init__(self, stored: Any, rows: Array) -> None:
        self._stored, self._rows = stored, rows
        self.shape, self.dtype = (len(rows), *stored.shape[1:]), stored.dtype

    def __getitem__(self, rows: slice) -> Array:
        if isinstance(self._stored, np.ndarray):
            return self._stored[self._rows[rows]]
        return np.concatenate([self._stored[row : row + 1] for row in self._rows[rows].tolist()])


class SpooledRows:
    """An array in a scratch file, for a source that cannot be sliced. It grows by `append`."""

    def __init__(self, path: Path) -> None:
        self._path, self.shape, self.dtype = path, tuple[int, ...]([0]), np.dtype(np.float32)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: Array) -> None:
        if len(self) and (rows.shape[1:], rows.dtype) != (self.shape[1:], self.dtype):
            raise FormatError("its episodes differ in the shape or type of their observations")
        with self._path.open("ab") as file:
            file.write(rows.tobytes())
        self.shape, self.dtype = (len(self) + len(rows), *rows.shape[1:]), rows.dtype

    def __getitem__(self, rows: slice) -> Array:
        wanted, size = range(len(self))[rows], math.prod(self.shape[1:])
        offset = wanted.start * size * self.dtype.itemsize
        values = np.fromfile(self._path, self.dtype, len(wanted) * size, offset=offset)
        return values.reshape(len(wanted), *self.shape[1:])

    def reshape(self, *shape: int) -> "SpooledRows":
        reshaped = copy(self)
        reshaped.shape = shape
        return reshaped
