"""Which of LeRobot's features holds which of our sensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demotools.data.converters.rows import joined_rows, pixels_or_floats
from demotools.data.dataset import sensor_keys
from demotools.episode import Description, Episode
from demotools.pictures import channels_first, channels_last
from demotools.spec import Array, ObservationSpec, SensorKind

INFO_FILE = "meta/info.json"
# LeRobot has no place for these two, and leaves files that it does not know alone.
DESCRIPTION_FILE = "meta/demotools.json"
FINALS_FILE = "meta/demotools_final_observations.parquet"

OBSERVATION, ACTION, MASKS = "observation.", "action", "allowed_choices"
REWARD, GROUP_REWARD = "next.reward", "next.group_reward"
DONE, TRUNCATED = "next.done", "next.truncated"
_STATE = "state"
# LeRobot's ACT and Diffusion Policy refuse a dataset that has neither a camera nor this feature.
ENVIRONMENT_STATE, COPY_OF = "observation.environment_state", "copy_of"


@dataclass(frozen=True)
class SensorFeature:
    key: str
    sensors: dict[int, ObservationSpec]  # By index. Only vectors share a feature.
    is_video: bool

    def rows(self, episode: Episode, rows: slice) -> Array:
        """[N, H, W, 3] for a video, and otherwise flat."""
        parts = [np.asarray(episode.observations[index][rows]) for index in self.sensors]
        if not self.is_video:
            return joined_rows(parts)
        return channels_last(parts[0].repeat(3 // parts[0].shape[1], axis=1))

    def sensor_rows(self, index: int, rows: Array) -> Array:
        """Undo `rows`, for one sensor."""
        shape = self.sensors[index].shape
        if self.is_video:
            return channels_first(rows.reshape(len(rows), *shape[1:], 3))[:, : shape[0]]
        first = sum(sensor.size for other, sensor in self.sensors.items() if other < index)
        columns = rows.reshape(len(rows), -1)[:, first : first + self.sensors[index].size]
        return pixels_or_floats(columns.reshape(len(rows), *shape))


def sensor_features(about: Description, are_pixels: list[bool]) -> list[SensorFeature]:
    """LeRobot's policies read `observation.state`, so vectors join there unless one is that."""
    names = sensor_keys(about)
    features: dict[str, SensorFeature] = {}
    for index, (name, sensor) in enumerate(zip(names, about.spec.observation_specs, strict=True)):
        if is_video := are_pixels[index] and sensor.shape[0] in (1, 3):
            name = name if name.startswith("image") else f"images.{name}"
        elif sensor.kind is SensorKind.IMAGE:
            name = f"grid_{index}"
        elif _STATE not in names:
            name = _STATE
        if sensor.size:
            key = OBSERVATION + name
            features.setdefault(key, SensorFeature(key, {}, is_video)).sensors[index] = sensor
    return list(features.values())


def described(rows: Array, names: Any = None) -> dict[str, Any]:
    """An entry of `features` in the info file."""
    return {"dtype": rows.dtype.name, "shape": [rows[0].size], "names": names}


def described_video(frames: Array, fps: int) -> dict[str, Any]:
    height, width, channels = shape = frames.shape[1:]
    video = {"height": height, "width": width, "channels": channels, "fps": fps}
    facts = video | {"codec": "h264", "pix_fmt": "gbrp", "is_depth_map": False}
    return {
        "dtype": "video",
        "shape": list(shape),
        "names": ["height", "width", "channels"],
        "info": {f"video.{name}": value for name, value in facts.items()} | {"has_audio": False},
    }
