"""The figures of the whole set: its episodes, actions and sensors."""

import warnings
from typing import Any

import numpy as np

from demotools.episode import Demonstrations
from demotools.report.thumbnails import data_url
from demotools.spec import ActionBuffers, Array, SensorKind

MOST_LISTED = 2000
MOST_ACTIONS, MOST_CHOICES, MOST_SENSORS, MOST_VALUES = 12, 64, 12, 256
_BINS = 41
_MOST_FRAMES_FOR_RANGES = 200


def plain(values: Array) -> list[Any]:
    """Short in JSON, with null for NaN."""
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


def spread_out(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def most_telling(candidates: Array, badness: Array, most: int) -> Array:
    """All, or else the worst for one half and an even spread of the others for the rest."""
    worst = candidates[np.argsort(-badness[candidates], kind="stable")[: most // 2]]
    others = np.setdiff1d(candidates, worst)
    return np.union1d(worst, others[spread_out(len(others), most - len(worst))])


def episode_table(
    demos: Demonstrations, listed: Array, disagreement: Array | None
) -> dict[str, Any]:
    return {
        "index": listed.tolist(),
        "length": demos.lengths[listed].tolist(),
        "return": plain(demos.returns[listed]),
        "ending": [demos.endings[index].value for index in listed],
        "disagreement": None if disagreement is None else plain(disagreement[listed]),
    }


def action_distributions(
    demos: Demonstrations, predicted: ActionBuffers | None
) -> list[dict[str, Any]]:
    """Each has its title, the bars' places, and each side's share of the steps."""
    spec, sides = demos.spec.action_spec, [demos.actions, *([predicted] if predicted else [])]
    charts = []
    for index in range(min(spec.continuous_size, MOST_ACTIONS)):
        columns: list[Array] = [side.continuous[:, index] for side in sides]
        reach = float(np.abs(columns[0][np.isfinite(columns[0])]).max(initial=1))
        charts.append(_histogram(f"Continuous {index}", columns, np.linspace(-reach, reach, _BINS)))
    for index, size in enumerate(spec.discrete_branches[:MOST_ACTIONS]):
        columns, choices = [side.discrete[:, index] for side in sides], min(size, MOST_CHOICES)
        charts.append(
            _histogram(f"Branch {index}", columns, np.arange(choices)) | {"choices": choices}
        )
    return charts


def _histogram(title: str, columns: list[Array], places: Array) -> dict[str, Any]:
    half = (places[1] - places[0]) / 2 if len(places) > 1 else 0.5
    edges = np.append(places - half, places[-1] + half - 1e-9)
    shares = [plain(np.histogram(column, edges)[0] / len(column)) for column in columns]
    return {"title": title, "places": plain(places), "shares": shares}


def sensor_ranges(demos: Demonstrations) -> list[dict[str, Any]]:
    """Per value of a vector or of a buffer's entities, and per channel of a camera."""
    ranges = []
    for sensor, column in zip(
        demos.spec.observation_specs[:MOST_SENSORS], demos.observations, strict=False
    ):
        shown: dict[str, Any] = {"name": sensor.name, "form": sensor.describe(), "unit": "value"}
        if sensor.kind is SensorKind.IMAGE and sensor.size:
            most = min(_MOST_FRAMES_FOR_RANGES, 2**25 // sensor.size)
            frames = np.asarray(column[spread_out(len(column), most)])
            shown |= {"unit": "channel", "picture": data_url(frames[len(frames) // 2], "PNG")}
            rows = np.moveaxis(frames, 1, 3).reshape(-1, sensor.shape[0])
        else:
            width = sensor.shape[-1] if sensor.kind is SensorKind.BUFFER else sensor.size
            rows = np.asarray(column).reshape(-1, width) if sensor.size else np.zeros((1, 0))
        full = 255 if rows.dtype == np.uint8 else 1
        with warnings.catch_warnings(action="ignore"):  # A value may be NaN throughout.
            low, high = (f(rows[:, :MOST_VALUES], axis=0) / full for f in (np.nanmin, np.nanmax))
            mean = np.nanmean(rows[:, :MOST_VALUES], axis=0, dtype=float) / full
        figures = {"low": plain(low), "mean": plain(mean), "high": plain(high)}
        ranges.append(
            shown | figures | {"width": rows.shape[1], "constant": int((low == high).sum())}
        )
    return ranges
