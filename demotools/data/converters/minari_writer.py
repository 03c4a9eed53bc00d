"""Writing Minari 0.5's layout, with no need of the minari package."""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demotools.data.converters import hdf5
from demotools.data.converters.exchange import (
    DESCRIPTION_KEY,
    Dataset,
    Description,
    channels_last,
    is_pixels,
)
from demotools.episode import Ending, Episode, SensorColumn
from demotools.spec import Array

DATA_NAME, METADATA_NAME = "main_data.hdf5", "metadata.json"
_MINARI_VERSION = "0.5.0"


def action_bounds(about: Description) -> tuple[Array, Array]:
    """Minari's actions are in the environment's own units, where the recording knows them."""
    size = about.spec.action_spec.continuous_size
    try:
        low, high = np.array(about.provenance["action_bounds"], np.float64).reshape(size, 2).T
        if (low < high).all() and np.isfinite(high - low).all():
            return low, high
    except (KeyError, ValueError, TypeError):
        pass
    return np.full(size, -1.0), np.full(size, 1.0)


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    """`scratch` becomes the dataset's folder `data`."""
    about, steps, spaces = dataset.description, 0, dict[str, Any]()
    with h5py.File(scratch / DATA_NAME, "w") as file:
        for index, episode in enumerate(dataset.episodes):
            spaces = spaces or _spaces(about, episode)
            group = file.create_group(f"episode_{index}")
            group.attrs.update(id=index, total_steps=len(episode))
            _write_episode(group, about, episode)
            steps += len(episode)
        episodes = len(file)
    name = re.sub(r"[^-\w]", "_", path.resolve().name)
    metadata = {
        "dataset_id": name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0",
        "total_episodes": episodes,
        "total_steps": steps,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "minari_version": _MINARI_VERSION,
        "dataset_size": round((scratch / DATA_NAME).stat().st_size / 1e6, 1),
        **{key: json.dumps(space) for key, space in spaces.items()},
        DESCRIPTION_KEY: about.to_json(),
    }
    (scratch / METADATA_NAME).write_text(json.dumps(metadata), encoding="utf-8")


def _action_parts(about: Description, episode: Episode) -> dict[str, Array]:
    continuous, discrete = episode.actions.continuous, episode.actions.discrete.astype(np.int64)
    low, high = action_bounds(about)
    if (low != -1).any() or (high != 1).any():  # float64, so that scaling back is exact.
        continuous = (high + low) / 2 + (high - low) / 2 * continuous
    parts: dict[str, Array] = (
        {"continuous": continuous} if continuous.size or not discrete.size else {}
    )
    if discrete.size:
        parts["discrete"] = discrete[:, 0] if discrete.shape[1] == 1 else discrete
    return parts


def _spaces(about: Description, episode: Episode) -> dict[str, Any]:
    actions, branches = {}, list(about.spec.action_spec.discrete_branches)
    for key, values in _action_parts(about, episode).items():
        if key == "continuous":
            actions[key] = _box(values, *action_bounds(about))
        elif len(branches) == 1:
            actions[key] = {"type": "Discrete", "dtype": "int64", "start": 0, "n": branches[0]}
        else:
            actions[key] = {
                "type": "MultiDiscrete",
                "dtype": "int64",
                "nvec": branches,
                "start": [0] * len(branches),
            }
    sensors = dict(zip(about.sensor_keys, map(_sensor_space, episode.observations), strict=True))
    return {"observation_space": _one_or_dict(sensors), "action_space": _one_or_dict(actions)}


def _sensor_space(column: SensorColumn) -> dict[str, Any]:
    rows = channels_last(np.asarray(column[:1]))
    return _box(rows, 0, 255) if is_pixels(rows) else _box(rows, -np.inf, np.inf)


def _box(rows: Array, low: Any, high: Any) -> dict[str, Any]:
    shape = rows.shape[1:]
    bounds = {
        key: np.broadcast_to(bound, shape).tolist() for key, bound in (("low", low), ("high", high))
    }
    return {"type": "Box", "dtype": rows.dtype.name, "shape": shape, **bounds}


def _one_or_dict(spaces: dict[str, Any]) -> Any:
    return (
        next(iter(spaces.values())) if len(spaces) == 1 else {"type": "Dict", "subspaces": spaces}
    )


def _write_episode(group: h5py.Group, about: Description, episode: Episode) -> None:
    keys = about.sensor_keys
    holder = group if len(keys) == 1 else group.create_group("observations")
    for key, column in zip(keys, episode.observations, strict=True):
        hdf5.write_sensor(
            column, [(holder, "observations" if len(keys) == 1 else key, slice(None))]
        )
    parts = _action_parts(about, episode)
    for key, values in parts.items():
        group["actions" if len(parts) == 1 else f"actions/{key}"] = values
    group["rewards"] = episode.rewards.astype(np.float64)
    is_last = np.arange(len(episode)) == len(episode) - 1
    group["terminations"] = is_last & (episode.ending is Ending.TERMINATED)
    group["truncations"] = is_last & (episode.ending is not Ending.TERMINATED)
    if episode.ending is Ending.UNFINISHED:
        group.attrs["unfinished"] = True

    # Infos have a row per observation.
    infos = group.create_group("infos")
    if about.spec.action_spec.mask_size:
        infos["action_mask"] = np.pad(
            episode.action_masks, ((0, 1), (0, 0)), constant_values=True
        ).astype(np.int8)
    if episode.group_rewards.any():
        infos["group_reward"] = np.pad(episode.group_rewards, (1, 0))
