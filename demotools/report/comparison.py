"""The page's section on a second set."""

from typing import Any

import numpy as np

from demotools.data.assessment import text
from demotools.data.demonstrations import Demonstrations
from demotools.report.overview import histogram
from demotools.report.thumbnails import MAX_CAMERAS, data_url
from demotools.spec import SensorKind

_BINS = 15


def section(
    shown: Demonstrations, reached: Demonstrations, summary: dict[str, Any]
) -> dict[str, Any]:
    """`summary` is that of `shown`, and has that of `reached` as "against"."""
    other = summary["against"]

    def described(place: dict[str, Any]) -> dict[str, Any]:
        pictures = zip(_pictures(reached, place), _pictures(shown, place["nearest"]), strict=True)
        return place | {"text": text.describe_place(place), "pictures": list(pictures)}

    return {
        "names": [text.set_name(summary), text.set_name(other)],
        "headline": text.unseen_headline(summary, other),
        "rows": list(text.comparison_rows(summary, other)),
        "places": [described(place) for place in other["unseen"]["places"]],
    }


def _pictures(demos: Demonstrations, place: dict[str, int]) -> list[str]:
    row = demos.first_steps[place["episode"]] + place["episode"] + place["step"] - 1
    cameras = list(demos.spec.sensors_of(SensorKind.IMAGE))[:MAX_CAMERAS]
    return [data_url(demos.observations[camera][int(row)], "PNG") for camera in cameras]


def episode_distributions(shown: Demonstrations, reached: Demonstrations) -> list[dict[str, Any]]:
    charts = []
    for title, name in (("Return", "returns"), ("Length", "lengths")):
        columns = {"recorded": getattr(shown, name), "against": getattr(reached, name)}
        values = np.concatenate(list(columns.values()))
        if len(values := values[np.isfinite(values)]):
            places = np.unique(np.linspace(values.min(), values.max(), _BINS))
            charts.append(histogram(title, columns, places))
    return charts
