"""What the two HDF5 layouts share: careful reading, and writing in blocks."""

import re
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from demotools.data.converters.exchange import (
    blocks,
    channels_last,
)
from demotools.episode import SensorColumn
from demotools.format.limits import ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION, FormatError
from demotools.spec import Array


def member(group: h5py.Group, *names: str) -> Any:
    """A group or an array that lies in this file, and is no larger than its bytes could hold."""
    found = group
    for name in names:
        link = found.get(name, getlink=True) if isinstance(found, h5py.Group) else None
        place = f"{found.name.rstrip('/')}/{name}"
        if link is None:
            raise FormatError(f"it lacks {place}")
        if not isinstance(link, h5py.HardLink):
            raise FormatError(f"{place} is a link, and links are not followed")
        found = found[name]
    if isinstance(found, h5py.Dataset):
        if found.is_virtual or found.external:
            raise FormatError(f"{found.name} takes its values from other files")
        if found.nbytes > max(
            ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION * found.id.get_storage_size()
        ):
            raise FormatError(
                f"{found.name} declares {found.nbytes:,} bytes, past the limit of "
                f"{MAX_COMPRESSION:,} times what it stores"
            )
    return found


def values(group: h5py.Group, *names: str) -> Array:
    return np.asarray(member(group, *names))


def optional_values(group: h5py.Group, *names: str) -> Array | None:
    return values(group, *names) if "/".join(names) in group else None


def numbered(group: h5py.Group, prefix: str) -> list[str]:
    """The names of the episodes, in order of number."""
    names = [name for name in group if re.fullmatch(rf"{prefix}_\d+", name)]
    if not names:
        raise FormatError(f"it has no group {group.name.rstrip('/')}/{prefix}_0")
    return sorted(names, key=lambda name: int(name.rpartition("_")[2]))


def write_sensor(column: SensorColumn, targets: Iterable[tuple[h5py.Group, str, slice]]) -> None:
    """Write each target's slice of the rows. Images are channel-last, and gzipped."""
    sample = channels_last(np.asarray(column[:1]))
    packing = (
        {"compression": "gzip", "compression_opts": 1} if sample.ndim == 4 and sample.size else {}
    )
    arrays = []
    for group, name, rows in targets:
        start, stop, _ = rows.indices(len(column))
        chunks = (1, *sample.shape[1:]) if packing else None
        shape = (stop - start, *sample.shape[1:])
        arrays.append(
            (group.create_dataset(name, shape, sample.dtype, chunks=chunks, **packing), start, stop)
        )
    first = 0
    for block in map(channels_last, blocks(column)):
        for array, start, stop in arrays:
            low, high = max(first, start), min(first + len(block), stop)
            if low < high and sample.size:
                array[low - start : high - start] = block[low - first : high - first]
        first += len(block)
