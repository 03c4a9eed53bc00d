"""Episodes from a LeRobot dataset."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.converters import exchange
from demotools.data.converters.arrow import ParquetColumn
from demotools.data.converters.exchange import Dataset, Description, ReadOptions
from demotools.data.converters.lazy_rows import Decoder, LazyRows
from demotools.data.converters.lerobot import features
from demotools.data.converters.lerobot.listing import ListedEpisode, list_episodes
from demotools.data.converters.lerobot.videos import VideoClip, VideoReader
from demotools.episode import Episode, SensorColumn
from demotools.format.limits import FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import Array, BehaviorSpec, ObservationSpec

logger = logging.getLogger(__name__)

_KIND = "a LeRobot dataset"
_OUTCOMES = (features.DONE, features.TRUNCATED, features.SUCCESS)
_PER_STEP = (features.REWARD, features.MASKS, features.GROUP_REWARD)


@contextmanager
def read(root: Path, options: ReadOptions) -> Iterator[Dataset]:
    with ExitStack() as videos:
        with exchange.reading(root, _KIND):
            source = _Source(root, options, videos)
        episodes = exchange.guarded(map(source.episode, source.listed), root, _KIND)
        yield Dataset(source.about, episodes, not source.is_own)


class _DataFile:
    def __init__(self, path: Path, described: dict[str, Any]) -> None:
        if not path.is_file():
            raise FormatError(f"it lacks {path}")
        self.path, self._described, self._columns = path, described, dict[str, ParquetColumn]()
        self._episodes, self._frames = (self.column(k)[:] for k in ("episode_index", "frame_index"))
        numbers, firsts = np.unique(self._episodes, return_index=True)
        self._firsts = dict(zip(numbers.tolist(), firsts.tolist(), strict=True))

    def column(self, key: str) -> ParquetColumn:
        if key not in self._columns:
            is_image = self._described.get(key, {}).get("dtype") == "image"
            self._columns[key] = ParquetColumn(self.path, key, "bytes" if is_image else None)
        return self._columns[key]

    def rows_of(self, episode: ListedEpisode) -> range:
        first = self._firsts.get(episode.index, len(self._episodes))
        rows = slice(first, first + episode.length)
        is_whole = (self._episodes[rows] == episode.index).sum() == episode.length
        if not is_whole or (np.diff(self._frames[rows]) != 1).any():
            raise FormatError(
                f"{self.path} does not hold the {episode.length:,} frames of episode "
                f"{episode.index} in order"
            )
        return range(rows.start, rows.stop)


class _Source:
    def __init__(self, root: Path, options: ReadOptions, videos: ExitStack) -> None:
        self._root, self._info = root, json.loads((root / features.INFO_FILE).read_bytes())
        self._features, self._fps = self._info["features"], float(self._info["fps"])
        if features.ACTION not in self._features:
            raise FormatError(f"it has no feature 'action', only {', '.join(self._features)}")
        self.listed = list_episodes(root, self._info)
        self._file = _DataFile(self.listed[0].data, self._features)
        self._readers = {
            key: videos.enter_context(closing(VideoReader(self._fps)))
            for key in self.listed[0].videos
        }
        self._finals: dict[str, ParquetColumn] = {}
        self._sensors: dict[int, tuple[str, Decoder]] = {}  # Each one's feature, and its decoder.
        self.is_own = (root / features.DESCRIPTION_FILE).is_file()
        self.about = self._own() if self.is_own else self._foreign(options.branches)
        used = [key for key, _ in self._sensors.values()]
        if not self._finals and used:
            exchange.warn_of_missing_finals(root)
        known = {*used, features.ACTION, *features.INDEX_FEATURES, *_OUTCOMES, *_PER_STEP}
        exchange.warn_of_unread(root, "features", [k for k in self._features if k not in known])

    def _own(self) -> Description:
        own = json.loads((self._root / features.DESCRIPTION_FILE).read_bytes())
        about = Description.from_json(own["description"])
        # LeRobot's tools may have added or removed episodes.
        has_finals = own["lengths"] == [episode.length for episode in self.listed]
        for feature in features.sensor_features(about, own["are_pixels"]):
            for index in feature.sensors:
                self._sensors[index] = feature.key, partial(feature.sensor_rows, index)
            if has_finals:
                self._finals[feature.key] = ParquetColumn(
                    self._root / features.FINALS_FILE, feature.key
                )
        return about

    def _foreign(self, branches: tuple[int, ...] | None) -> Description:
        first, specs = self.listed[0], list[ObservationSpec]()
        for key, feature in self._features.items():
            if key.startswith(features.OBSERVATION) and feature["dtype"] != "string":
                name = key.removeprefix(features.OBSERVATION)
                spec, decode = exchange.foreign_sensor(name, self._stored(key, first))
                self._sensors[len(specs)] = key, decode
                specs.append(spec)
        sample = self._values(features.ACTION, first)
        sizes: tuple[int, tuple[int, ...]] = sample[0].size, ()
        if sample.dtype.kind != "f":
            made = [self._values(features.ACTION, each) for each in self.listed]
            choices = np.concatenate(made).reshape(-1, sizes[0])
            sizes = 0, exchange.guess_branches(self._root, choices, branches)
        tasks = list(dict.fromkeys(task for each in self.listed for task in each.tasks))
        if len(tasks) > 1:
            logger.warning(
                f"{self._root} has {len(tasks)} tasks. A recording has no place for their text, "
                "so a policy could tell them apart only by what it sees."
            )
        source = {"fps": self._fps, "robot_type": self._info.get("robot_type")}
        source |= {"task": tasks[0]} if len(tasks) == 1 else {}
        whole = BehaviorSpec(check_sensors(tuple(specs)), checked_action_spec(*sizes))
        return Description(whole, self._root.resolve().name, {"lerobot": source})

    def _stored(self, key: str, episode: ListedEpisode) -> LazyRows:
        if key in episode.videos:
            clip = VideoClip(self._readers[key], *episode.videos[key], self._fps)
            return LazyRows(clip, range(episode.length))
        if self._file.path != episode.data:
            self._file = _DataFile(episode.data, self._features)
        is_image = self._features[key]["dtype"] == "image"
        decode = exchange.decode_pictures if is_image else np.asarray
        return LazyRows(self._file.column(key), self._file.rows_of(episode), decode)

    def _values(self, key: str, episode: ListedEpisode) -> Array:
        return self._stored(key, episode)[:]

    def _sensor(self, index: int, episode: ListedEpisode) -> SensorColumn:
        if index not in self._sensors:  # It has no values.
            shape = self.about.spec.observation_specs[index].shape
            return np.zeros((episode.length + 1, *shape), np.float32)
        key, decode = self._sensors[index]
        stored = self._stored(key, episode)
        if key in self._finals:
            final = self._finals[key][episode.index : episode.index + 1].reshape(
                1, *stored.shape[1:]
            )
        else:
            final = stored[-1:]
        return LazyRows(stored, range(episode.length), decode, final, (self._root, _KIND))

    def episode(self, listed: ListedEpisode) -> Episode:
        def optional(key: str) -> Array | None:
            return self._values(key, listed) if key in self._features else None

        done, truncated, success = (
            flags is not None and bool(flags[-1]) for flags in map(optional, _OUTCOMES)
        )
        rewards, masks, group_rewards = map(optional, _PER_STEP)
        return exchange.make_episode(
            self.about.spec,
            [
                self._sensor(index, listed)
                for index in range(len(self.about.spec.observation_specs))
            ],
            exchange.split_actions(self.about, self._values(features.ACTION, listed)),
            exchange.ending_of(success, truncated, done),
            rewards,
            None if masks is None else masks.reshape(listed.length, -1),
            group_rewards,
        )
