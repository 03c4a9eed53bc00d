"""The features of a LeRobot dataset as named arrays, an episode at a time."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.converters.arrow import ParquetColumn
from demotools.data.converters.lerobot import features
from demotools.data.converters.lerobot.listing import ListedEpisode, list_episodes
from demotools.data.converters.lerobot.videos import VideoClip, VideoReader
from demotools.data.dataset import read_description
from demotools.data.importing.lazy_rows import LazyRows
from demotools.data.importing.listing import Arrays, Listing, Origin, ReadOptions, Role, Unreadable
from demotools.format.limits import FormatError

_BOOKKEEPING = ("index", "task_index", "episode_index")


@contextmanager
def read(root: Path, options: ReadOptions) -> Iterator[Listing]:
    with ExitStack() as videos:
        source = _Source(root, options.origin, videos)
        listing = source.ours() if (root / features.DESCRIPTION_FILE).is_file() else source.theirs()
        listing.parts_are_episodes = True
        listing.roles |= dict.fromkeys(_BOOKKEEPING, Role("ignore"))
        for key, feature in source.features.items():
            if original := (feature.get("info") or {}).get(features.COPY_OF):
                listing.roles[key] = Role("ignore", f"a copy of {original}")
        yield listing


class _DataFile:
    def __init__(self, path: Path, described: dict[str, Any]) -> None:
        if not path.is_file():
            raise FormatError(f"it lacks {path}")
        self.path, self._described, self._columns = path, described, dict[str, Any]()
        episodes = ParquetColumn(path, "episode_index")[:].ravel()
        numbers, firsts, counts = (
            each.tolist() for each in np.unique(episodes, True, return_counts=True)
        )
        self.rows = {
            n: range(first, first + count)
            for n, first, count in zip(numbers, firsts, counts, strict=True)
        }
        if np.count_nonzero(np.diff(episodes)) >= max(len(numbers), 1):
            raise FormatError(f"{path} has the rows of its episodes mixed")

    def column(self, key: str) -> ParquetColumn | Unreadable:
        if key not in self._columns:
            kind = self._described[key].get("dtype")
            try:
                self._columns[key] = ParquetColumn(
                    self.path, key, "bytes" if kind == "image" else None
                )
            except FormatError as error:
                self._columns[key] = Unreadable(str(error))
        return self._columns[key]


class _Source:
    def __init__(self, root: Path, origin: Origin, videos: ExitStack) -> None:
        self._root, self._origin = root, origin
        self._info = json.loads((root / features.INFO_FILE).read_bytes())
        self._fps = float(self._info["fps"])
        self.features = dict(self._info["features"])
        for key in ("timestamp", "frame_index"):
            self.features.setdefault(key, {"dtype": "float32"})
        self._listed = list_episodes(root, self._info)
        self._indices = {episode.index for episode in self._listed}
        self._file: _DataFile | None = None
        self._readers = {
            key: videos.enter_context(closing(VideoReader(self._fps)))
            for key in self._listed[0].videos
        }

    def _rows(self, episode: ListedEpisode) -> tuple[_DataFile, range]:
        if self._file is None or self._file.path != episode.data:
            self._file = _DataFile(episode.data, self.features)
            if unlisted := sorted(self._file.rows.keys() - self._indices):
                self._origin.warn(
                    f"it has rows of the episodes {unlisted[:8]}, which it does not list, and "
                    "which are left out"
                )
        rows = self._file.rows.get(episode.index, range(0))
        counts = (
            f"episode {episode.index} is listed with {episode.length:,} frames, "
            f"and has {len(rows):,}"
        )
        if len(rows) < episode.length:
            raise FormatError(f"{counts} in {episode.data}; restore that file, or correct the list")
        if len(rows) > episode.length:
            self._origin.warn(f"{counts}, all of which are read")
        return self._file, rows

    def _arrays(self, episode: ListedEpisode) -> Arrays:
        (file, rows), arrays = self._rows(episode), dict[str, Any]()
        for key, feature in self.features.items():
            if feature["dtype"] != "video":
                column = Unreadable("text") if feature["dtype"] == "string" else file.column(key)
                arrays[key] = column if isinstance(column, Unreadable) else LazyRows(column, rows)
        # Rows may have been removed from the table, and not from the video.
        is_timed = isinstance(arrays["timestamp"], LazyRows)
        times = arrays["timestamp"][:].ravel() if is_timed else np.arange(len(rows)) / self._fps
        for key, (path, start) in episode.videos.items():
            clip = VideoClip(self._readers[key], path, start + times.astype(np.float64))
            arrays[key] = LazyRows(clip, range(len(rows)))
        return {key: arrays[key] for key in self.features}

    def theirs(self) -> Listing:
        tasks = list(dict.fromkeys(task for each in self._listed for task in each.tasks))
        if len(tasks) > 1:
            self._origin.warn(
                f"it has {len(tasks)} tasks. A recording has no place for their text, so a policy "
                "could tell them apart only by what it sees"
            )
        names = {key: part["names"] for key, part in self.features.items() if part.get("names")}
        source = {"fps": self._fps, "robot_type": self._info.get("robot_type"), "names": names}
        source |= {"task": tasks[0]} if len(tasks) == 1 else {}
        listing = Listing(
            lambda: map(self._arrays, self._listed), self._root.resolve().name, {"lerobot": source}
        )
        if not any(key.startswith(features.OBSERVATION) for key in self.features):
            listing.sensor_prefix = ""  # As openpi has them: `state`, `image` and `wrist_image`.
        for key, feature in self.features.items():
            if feature["dtype"] == "string":
                listing.roles[key] = Role("ignore", "text")
            if any(
                "is_depth_map" in name and flag
                for name, flag in (feature.get("info") or {}).items()
            ):
                self._origin.warn(f"{key} is a depth video, whose codes are kept, scaled to 0 to 1")
        return listing

    def ours(self) -> Listing:
        """Each sensor is listed by itself, though vectors share a feature."""
        part = json.loads((self._root / features.DESCRIPTION_FILE).read_bytes())
        about, _ = read_description(part["description"])
        shared = features.sensor_features(about, part["are_pixels"])
        names = {index: f"sensor {index}" for index in range(len(about.spec.observation_specs))}
        names |= {
            i: each.key + f" (sensor {i})" * (len(each.sensors) > 1)
            for each in shared
            for i in each.sensors
        }
        # LeRobot's tools may have added or removed episodes.
        has_finals = part["lengths"] == [episode.length for episode in self._listed]
        if (is_marked := any(part.get("marks", ()))) and not has_finals:
            self._origin.warn(
                "its episodes have changed since they were marked, so no mark is read"
            )
        finals = {
            each.key: ParquetColumn(self._root / features.FINALS_FILE, each.key)
            for each in shared
            if has_finals
        }

        def arrays_of(episode: ListedEpisode) -> Arrays:
            arrays = self._arrays(episode)
            for feature in shared:
                stored = arrays.pop(feature.key)
                for index in feature.sensors:
                    decode = partial(feature.sensor_rows, index)
                    is_read = isinstance(stored, LazyRows)
                    arrays[names[index]] = (
                        LazyRows(stored, range(len(stored)), decode) if is_read else stored
                    )
                    if has_finals:
                        row = range(episode.index, episode.index + 1)
                        arrays[f"final {names[index]}"] = LazyRows(finals[feature.key], row, decode)
            if has_finals and is_marked:
                arrays["episode_mark"] = np.array([part["marks"][episode.index]])
            rows = len(arrays[features.ACTION]) + 1
            sensors = enumerate(about.spec.observation_specs)
            return arrays | {
                names[i]: np.zeros((rows, *each.shape), np.float32)
                for i, each in sensors
                if not each.size
            }

        return Listing.of_ours(
            lambda: map(arrays_of, self._listed),
            part["description"],
            lambda _: [(name, f"final {name}") for name in names.values()],
            np.asarray,
        )
