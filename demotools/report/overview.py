"""The figures of the whole set: its episodes, actions and sensors."""

import warnings
from typing import Any

import numpy as np

from demotools.data.assessment.failures import failed_takes
from demotools.data.demonstrations import Demonstrations
from demotools.data.text import index_ranges, printable
from demotools.episode import SensorColumn, blocks
from demotools.report.thumbnails import data_url
from demotools.spec import ActionBuffers, ActionSpec, Array, SensorKind

MAX_LISTED = 2000
MAX_ACTIONS, MAX_CHOICES, MAX_SENSORS, MAX_VALUES = 64, 64, 12, 2048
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


def spread_out(count: int, limit: int) -> Array:
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)


def most_telling(candidates: Array, badness: Array, limit: int) -> Array:
    """All, or else the worst for one half and an even spread of the others for the rest."""
    worst = candidates[np.argsort(-badness[candidates], kind="stable")[: limit // 2]]
    others = np.setdiff1d(candidates, worst)
    return np.union1d(worst, others[spread_out(len(others), limit - len(worst))])


def episode_table(
    demos: Demonstrations, listed: Array, disagreement: Array | None, files: list[str] | None
) -> dict[str, Any]:
    return {
        "index": listed.tolist(),
        "length": demos.lengths[listed].tolist(),
        "return": exact(demos.returns[listed]),
        "ending": [demos.endings[index].value for index in listed],
        "mark": [demos.marks[index].word or "" for index in listed] if any(demos.marks) else None,
        "failed": failed_takes(demos)[listed].tolist(),
        "file": files and [printable(files[index]) for index in listed],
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


def finite_ranges(rows: Array) -> tuple[Array, Array, Array]:
    """Per column, its lowest and highest finite value or else NaN, and whether it has others."""
    if rows.dtype == np.uint8:
        return (
            rows.min(axis=0).astype(float),
            rows.max(axis=0).astype(float),
            np.zeros(rows.shape[1], bool),
        )
    is_finite = np.isfinite(rows)
    low = rows.min(axis=0, where=is_finite, initial=np.inf).astype(float)
    high = rows.max(axis=0, where=is_finite, initial=-np.inf).astype(float)
    low[low > high] = np.nan
    return low, np.where(np.isnan(low), np.nan, high), np.asarray(~is_finite.all(axis=0))


def _channel_ranges(frames: SensorColumn) -> tuple[Array, Array, Array]:
    flat = (np.moveaxis(each, 1, 0).reshape(frames.shape[1], -1).T for each in blocks(frames))
    lows, highs, broken = zip(*map(finite_ranges, flat), strict=True)
    return np.fmin.reduce(lows), np.fmax.reduce(highs), np.any(broken, axis=0)


def sensor_ranges(demos: Demonstrations) -> list[dict[str, Any]]:
    """Per value of a vector or of a buffer's entities, and per channel of a camera.

    Every value is checked for being constant, but only the first are charted.
    """
    ranges = []
    for index, column in enumerate(demos.observations):
        sensor, charted = demos.spec.observation_specs[index], MAX_VALUES * (index < MAX_SENSORS)
        shown: dict[str, Any] = {"name": sensor.name, "form": sensor.describe(), "unit": "value"}
        if sensor.kind is SensorKind.IMAGE and sensor.size:
            limit = min(_MAX_FRAMES_FOR_RANGES, 2**25 // sensor.size)
            frames = np.asarray(column[spread_out(len(column), limit)])
            picture = charted and data_url(frames[len(frames) // 2], "PNG")
            shown |= {"unit": "channel", "picture": picture}
            rows = np.moveaxis(frames, 1, 3).reshape(-1, sensor.shape[0])
        else:
            width = sensor.shape[-1] if sensor.kind is SensorKind.BUFFER else sensor.size
            rows = np.asarray(column).reshape(-1, width) if sensor.size else np.zeros((1, 0))
        full = 255 if rows.dtype == np.uint8 else 1
        low, high, is_broken = finite_ranges(rows)
        if shown["unit"] == "channel" and len(frames) < len(column):
            # What the sample never shows may still show briefly.
            is_sure = (low < high).all() and column.dtype == np.uint8
            low, high, is_broken = (low, high, is_broken) if is_sure else _channel_ranges(column)
            shown["sampled"] = len(frames) if is_sure else 0
        low, high, charted_rows = low / full, high / full, rows[:, :charted]
        with warnings.catch_warnings(action="ignore"):  # A value may be NaN throughout.
            mean = charted_rows.mean(axis=0, dtype=float, where=np.isfinite(charted_rows)) / full
        constant = np.flatnonzero((low == high) & ~is_broken).tolist()
        shown["broken_indices"] = index_ranges(np.flatnonzero(is_broken).tolist(), limit=500)
        shown |= {"low": plain(low[:charted]), "mean": plain(mean), "high": plain(high[:charted])}
        shown |= {"constant": len(constant), "constant_indices": index_ranges(constant, limit=500)}
        ranges.append(shown | {"width": rows.shape[1]})
    return ranges
