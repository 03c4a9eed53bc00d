"""Zarr stores, such as Diffusion Policy's with `data/*` and `meta/episode_ends`."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ZipStore

from demotools.data.converters.rows import from_channels_last
from demotools.data.dataset import DESCRIPTION_KEY
from demotools.data.importing.listing import Listing, ReadOptions, Unreadable
from demotools.episode import Description
from demotools.format.limits import ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION, FormatError
from demotools.spec import Array

_MAX_CHUNK_BYTES = 2**30


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Listing]:
    if path.is_file() and not zipfile.is_zipfile(path):
        raise FormatError("it is cut, damaged or no archive")
    store = ZipStore(path, mode="r") if path.is_file() else LocalStore(path, read_only=True)
    root = zarr.open_group(store, mode="r", path=_root_in(path), use_consolidated=False)
    with closing(store):
        files = [path] if path.is_file() else path.rglob("*")
        limit = max(ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION * sum(f.stat().st_size for f in files))
        stored = {
            name: each
            for name, each in sorted(root.members(max_depth=4))
            if isinstance(each, zarr.Array)
        }
        arrays = {name: _checked(array, limit) for name, array in stored.items()}
        listing = Listing(
            lambda: [arrays], path.stem, sensor_prefix="data/" if "data" in root else ""
        )
        if DESCRIPTION_KEY in root.attrs:

            def our_arrays(about: Description) -> list[tuple[str, str | None]]:
                names = about.spec.sensor_names
                has_names = all(f"meta/final_{name}" in arrays for name in names) and len(
                    {*names}
                ) == len(names)
                keys = names if has_names else [f"obs_{index}" for index in range(len(names))]
                return [(f"data/{key}", f"meta/final_{key}") for key in keys]

            text = str(root.attrs[DESCRIPTION_KEY])
            listing = Listing.of_ours(lambda: [arrays], text, our_arrays, from_channels_last)
        listing.missing_shares = {
            name: 1 - array.nchunks_initialized / array.nchunks
            for name, array in stored.items()
            if array.size and not isinstance(arrays[name], Unreadable)
        }
        yield listing


def _root_in(path: Path) -> str:
    """Zipping a store's folder puts that folder's name before everything."""
    if path.is_dir():
        return ""
    with zipfile.ZipFile(path) as archive:
        found = (re.match(r"(.*?)/?\bmeta/episode_ends/", name) for name in archive.namelist())
        return next((each[1] for each in found if each and "__MACOSX" not in each[1]), "")


def _checked(array: Any, limit: int) -> "_ChunkCache | Unreadable":
    if "pickle" in json.dumps(array.metadata.to_dict() | {"attributes": 0}, default=repr).lower():
        return Unreadable("pickled ones are not read, since they could run code")
    chunk_bytes = np.prod(array.chunks, dtype=float) * array.dtype.itemsize
    if array.nbytes > limit or chunk_bytes > _MAX_CHUNK_BYTES:
        return Unreadable(
            f"it is past a limit: {MAX_COMPRESSION:,} times the bytes that are stored, and "
            f"{_MAX_CHUNK_BYTES:,} bytes in a chunk"
        )
    return _ChunkCache(array) if array.ndim else Unreadable("it is one number")


class _ChunkCache:
    """Keeps the chunks that were read last, since one may hold thousands of episodes."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self._rows, self._values = range(0), np.empty(0)

    def __getitem__(self, rows: slice) -> Array:
        wanted, size = range(self.shape[0])[rows], self._array.chunks[0]
        if wanted.start < self._rows.start or wanted.stop > self._rows.stop:
            self._rows = range(
                wanted.start - wanted.start % size, wanted.stop + -wanted.stop % size
            )
            self._values = self._array[self._rows.start : self._rows.stop]
        return self._values[wanted.start - self._rows.start : wanted.stop - self._rows.start]
