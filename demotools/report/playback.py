"""The episodes that the page can play, thinned to a budget."""

import base64
from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.report.overview import (
    MAX_ACTIONS,
    exact,
    finite_ranges,
    most_telling,
    plain,
    spread_out,
)
from demotools.report.thumbnails import MAX_CAMERAS, data_url
from demotools.spec import ActionBuffers, Array, SensorKind

_TRACE_BYTES, _SENSOR_BYTES, _FRAME_BYTES = 4 * 10**6, 3 * 10**6, 11 * 10**6
_BYTES_PER_NUMBER = 8
_MAX_EPISODES, _MAX_EPISODES_WITH_FRAMES = 300, 60
_MAX_STEPS = 4000  # Of one episode.
MAX_SENSOR_VALUES = 1024


class Playback:
    def __init__(
        self,
        demos: Demonstrations,
        predicted: ActionBuffers | None,
        listed: Array,
        badness: Array,
        progress: Array | None,
        beside: "Playback | None" = None,
    ) -> None:
        """A second set is drawn on the scales of the one that it stands `beside`."""
        self._demos, self._predicted, self._progress = demos, predicted, progress
        self._rows, self._first_steps = demos.observation_rows, demos.first_steps
        self.cameras = list(demos.spec.sensors_of(SensorKind.IMAGE))[:MAX_CAMERAS]
        self._find_changing_values(beside._demos if beside else demos)
        spec = demos.spec.action_spec
        traces = min(spec.continuous_size, MAX_ACTIONS) + min(spec.discrete_size, MAX_ACTIONS)
        step_bytes = _BYTES_PER_NUMBER * (
            3 + (progress is not None) + traces * (2 if predicted else 1)
        )
        frame_bytes = self._choose_image_kind()
        fits_whole = demos.steps * frame_bytes <= _FRAME_BYTES
        limit = _MAX_EPISODES if fits_whole else _MAX_EPISODES_WITH_FRAMES
        self.episodes = most_telling(listed, badness, limit)
        lengths = demos.lengths[self.episodes]
        if beside:  # Its few episodes get a few episodes' share of the budgets.
            lengths = np.append(lengths, beside._demos.lengths[beside.episodes])
        self._most_steps = _level(lengths, _TRACE_BYTES // step_bytes)
        self._most_frames = min(_level(lengths, _FRAME_BYTES // frame_bytes), self._most_steps)
        self._most_shaded = _level(lengths, _SENSOR_BYTES // (len(self._low) + _BYTES_PER_NUMBER))
        self.is_thinned = bool(lengths.max() > min(self._most_frames, self._most_shaded))

    def _find_changing_values(self, demos: Demonstrations) -> None:
        """The first of the vector sensors' values that ever change, and their ranges."""
        self._values: list[tuple[int, Array]] = []
        self.value_labels: list[str] = []
        self.changing_values = 0
        lows, spans = [np.zeros(0)], [np.zeros(0)]
        for index, sensor in demos.spec.sensors_of(SensorKind.VECTOR).items():
            rows = np.asarray(demos.observations[index]).reshape(-1, sensor.size)
            low, high, is_broken = finite_ranges(rows)
            changes = (high > low) | is_broken
            self.changing_values += int(changes.sum())
            columns = np.flatnonzero(changes)[: MAX_SENSOR_VALUES - len(self.value_labels)]
            self._values.append((index, columns))
            self.value_labels += [f"sensor {index}, value {column}" for column in columns]
            lows.append(low[columns])
            spans.append(high[columns] - low[columns])
        self._low, self._span = np.concatenate(lows), np.concatenate(spans)

    def _choose_image_kind(self) -> int:
        """Exact PNG if all frames fit so. Returns the bytes of a step's frames."""
        sample, sizes = self._rows[spread_out(self._demos.steps, 16)], {}
        for kind in ("PNG", "JPEG"):
            sizes[kind] = 1 + sum(
                max(map(len, self._frames(c, sample, kind))) for c in self.cameras
            )
        fits = sizes["PNG"] * self._demos.steps <= _FRAME_BYTES
        self._image_kind = "PNG" if fits else min(sizes, key=sizes.__getitem__)
        return sizes[self._image_kind]

    def _frames(self, camera: int, rows: Array, kind: str) -> list[str]:
        return [data_url(self._demos.observations[camera][row], kind) for row in rows.tolist()]

    def content(self) -> dict[int, dict[str, Any]]:
        episodes = {index: self._episode(index) for index in self.episodes.tolist()}
        # The frames' size was only estimated.
        cameras = [frames for episode in episodes.values() for frames in episode["frames"]]
        if (excess := sum(len(url) for urls in cameras for url in urls) / _FRAME_BYTES) > 1.1:
            self.is_thinned, stride = True, int(excess) + 1
            for episode in episodes.values():
                episode["frame_steps"] = episode["frame_steps"][::stride]
                episode["frames"] = [frames[::stride] for frames in episode["frames"]]
        return episodes

    def _episode(self, index: int) -> dict[str, Any]:
        demos, first, length = self._demos, self._first_steps[index], self._demos.lengths[index]
        whole = slice(first, first + length)
        with np.errstate(invalid="ignore"):
            rewards = demos.rewards[whole] + demos.group_rewards[whole]
            earned = np.cumsum(rewards, dtype=float)
        frame_ages = _sample(rewards, self._most_frames if self.cameras else 0)
        ages = np.union1d(_sample(rewards, self._most_steps), frame_ages)
        value_ages = spread_out(length, self._most_shaded if self.value_labels else 0)
        shades = (
            self._shades(self._rows[first + value_ages]).T.tobytes() if len(value_ages) else b""
        )
        sides = {"recorded": demos.actions} | (
            {"model": self._predicted} if self._predicted else {}
        )
        return {
            "length": int(length),
            "steps": (ages + 1).tolist(),
            "reward": exact(rewards[ages]),
            "earned": exact(earned[ages]),
            "progress": None if self._progress is None else plain(self._progress[first + ages]),
            "acted_by": demos.acted_by[first + ages].tolist()
            if demos.acted_by[whole].any()
            else None,
            "actions": {name: _traces(values[first + ages]) for name, values in sides.items()},
            "value_steps": (value_ages + 1).tolist(),
            "values": base64.b64encode(shades).decode(),
            "frame_steps": (frame_ages + 1).tolist(),
            "frames": [
                self._frames(camera, self._rows[first + frame_ages], self._image_kind)
                for camera in self.cameras
            ],
        }

    def _shades(self, rows: Array) -> Array:
        """Each value's place in its own range, as a byte. The highest stands for NaN."""
        columns = self._demos.observations
        parts = [columns[i][rows].reshape(len(rows), -1)[:, chosen] for i, chosen in self._values]
        values = np.hstack([np.zeros((len(rows), 0)), *parts])
        with np.errstate(invalid="ignore", divide="ignore"):
            shades = (254 * np.nan_to_num((values - self._low) / self._span).clip(0, 1)).round()
        return np.where(np.isfinite(values), shades, 255).astype(np.uint8)


def _sample(rewards: Array, limit: int) -> Array:
    """Steps spread evenly, and those with the most unusual rewards, which a stride would miss."""
    if len(rewards) <= limit:
        return np.arange(len(rewards))
    finite = np.nan_to_num(rewards).astype(float)
    oddness = np.abs(finite - np.median(finite))
    unusual = np.argsort(-oddness, kind="stable")[: min(limit // 3, np.count_nonzero(oddness))]
    return np.union1d(unusual, spread_out(len(rewards), limit - len(unusual)))


def _traces(actions: ActionBuffers) -> list[list[Any]]:
    continuous = [plain(column) for column in actions.continuous.T[:MAX_ACTIONS]]
    return continuous + actions.discrete.T[:MAX_ACTIONS].tolist()


def _level(lengths: Array, budget: int) -> int:
    """The most steps of each episode, so that all together stay within the budget."""
    totals = np.minimum(lengths, np.arange(1, _MAX_STEPS + 1)[:, None]).sum(axis=1)
    return max(int(np.searchsorted(totals, budget, "right")), 1)
