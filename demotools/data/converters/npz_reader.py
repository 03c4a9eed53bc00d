"""Reads NumPy archives."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from demotools.data.converters.formats import numbered_files
from demotools.data.converters.rows import from_channels_last, pixels_or_floats
from demotools.data.dataset import DESCRIPTION_KEY
from demotools.data.importing.lazy_rows import SpooledRows
from demotools.data.importing.listing import Arrays, Listing, ReadOptions, Role, Unreadable
from demotools.episode import Description
from demotools.format.limits import MAX_COMPRESSION, FormatError
from demotools.spec import Array

_VALUES_AT_ONCE = 2**20
_EAGER_BYTES = 2**25  # Larger arrays are unpacked to files, since an archive cannot seek.


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Listing]:
    """`path` may be a folder, with a file for each episode or each part of the dataset."""
    files = numbered_files(path, "npz", options.origin) if path.is_dir() else [path]
    eager_bytes = _EAGER_BYTES // len(files)
    parts = [
        _load(file, options.scratch / f"{index}-", eager_bytes) for index, file in enumerate(files)
    ]
    descriptions = {
        str(part.pop(DESCRIPTION_KEY)) if DESCRIPTION_KEY in part else "" for part in parts
    }
    if len(descriptions) > 1:
        raise FormatError("its files describe different recordings; convert each by itself")
    if not (description := descriptions.pop()):
        yield Listing(lambda: parts, path.stem)
        return
    is_imitations = "acts" in parts[0]

    def our_arrays(about: Description) -> list[tuple[str, str | None]]:
        indices = range(len(about.spec.observation_specs))
        return (
            [("obs", None)] if is_imitations else [(f"obs_{i}", f"final_obs_{i}") for i in indices]
        )

    decode = from_channels_last if is_imitations else pixels_or_floats
    listing = Listing.of_ours(lambda: parts, description, our_arrays, decode)
    listing.roles["infos"] = Role("ignore")
    yield listing


def _load(path: Path, spool: Path, eager_bytes: int) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if sum(each.file_size for each in entries) > MAX_COMPRESSION * path.stat().st_size:
                raise FormatError(
                    f"it unpacks past the limit of {MAX_COMPRESSION:,} times its size"
                )
            return {
                entry.filename.removesuffix(".npy"): _load_entry(
                    archive,
                    entry,
                    Path(f"{spool}{index}") if entry.file_size > eager_bytes else None,
                )
                for index, entry in enumerate(entries)
                if entry.filename.endswith(".npy") and not entry.filename.startswith("__MACOSX")
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FormatError(f"{path.name} is cut, damaged or no archive ({error})") from None


def _load_entry(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, spool: Path | None
) -> Array | SpooledRows | Unreadable:
    with archive.open(entry) as file:
        version = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0
            if version == (1, 0)
            else np.lib.format.read_array_header_2_0
        )
        shape, is_fortran, dtype = read_header(file)
        if dtype.hasobject:
            return Unreadable("pickled ones are not read, since they could run code")
        if math.prod(shape) * dtype.itemsize > entry.file_size:
            raise FormatError(f"{entry.filename} declares more values than it holds")
        if spool and shape and not is_fortran and math.prod(shape):
            return _spooled(file, shape, dtype, spool)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _spooled(file: IO[bytes], shape: tuple[int, ...], dtype: Any, path: Path) -> SpooledRows:
    spooled, size = SpooledRows(path), math.prod(shape)
    for first in range(0, size, _VALUES_AT_ONCE):
        count = min(_VALUES_AT_ONCE, size - first)
        spooled.append(np.frombuffer(file.read(count * dtype.itemsize), dtype, count))
    return spooled.reshape(*shape)
