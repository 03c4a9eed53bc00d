"""Writes robomimic's HDF5 layout."""

import json
import logging
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demotools.data.converters.hdf5_output import Hdf5Output, hdf5_output
from demotools.data.converters.rows import joined_actions
from demotools.data.dataset import (
    DESCRIPTION_KEY,
    Dataset,
    description_json,
    native_bounds,
    sensor_keys,
)
from demotools.episode import Ending, Episode, SensorColumn, blocks
from demotools.pictures import channels_last

logger = logging.getLogger(__name__)

_GYM_ENV_TYPE = 2


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    about = dataset.description
    if about.spec.action_spec.discrete_size:
        logger.warning(
            f"{path}: robomimic has continuous actions only, so each discrete choice is stored "
            "as a number after them."
        )
    if (bounds := native_bounds(about)) is not None and np.abs(bounds).max() > 1:
        logger.warning(
            f"{path} holds actions in the environment's units, which pass [-1, 1]. To train on "
            "them in robomimic, turn on its action normalization (train.action_config)."
        )
    with hdf5_output(scratch) as output, h5py.File(output, "w") as file:
        data, total = file.create_group("data"), 0
        for index, episode in enumerate(dataset.episodes):
            _write_episode(data.create_group(f"demo_{index}"), episode, sensor_keys(about), output)
            total += len(episode)
        env_args = {
            "env_name": about.provenance.get("env") or about.behavior,
            "type": _GYM_ENV_TYPE,
            "env_kwargs": about.provenance.get("env_kwargs", {}),
        }
        data.attrs.update(
            {
                "total": total,
                "env_args": json.dumps(env_args),
                DESCRIPTION_KEY: description_json(about),
            }
        )


def _write_episode(
    group: h5py.Group, episode: Episode, keys: list[str], output: Hdf5Output
) -> None:
    group.attrs.update({"num_samples": len(episode), "ending": episode.ending.value})
    if episode.mark:
        group.attrs["mark"] = int(episode.mark)
    group["actions"] = joined_actions(episode.actions)
    group["rewards"] = episode.rewards
    dones = np.zeros(len(episode), np.int64)
    dones[-1] = episode.ending is Ending.TERMINATED
    group["dones"] = dones
    if not episode.action_masks.all():
        group["action_masks"] = episode.action_masks
    if episode.group_rewards.any():
        group["group_rewards"] = episode.group_rewards
    before, after = group.create_group("obs"), group.create_group("next_obs")
    for key, column in zip(keys, episode.observations, strict=True):
        _write_sensor(column, key, before, after, output)


def _write_sensor(
    column: SensorColumn, key: str, before: h5py.Group, after: h5py.Group, output: Hdf5Output
) -> None:
    """Each step's observation, and its next one. Images are channel-last, and gzipped."""
    sample = channels_last(np.asarray(column[:1]))
    shape, first = (len(column) - 1, *sample.shape[1:]), 0
    packing: dict[str, Any] = {}
    if sample.ndim == 4 and sample.size:
        packing = {"compression": "gzip", "compression_opts": 1, "chunks": sample.shape}
    arrays = [
        group.create_dataset(key, shape, sample.dtype, **packing) for group in (before, after)
    ]
    for block in map(channels_last, blocks(column)):
        for start, array in enumerate(arrays):
            low, high = max(first, start), min(first + len(block), start + shape[0])
            if low < high and sample.size:
                array[low - start : high - start] = block[low - first : high - first]
        first += len(block)
        output.check()
