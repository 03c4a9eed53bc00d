"""The figures of the whole set: its episodes, actions and sensors."""

import warnings
from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.data.text import index_ranges
from demotools.report.thumbnails import data_url
from demotools.spec import ActionBuffers, ActionSpec, Array, SensorKind

MAX_LISTED = 2000
MAX_ACTIONS, MAX_CHOICES, MAX_SENSORS, MAX_VALUES = 12, 64, 12, 2048
_BINS = 41
_MAX_FRAMES_FOR_RANGES = 200


def plain(values: Array) -> list[Any]:
    """Short in JSON, with null for NaN."""
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


def exact(values: Array) -> list[Any]:
    """The same for rewards, with the digits that `precise` shows."""
    return [
        (round(value, 1) if abs(value) >= 1e5 else float(f"{value:.6g}"))
        if np.isfinite(value)
        else None
        for value in values.tolist()
    ]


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
        "return": exact(demos.returns[listed]),
        "ending": [demos.endings[index].value for index in listed],
        "mark": [demos.marks[index].word or "" for index in listed] if any(demos.marks) else None,
        "disagreement": None if disagreement is None else plain(disagreement[listed]),
    }


def action_distributions(spec: ActionSpec, sides: dict[str, ActionBuffers]) -> list[dict[str, Any]]:
    """Each has its title, the bars' places, and each side's share of the steps."""
    charts = []
    for index in range(min(spec.continuous_size, MAX_ACTIONS)):
        columns: dict[str, Array] = {
            name: side.continuous[:, index] for name, side in sides.items()
        }
        reach = max(np.abs(side[np.isfinite(side)]).max(initial=1) for side in columns.values())
        places = np.linspace(-float(reach), float(reach), _BINS)
        charts.append(histogram(f"Continuous {index}", columns, places))
    for index, size in enumerate(spec.discrete_branches[:MAX_ACTIONS]):
        columns = {name: side.discrete[:, index] for name, side in sides.items()}
        choices = min(size, MAX_CHOICES)
        charts.append(
            histogram(f"Branch {index}", columns, np.arange(choices)) | {"choices": choices}
        )
    return charts


def histogram(title: str, columns: dict[str, Array], places: Array) -> dict[str, Any]:
    half = (places[1] - places[0]) / 2 if len(places) > 1 else 0.5
    edges = np.append(places - half, places[-1] + half * (1 - 1e-6))
    shares = {
        name: plain(np.histogram(values, edges)[0] / len(values))
        for name, values in columns.items()
    }
    return {"title": title, "places": exact(places), "shares": shares}


def sensor_ranges(demos: Demonstrations) -> list[dict[str, Any]]:
    """Per value of a vector or of a buffer's entities, and per channel of a camera.

    Every value is checked for being constant, but only the first are charted.
    """
    ranges = []
    for index, column in enumerate(demos.observations):
        sensor, charted = demos.spec.observation_specs[index], MAX_VALUES * (index < MAX_SENSORS)
        shown: dict[str, Any] = {"name": sensor.name, "form": sensor.describe(), "unit": "value"}
        if sensor.kind is SensorKind.IMAGE and sensor.size:
            most = min(_MAX_FRAMES_FOR_RANGES, 2**25 // sensor.size)
            frames = np.asarray(column[spread_out(len(column), most)])
            picture = charted and data_url(frames[len(frames) // 2], "PNG")
            shown |= {"unit": "channel", "picture": picture}
            rows = np.moveaxis(frames, 1, 3).reshape(-1, sensor.shape[0])
        else:
            width = sensor.shape[-1] if sensor.kind is SensorKind.BUFFER else sensor.size
            rows = np.asarray(column).reshape(-1, width) if sensor.size else np.zeros((1, 0))
        full = 255 if rows.dtype == np.uint8 else 1
        with warnings.catch_warnings(action="ignore"):  # A value may be NaN throughout.
            low, high = (f(rows, axis=0) / full for f in (np.nanmin, np.nanmax))
            mean = np.nanmean(rows[:, :charted], axis=0, dtype=float) / full
        constant = np.flatnonzero(low == high).tolist()
        shown |= {"low": plain(low[:charted]), "mean": plain(mean), "high": plain(high[:charted])}
        shown |= {"constant": len(constant), "constant_indices": index_ranges(constant, most=500)}
        ranges.append(shown | {"width": rows.shape[1]})
    return ranges
