"""Diffusion Policy's replay buffer: a Zarr group with `data/*` and `meta/episode_ends`."""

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

from demotools.data.converters import exchange
from demotools.data.converters.arrays import Arrays, is_step_column, to_dataset, usual_name
from demotools.data.converters.exchange import DESCRIPTION_KEY, Dataset, Description, ReadOptions
from demotools.data.converters.lazy_rows import LazyRows
from demotools.episode import Ending, Episode
from demotools.format.limits import ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION, FormatError
from demotools.spec import Array

_KIND = "a Zarr dataset"
_CHUNK_BYTES = 2**21
_MAX_CHUNK_BYTES = 2**30
_COMPRESSOR: dict[str, Any] = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 0}


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    about = dataset.description
    # Diffusion Policy has Zarr 2, which reads no later format.
    root = zarr.open_group(scratch, mode="w", zarr_format=2)
    root.attrs[DESCRIPTION_KEY] = about.to_json()
    columns: dict[str, _Appender] = {}
    steps = 0
    for episode in dataset.episodes:
        steps += len(episode)
        for name, rows in _blocks(about, episode, steps):
            columns[name] = columns.get(name) or _Appender(root, name, rows)
            columns[name].add(rows)
    for column in columns.values():
        column.flush()


def _sensor_keys(about: Description) -> list[str]:
    return about.sensor_keys_beside(lambda key: is_step_column(usual_name(key)))


def _blocks(about: Description, episode: Episode, end: int) -> Iterator[tuple[str, Array]]:
    for key, column in zip(_sensor_keys(about), episode.observations, strict=True):
        for block in exchange.blocks(LazyRows(column, range(len(episode)))):
            yield f"data/{key}", exchange.channels_last(block)
        yield f"meta/final_{key}", exchange.channels_last(np.asarray(column[len(episode) :]))
    yield "data/action", exchange.joined_actions(episode.actions)
    yield "data/reward", episode.rewards
    yield "data/group_rewards", episode.group_rewards
    yield "data/terminated", exchange.last_step_flags(episode, Ending.TERMINATED)
    yield "data/truncated", exchange.last_step_flags(episode, Ending.TRUNCATED)
    if about.spec.action_spec.mask_size:
        yield "data/action_masks", episode.action_masks
    yield "meta/episode_ends", np.array([end], np.int64)


class _Appender:
    """Gathers a chunk's worth of rows, since Zarr rewrites a chunk for each append."""

    def __init__(self, root: zarr.Group, name: str, rows: Array) -> None:
        self._size, shape = max(_CHUNK_BYTES // max(rows[0].nbytes, 1), 1), rows.shape[1:]
        self._array = root.create_array(
            name,
            shape=(0, *shape),
            chunks=(self._size, *(max(side, 1) for side in shape)),
            dtype=rows.dtype,
            compressors=_COMPRESSOR,
            fill_value=0,
            config={"write_empty_chunks": True},
        )
        self._pending, self._count = list[Array](), 0

    def add(self, rows: Array) -> None:
        self._pending.append(rows)
        self._count += len(rows)
        if self._count >= self._size:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._array.append(np.concatenate(self._pending))
        self._pending, self._count = [], 0


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    with exchange.reading(path, _KIND):
        if path.is_file() and not zipfile.is_zipfile(path):
            raise FormatError("it is cut, damaged or no archive")
        store = ZipStore(path, mode="r") if path.is_file() else LocalStore(path, read_only=True)
        root = zarr.open_group(store, mode="r", path=_root_in(path), use_consolidated=False)
    with closing(store):
        with exchange.reading(path, _KIND):
            dataset = _dataset(path, root, options)
        yield dataset


def _root_in(path: Path) -> str:
    """Zipping a store's folder puts that folder's name before everything."""
    if path.is_dir():
        return ""
    with zipfile.ZipFile(path) as archive:
        found = (re.match(r"(.*?)/?\bmeta/episode_ends/", name) for name in archive.namelist())
        return next((each[1] for each in found if each and "__MACOSX" not in each[1]), "")


def _dataset(path: Path, root: Any, options: ReadOptions) -> Dataset:
    files = [path] if path.is_file() else path.rglob("*")
    limit = max(ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION * sum(f.stat().st_size for f in files))
    data, meta = (dict(sorted(root[name].arrays())) for name in ("data", "meta"))
    ignored = [f"data/{name}" for name in root["data"].group_keys()]
    arrays: Arrays = {"episode_ends": _checked(meta.pop("episode_ends"), limit)[...]}
    keys = [key for key in data if not is_step_column(usual_name(key))]
    for key in data.keys() - keys:
        arrays[usual_name(key)] = _checked(data[key], limit)[...]
    if DESCRIPTION_KEY in root.attrs:
        arrays[DESCRIPTION_KEY] = root.attrs[DESCRIPTION_KEY]
        keys = _sensor_keys(Description.from_json(arrays[DESCRIPTION_KEY]))
    ignored += [f"data/{key} (no numbers)" for key in keys if data[key].dtype.kind not in "biuf"]
    names = dict(enumerate(key for key in keys if data[key].dtype.kind in "biuf"))
    for index, key in names.items():
        arrays[f"obs_{index}"] = _ChunkCache(_checked(data[key], limit))
        if f"final_{key}" in meta:
            arrays[f"final_obs_{index}"] = _ChunkCache(_checked(meta.pop(f"final_{key}"), limit))
    ignored += [f"meta/{name}" for name in meta]
    by_array = {f"obs_{index}": key for index, key in names.items()}
    return to_dataset((path, _KIND), arrays, ignored, options.branches, by_array)


def _checked(array: Any, limit: int) -> Any:
    if "pickle" in json.dumps(array.metadata.to_dict() | {"attributes": 0}, default=repr).lower():
        raise FormatError(f"{array.path} is pickled, and loading it could run code")
    chunk_bytes = np.prod(array.chunks, dtype=float) * array.dtype.itemsize
    if array.nbytes > limit or chunk_bytes > _MAX_CHUNK_BYTES:
        raise FormatError(
            f"{array.path} is past a limit: {MAX_COMPRESSION:,} times the bytes that are stored, "
            f"and {_MAX_CHUNK_BYTES:,} bytes in a chunk"
        )
    return array


class _ChunkCache:
    """Keeps the chunks that were read last, since one may hold thousands of episodes."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self._rows, self._values = range(0), np.empty(0)

    def __getitem__(self, rows: slice) -> Array:
        own, size = range(self.shape[0])[rows], self._array.chunks[0]
        if own.start < self._rows.start or own.stop > self._rows.stop:
            self._rows = range(own.start - own.start % size, own.stop + -own.stop % size)
            self._values = self._array[self._rows.start : self._rows.stop]
        return self._values[own.start - self._rows.start : own.stop - self._rows.start]
