"""Reads NumPy archives."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from demotools.data.converters import exchange
from demotools.data.converters.arrays import Arrays, is_sensor, to_dataset, typed_name, usual_name
from demotools.data.converters.exchange import Dataset, ReadOptions
from demotools.data.converters.lazy_rows import SpooledRows
from demotools.format.limits import MAX_COMPRESSION, FormatError
from demotools.spec import Array

_KIND = "a .npz dataset"
_VALUES_AT_ONCE = 2**20
_EAGER_BYTES = 2**25  # A larger sensor is unpacked to a file, since an archive cannot seek.


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    with exchange.reading(path, _KIND):
        arrays, ignored = _load(path, options.scratch)
        _flatten_episode_axis(arrays)
        dataset = to_dataset((path, _KIND), arrays, ignored, options.branches)
    yield dataset


def _load(path: Path, scratch: Path) -> tuple[Arrays, list[str]]:
    """The arrays under our names, and the names of those that are pickled or superseded."""
    arrays: Arrays = {}
    ignored, stored_names = [], dict[str, str]()
    try:
        with zipfile.ZipFile(path) as archive:
            if (
                sum(each.file_size for each in archive.infolist())
                > MAX_COMPRESSION * path.stat().st_size
            ):
                raise FormatError(
                    f"it unpacks past the limit of {MAX_COMPRESSION:,} times its size"
                )
            for index, entry in enumerate(archive.infolist()):
                stored = entry.filename.removesuffix(".npy")
                name = usual_name(stored)
                is_large = is_sensor(name) and entry.file_size > _EAGER_BYTES
                if (
                    array := _load_entry(archive, entry, scratch / str(index) if is_large else None)
                ) is None:
                    ignored.append(f"{stored} (pickled)")
                    continue
                if name in arrays:
                    ignored.append(f"{stored_names[name]} ({stored} is read in its place)")
                arrays[name], stored_names[name] = array, stored
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FormatError(f"it is cut, damaged or no archive ({error})") from None
    if "actions" in arrays and (typed := typed_name(arrays["actions"])) in arrays:
        ignored.append(f"{stored_names['actions']} ({typed} is read in its place)")
    return arrays, ignored


def _load_entry(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, spool: Path | None
) -> Array | SpooledRows | None:
    """None for pickled objects, such as `infos`: loading those could run code."""
    with archive.open(entry) as file:
        version = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0
            if version == (1, 0)
            else np.lib.format.read_array_header_2_0
        )
        shape, is_fortran, dtype = read_header(file)
        if dtype.hasobject:
            return None
        if math.prod(shape) * dtype.itemsize > entry.file_size:
            raise FormatError(f"{entry.filename} declares more values than it holds")
        if spool and not is_fortran:
            return _spooled(file, shape, dtype, spool)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _spooled(file: IO[bytes], shape: tuple[int, ...], dtype: Any, path: Path) -> SpooledRows:
    spooled, size = SpooledRows(path), math.prod(shape)
    for first in range(0, size, _VALUES_AT_ONCE):
        count = min(_VALUES_AT_ONCE, size - first)
        spooled.append(np.frombuffer(file.read(count * dtype.itemsize), dtype, count))
    return spooled.reshape(*shape)


def _flatten_episode_axis(arrays: Arrays) -> None:
    """OpenAI Baselines' experts are [episode, step, value]. Their rewards or actions show it."""
    seen, actions = arrays.get("obs_0"), arrays.get("actions")
    if seen is None or actions is None or seen.ndim < 3 or actions.ndim < 2:
        return
    episodes, steps = shape = actions.shape[:2]
    if len(seen) != episodes or seen.shape[1] not in (steps, steps + 1) or not actions.size:
        return
    if "rewards" in arrays and arrays["rewards"].shape[:2] != shape:
        return
    if "rewards" not in arrays and actions.ndim == 2:
        if actions.dtype.kind == "f" or seen.ndim > 3:
            return
        raise FormatError(
            f"its first two axes, {shape}, could be episodes and steps, or steps and agents. Lay "
            "the steps end to end and add episode_ends, or add rewards of that shape"
        )
    for name, array in arrays.items():
        if array.shape[:2] in (shape, seen.shape[:2]):
            arrays[name] = array.reshape(math.prod(array.shape[:2]), *array.shape[2:])
    arrays.setdefault("episode_lengths", np.full(episodes, steps))
