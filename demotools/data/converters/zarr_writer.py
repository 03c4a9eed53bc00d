"""Writes Diffusion Policy's replay buffer: a Zarr group with `data/*` and `meta/episode_ends`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from demotools.data.converters.rows import joined_actions, last_step_flags
from demotools.data.dataset import DESCRIPTION_KEY, Dataset, description_json, sensor_keys
from demotools.data.importing.lazy_rows import LazyRows
from demotools.data.importing.roles import kind_by_name
from demotools.episode import Description, Ending, Episode, blocks
from demotools.pictures import channels_last
from demotools.spec import Array

_CHUNK_BYTES = 2**21
_COMPRESSOR: dict[str, Any] = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 0}


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    about = dataset.description
    # Diffusion Policy has Zarr 2, which reads no later format.
    root = zarr.open_group(scratch, mode="w", zarr_format=2)
    root.attrs[DESCRIPTION_KEY] = description_json(about)
    columns: dict[str, _Appender] = {}
    steps, marks = 0, []
    for episode in dataset.episodes:
        steps += len(episode)
        marks.append(episode.mark)
        for name, rows in _blocks(about, episode, steps):
            columns[name] = columns.get(name) or _Appender(root, name, rows)
            columns[name].add(rows)
    if any(marks):
        rows = np.array(marks, np.int8)
        columns["marks"] = _Appender(root, "meta/episode_marks", rows)
        columns["marks"].add(rows)
    for column in columns.values():
        column.flush()


def _sensor_keys(about: Description) -> list[str]:
    return sensor_keys(about, lambda key: kind_by_name(key) is not None)


def _blocks(about: Description, episode: Episode, end: int) -> Iterator[tuple[str, Array]]:
    for key, column in zip(_sensor_keys(about), episode.observations, strict=True):
        for block in blocks(LazyRows(column, range(len(episode)))):
            yield f"data/{key}", channels_last(block)
        yield f"meta/final_{key}", channels_last(np.asarray(column[len(episode) :]))
    yield "data/action", joined_actions(episode.actions)
    yield "data/reward", episode.rewards
    yield "data/group_rewards", episode.group_rewards
    yield "data/terminated", last_step_flags(episode, Ending.TERMINATED)
    yield "data/truncated", last_step_flags(episode, Ending.TRUNCATED)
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
