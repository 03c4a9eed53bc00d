"""The files under `meta/`, and the names of the others. The two versions differ only in these."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from demotools.data.converters.lerobot.features import INFO_FILE
from demotools.data.converters.lerobot.statistics import Statistics, add_to

_FILES_PER_CHUNK = 1000
_DATA_MEGABYTES, _VIDEO_MEGABYTES = 100, 200
# LeRobot compares times as float32 to within 0.1 ms, which fails far into a video.
_VIDEO_SECONDS = 500


class Metadata:
    version: ClassVar[str]
    data_template: ClassVar[str]
    video_template: ClassVar[str]

    def __init__(self, root: Path, fps: int, task: str, robot_type: str | None) -> None:
        self.root, self.fps, self.task, self.robot_type = root, fps, task, robot_type
        self.features: dict[str, Any] = {}
        self.lengths, self.steps = list[int](), 0
        self._file = -1  # The number of the data file and videos that are being written.
        self._episodes: list[dict[str, Any]] = []

    @property
    def video_keys(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature["dtype"] == "video"]

    def starts_new_files(self) -> bool:
        """Ask once before each episode."""
        raise NotImplementedError

    def data_path(self) -> str:
        return self.data_template.format(**self._numbers())

    def video_path(self, key: str) -> str:
        return self.video_template.format(video_key=key, **self._numbers())

    def _numbers(self) -> dict[str, int]:
        raise NotImplementedError

    def add_episode(self, length: int, statistics: dict[str, Statistics]) -> None:
        common = {"episode_index": len(self.lengths), "tasks": [self.task], "length": length}
        self._episodes.append(common | self._episode(length, statistics))
        self.lengths.append(length)
        self.steps += length

    def _episode(self, length: int, statistics: dict[str, Statistics]) -> dict[str, Any]:
        raise NotImplementedError

    def write(self) -> None:
        info = {
            "codebase_version": self.version,
            "robot_type": self.robot_type,
            "total_episodes": len(self.lengths),
            "total_frames": self.steps,
            "total_tasks": 1,
            "chunks_size": _FILES_PER_CHUNK,
            "fps": self.fps,
            "splits": {"train": f"0:{len(self.lengths)}"},
            "data_path": self.data_template,
            "video_path": self.video_template if self.video_keys else None,
            **self._write_lists(),
            "features": self.features,
        }
        (self.root / INFO_FILE).write_text(json.dumps(info, indent=2))

    def _write_lists(self) -> dict[str, Any]:
        """Those of the episodes, tasks and statistics. Returns the version's own info."""
        raise NotImplementedError


class MetadataV2(Metadata):
    """Each episode has files of its own."""

    version = "v2.1"
    data_template = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video_template = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

    def starts_new_files(self) -> bool:
        self._file += 1
        return True

    def _numbers(self) -> dict[str, int]:
        return {"episode_chunk": self._file // _FILES_PER_CHUNK, "episode_index": self._file}

    def _episode(self, length: int, statistics: dict[str, Statistics]) -> dict[str, Any]:
        by_feature = {key: each.to_json() for key, each in statistics.items()}
        self._append("episodes_stats", [{"episode_index": self._file, "stats": by_feature}])
        return {}

    def _write_lists(self) -> dict[str, Any]:
        self._append("episodes", self._episodes)
        self._append("tasks", [{"task_index": 0, "task": self.task}])
        videos = len(self.lengths) * len(self.video_keys)
        return {"total_videos": videos, "total_chunks": self._file // _FILES_PER_CHUNK + 1}

    def _append(self, name: str, rows: Iterable[dict[str, Any]]) -> None:
        with (self.root / f"meta/{name}.jsonl").open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


class MetadataV3(Metadata):
    """Episodes share files."""

    version = "v3.0"
    data_template = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_template = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._first_step, self._totals = 0, dict[str, Statistics]()

    def starts_new_files(self) -> bool:
        if self._file >= 0 and not self._is_full():
            return False
        self._file, self._first_step = self._file + 1, self.steps
        return True

    def _is_full(self) -> bool:
        limits = {self.video_path(key): _VIDEO_MEGABYTES for key in self.video_keys}
        is_long = bool(limits) and self.steps - self._first_step > _VIDEO_SECONDS * self.fps
        return is_long or any(
            (file := self.root / name).exists() and file.stat().st_size > limit * 2**20
            for name, limit in (limits | {self.data_path(): _DATA_MEGABYTES}).items()
        )

    def _numbers(self) -> dict[str, int]:
        chunk, file = divmod(self._file, _FILES_PER_CHUNK)
        return {"chunk_index": chunk, "file_index": file}

    def _episode(self, length: int, statistics: dict[str, Statistics]) -> dict[str, Any]:
        add_to(self._totals, statistics)
        start = self.steps - self._first_step
        times = {"from_timestamp": start / self.fps, "to_timestamp": (start + length) / self.fps}
        groups: dict[str, dict[str, Any]] = {
            "data": self._numbers(),
            "meta/episodes": {"chunk_index": 0, "file_index": 0},
            **{f"videos/{key}": self._numbers() | times for key in self.video_keys},
            **{f"stats/{key}": each.to_json() for key, each in statistics.items()},
        }
        row = {
            f"{group}/{name}": value
            for group, entries in groups.items()
            for name, value in entries.items()
        }
        return row | {"dataset_from_index": self.steps, "dataset_to_index": self.steps + length}

    def _write_lists(self) -> dict[str, Any]:
        (folder := self.root / "meta/episodes/chunk-000").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(self._episodes), folder / "file-000.parquet")
        # LeRobot reads this with pandas, and takes each task's text from the index.
        column = {
            "name": "task",
            "field_name": "task",
            "pandas_type": "unicode",
            "numpy_type": "object",
            "metadata": None,
        }
        pandas = {"index_columns": ["task"], "column_indexes": [], "columns": [column]}
        tasks = pa.table(
            {"task_index": [0], "task": [self.task]}, metadata={"pandas": json.dumps(pandas)}
        )
        pq.write_table(tasks, self.root / "meta/tasks.parquet")
        totals = {key: each.to_json() for key, each in self._totals.items()}
        (self.root / "meta/stats.json").write_text(json.dumps(totals, indent=2))
        return {
            "data_files_size_in_mb": _DATA_MEGABYTES,
            "video_files_size_in_mb": _VIDEO_MEGABYTES,
        }
