"""Vector recordings as CSV: a row per step, and one for each episode's final observation."""

import csv
from pathlib import Path

import numpy as np

from demotools.data.converters import csv_columns
from demotools.data.dataset import Dataset, native_bounds
from demotools.episode import Episode
from demotools.errors import DemotoolsError
from demotools.spec import Array, SensorKind

_CELLS_AT_ONCE = 2**17


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    spec, sensors = dataset.description.spec.action_spec, dataset.description.spec.observation_specs
    for index, sensor in enumerate(sensors):
        if sensor.kind is SensorKind.IMAGE:
            raise DemotoolsError(
                f"{path} cannot hold sensor {index} ({sensor.describe()}): CSV is for vector data. "
                "Write .npz or .hdf5, choose others with --sensors, or first run `demotools edit "
                f"--drop-sensor {index}`."
            )
    titles = ["episode", "step"]
    titles += [title for pair in enumerate(sensors) for title in csv_columns.sensor_titles(*pair)]
    titles += [
        *csv_columns.action_titles(spec),
        "reward",
        "group_reward",
        *csv_columns.mask_titles(spec),
    ]
    titles += ["episode_mark", "ending", "behavior", "sensor_names"]
    names = [
        csv_columns.as_text(dataset.description.behavior),
        "/".join(csv_columns.as_text(sensor.name) for sensor in sensors),
    ]
    if (bounds := native_bounds(dataset.description)) is not None:
        titles.append("action_bounds")
        names.append("/".join(f"from {low} to {high}" for low, high in bounds))
    if spec.discrete_starts:
        titles.append("action_starts")
        names.append("/".join(f"from {start}" for start in spec.discrete_starts))
    blanks, size = [""] * len(names), _CELLS_AT_ONCE // len(titles) + 1
    with scratch.open("w", newline="", encoding="ascii") as file:
        writer = csv.writer(
            file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n"
        )
        writer.writerow(titles)
        for number, episode in enumerate(dataset.episodes):
            for first in range(0, len(episode), size):
                rows = slice(first, min(first + size, len(episode)))
                cells = _text(_observed(number, episode, rows) + _acted(episode, rows))
                cells = [[*row, str(episode.mark)] for row in cells]
                writer.writerows([*row, "", *(names if row[1] == "0" else blanks)] for row in cells)
            (final,) = _text(_observed(number, episode, slice(len(episode), len(episode) + 1)))
            writer.writerow(
                [
                    *final,
                    *[""] * (len(titles) - len(final) - len(names) - 1),
                    episode.ending,
                    *blanks,
                ]
            )


def _observed(number: int, episode: Episode, rows: slice) -> list[Array]:
    steps = np.arange(rows.start, rows.stop)
    return [
        np.full_like(steps, number),
        steps,
        *(np.asarray(column[rows]) for column in episode.observations),
    ]


def _acted(episode: Episode, rows: slice) -> list[Array]:
    actions, masks = episode.actions[rows], episode.action_masks[rows].astype(np.int8)
    return [
        actions.continuous,
        actions.discrete,
        episode.rewards[rows],
        episode.group_rewards[rows],
        masks,
    ]


def _text(columns: list[Array]) -> list[list[str]]:
    """NumPy writes a float32 with the fewest digits that restore it."""
    parts = [
        column.reshape(len(column), column.size // len(column)).astype(str) for column in columns
    ]
    return np.hstack(parts).tolist()
