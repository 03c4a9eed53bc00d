"""Writes NumPy archives: in our own layout, or in that of `imitation`."""

import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.converters.rows import joined_actions, joined_rows, last_step_flags
from demotools.data.dataset import DESCRIPTION_KEY, Dataset, description_json
from demotools.data.importing.lazy_rows import LazyRows
from demotools.episode import Description, Ending, Episode, SensorColumn, blocks, with_env_change
from demotools.errors import DemotoolsError
from demotools.pictures import channels_last
from demotools.spec import Array, BehaviorSpec, ObservationSpec, SensorKind


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    episodes = list(dataset.episodes)  # Large sensors stay in their files.

    def ends_as(ending: Ending) -> list[Array]:
        return [last_step_flags(each, ending) for each in episodes]

    columns: dict[str, list[Any]] = {}
    for index in range(len(episodes[0].observations)):
        parts = [(each.observations[index], range(len(each) + 1)) for each in episodes]
        columns[f"obs_{index}"] = [LazyRows(column, rows[:-1]) for column, rows in parts]
        columns[f"final_obs_{index}"] = [LazyRows(column, rows[-1:]) for column, rows in parts]
    columns |= {
        "continuous_actions": [episode.actions.continuous for episode in episodes],
        "discrete_actions": [episode.actions.discrete for episode in episodes],
        "action_masks": [episode.action_masks for episode in episodes],
        "rewards": [episode.rewards for episode in episodes],
        "group_rewards": [episode.group_rewards for episode in episodes],
        "terminated": ends_as(Ending.TERMINATED),
        "truncated": ends_as(Ending.TRUNCATED),
        "episode_lengths": [np.array([len(episode) for episode in episodes])],
    }
    if any(episode.acted_by.any() for episode in episodes):
        columns["acted_by"] = [episode.acted_by for episode in episodes]
    _write_archive(scratch, columns | _marks(episodes), dataset.description)


def _marks(episodes: list[Episode]) -> dict[str, list[Any]]:
    marks = np.array([episode.mark for episode in episodes], np.int8)
    return {"episode_marks": [marks]} if marks.any() else {}


def write_for_imitation(dataset: Dataset, scratch: Path, path: Path) -> None:
    about, observations_of = _as_one_sensor(dataset.description, path)
    episodes, actions = list(dataset.episodes), about.spec.action_spec

    def acts(episode: Episode) -> Array:
        if actions.continuous_size:
            return joined_actions(episode.actions)
        choices = episode.actions.discrete.astype(np.int64)
        return choices[:, 0] if actions.discrete_size == 1 else choices

    columns: dict[str, list[Any]] = {
        "obs": [observations_of(episode) for episode in episodes],
        "acts": [acts(episode) for episode in episodes],
        "rews": [episode.rewards for episode in episodes],
        "infos": [np.zeros((len(episode), 0)) for episode in episodes],  # Dicts would be pickled.
        "terminal": [np.array([episode.ending is Ending.TERMINATED for episode in episodes])],
        "indices": [np.cumsum([len(episode) for episode in episodes])[:-1]],
        "action_masks": [episode.action_masks for episode in episodes],
        "group_rewards": [episode.group_rewards for episode in episodes],
    }
    _write_archive(scratch, columns | _marks(episodes), about)


def _as_one_sensor(
    about: Description, path: Path
) -> tuple[Description, Callable[[Episode], SensorColumn]]:
    sensors = about.spec.observation_specs
    if len(sensors) == 1:
        return about, lambda episode: LazyRows(
            episode.observations[0], range(len(episode) + 1), channels_last
        )
    if not sensors or any(sensor.kind is SensorKind.IMAGE for sensor in sensors):
        raise DemotoolsError(
            f"{path} cannot hold these {len(sensors)} sensors: imitation takes one camera, or "
            "vectors. Choose with --sensors."
        )
    joined = ObservationSpec((sum(sensor.size for sensor in sensors),), "obs")
    spec = BehaviorSpec((joined,), about.spec.action_spec)
    return Description(
        spec, about.behavior, with_env_change(about.provenance, "joined sensors")
    ), lambda episode: joined_rows(episode.observations)


def _write_archive(path: Path, columns: Mapping[str, Iterable[Any]], about: Description) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, parts in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                _write_joined(file, list(parts))
        with archive.open(f"{DESCRIPTION_KEY}.npy", "w") as file:
            np.save(file, np.array(description_json(about)))


def _write_joined(file: Any, parts: list[Any]) -> None:
    """As `np.save` of the parts end to end, without holding them in memory."""
    header = {
        "descr": np.asarray(parts[0][:1]).dtype.str,
        "fortran_order": False,
        "shape": (sum(map(len, parts)), *parts[0].shape[1:]),
    }
    np.lib.format.write_array_header_1_0(file, header)
    for part in parts:
        for block in blocks(part):
            file.write(block.tobytes())
