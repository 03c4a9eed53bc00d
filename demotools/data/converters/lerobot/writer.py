"""Writes the steps and videos. `metadata.py` lists them as each version wants."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demotools.data.converters import arrow
from demotools.data.converters.lerobot import features
from demotools.data.converters.lerobot.metadata import Metadata, MetadataV2, MetadataV3
from demotools.data.converters.lerobot.statistics import Statistics, add_to
from demotools.data.converters.lerobot.videos import VideoWriter
from demotools.data.converters.rows import is_pixels, joined_actions, joined_rows, last_step_flags
from demotools.data.dataset import Dataset, description_json
from demotools.episode import Description, Ending, Episode, rows_per_block
from demotools.spec import Array

_DEFAULT_FPS = 10  # Unity's usual decision period, at its usual physics rate.
_ROW_GROUP_BYTES = 2**22


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    _write(dataset, scratch, MetadataV3)


def write_v2(dataset: Dataset, scratch: Path, path: Path) -> None:
    _write(dataset, scratch, MetadataV2)


def _write(dataset: Dataset, root: Path, metadata_type: type[Metadata]) -> None:
    about, episodes = dataset.description, iter(dataset.episodes)
    first = next(episodes)
    are_pixels = [is_pixels(column) for column in first.observations]
    sensors = features.sensor_features(about, are_pixels)
    source = about.provenance.get("lerobot", {})
    fps = max(round(source.get("fps", _DEFAULT_FPS)), 1)
    metadata = metadata_type(
        root, fps, source.get("task", about.behavior), source.get("robot_type")
    )

    rng, marks = np.random.default_rng(0), []
    with closing(_Table(root / features.FINALS_FILE)) as finals, ExitStack() as open_files:
        for episode in chain([first], episodes):
            if metadata.starts_new_files():
                open_files.close()
                table = open_files.enter_context(closing(_Table(root / metadata.data_path())))
                videos: dict[str, VideoWriter] = {}
            statistics: dict[str, Statistics] = {}
            for block in _blocks(about, sensors, episode, metadata):
                add_to(statistics, {key: Statistics.of(rows, rng) for key, rows in block.items()})
                metadata.features = metadata.features or _described(about, sensors, block, fps)
                for key in metadata.video_keys:
                    if key not in videos:
                        video = VideoWriter(
                            root / metadata.video_path(key), fps, *block[key].shape[1:3]
                        )
                        videos[key] = open_files.enter_context(closing(video))
                    videos[key].add(block.pop(key))
                table.add(block)
            last = slice(len(episode), len(episode) + 1)
            finals.add({each.key: each.rows(episode, last) for each in sensors})
            metadata.add_episode(len(episode), statistics)
            marks.append(episode.mark)
    metadata.write()
    description = {
        "description": description_json(about),
        "are_pixels": are_pixels,
        "lengths": metadata.lengths,
        "marks": marks,
    }
    (root / features.DESCRIPTION_FILE).write_text(json.dumps(description))


def _blocks(
    about: Description, sensors: list[features.SensorFeature], episode: Episode, metadata: Metadata
) -> Iterator[dict[str, Array]]:
    steps, is_ended = np.arange(len(episode)), episode.ending is not Ending.UNFINISHED
    columns = {
        features.ACTION: joined_actions(episode.actions),
        features.MASKS: episode.action_masks,
        features.REWARD: episode.rewards,
        features.GROUP_REWARD: episode.group_rewards,
        features.DONE: (steps == steps[-1]) & is_ended,
        features.TRUNCATED: last_step_flags(episode, Ending.TRUNCATED),
        "timestamp": (steps / metadata.fps).astype(np.float32),
        "frame_index": steps,
        "episode_index": np.full_like(steps, len(metadata.lengths)),
        "index": metadata.steps + steps,
        "task_index": np.zeros_like(steps),
    }
    size = min(map(rows_per_block, episode.observations), default=len(episode))
    for start in range(0, len(episode), size):
        rows = slice(start, min(start + size, len(episode)))
        observed = {each.key: each.rows(episode, rows) for each in sensors}
        if observed and not any(each.is_video for each in sensors):
            observed.setdefault(features.ENVIRONMENT_STATE, joined_rows(observed.values()))
        yield observed | {key: column[rows] for key, column in columns.items() if column.size}


def _described(
    about: Description, sensors: list[features.SensorFeature], block: dict[str, Array], fps: int
) -> dict[str, Any]:
    spec = about.spec.action_spec
    actions = [f"continuous_{index}" for index in range(spec.continuous_size)]
    actions += [f"discrete_{index}_of_{size}" for index, size in enumerate(spec.discrete_branches)]
    source, described = about.provenance.get("lerobot", {}).get("names", {}), {}
    for key, rows in block.items():
        names = source.get(key)  # A list, or a list under a key such as "motors".
        listed = next(iter(names.values()), None) if isinstance(names, dict) else names
        if not (isinstance(listed, list) and len(listed) == rows[0].size):
            names = actions if key == features.ACTION else None
        is_video = rows.ndim == 4
        described[key] = (
            features.described_video(rows, fps) if is_video else features.described(rows, names)
        )
    keys = [each.key for each in sensors]
    if features.ENVIRONMENT_STATE in described.keys() - keys:
        described[features.ENVIRONMENT_STATE]["info"] = {features.COPY_OF: ", ".join(keys)}
    return described


class _Table:
    """A Parquet file that grows by row groups of a few megabytes."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._pending, self._bytes = path, list[Any](), 0
        self._writer: Any = None

    def add(self, columns: dict[str, Array]) -> None:
        self._pending.append(
            pa.table({key: arrow.from_numpy(rows) for key, rows in columns.items()})
        )
        self._bytes += self._pending[-1].nbytes
        if self._bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        table, self._pending, self._bytes = pa.concat_tables(self._pending), [], 0
        self._writer = self._writer or pq.ParquetWriter(self._path, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._pending:
            self._flush()
        if self._writer:
            self._writer.close()
