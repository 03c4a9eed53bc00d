"""Writes Minari datasets through the `minari` library."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import MinariStorage

from demotools.data.converters.formats import minari_home
from demotools.data.converters.hdf5_output import Hdf5Output, hdf5_output
from demotools.data.converters.minari_spaces import (
    AsRecorded,
    action_parts,
    action_space,
    observation_space,
)
from demotools.data.converters.rows import is_pixels
from demotools.data.dataset import DESCRIPTION_KEY, Dataset, description_json, sensor_keys
from demotools.episode import Description, Ending, Episode, rows_per_block
from demotools.pictures import channels_last
from demotools.spec import Array

logger = logging.getLogger(__name__)


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    """`scratch` becomes the dataset's folder `data`."""
    about, episodes = dataset.description, iter(dataset.episodes)
    first = next(episodes)
    pairs = zip(about.spec.observation_specs, first.observations, strict=True)
    sensors = tuple(replace(sensor, is_bytes=is_pixels(column)) for sensor, column in pairs)
    layout = replace(about, spec=replace(about.spec, observation_specs=sensors))
    # Not `create_dataset_from_buffers`, which writes only into Minari's own folder.
    storage = MinariStorage.new(
        scratch,
        observation_space(layout),
        action_space(layout),
        _env_spec(about),
        jpeg_encoding=False,
    )
    episode_metadata: list[dict[str, Any]] = []

    def buffers(output: Hdf5Output) -> Iterator[EpisodeBuffer]:
        for index, episode in enumerate(chain([first], episodes)):
            for buffer in _buffers(about, episode, index):
                yield buffer
                output.check()
            # Minari would count only an episode's last buffer.
            episode_metadata.append(
                {"total_steps": len(episode), "unfinished": episode.ending is Ending.UNFINISHED}
                | ({"mark": int(episode.mark)} if episode.mark else {})
            )

    with hdf5_output(scratch / "main_data.hdf5") as output:
        storage._file_path = output  # Minari only hands it to h5py, and has no argument for it.
        storage.update_episodes(buffers(output))
        output.check()
        storage.update_episode_metadata(episode_metadata)
    storage.update_metadata(
        {
            "dataset_id": _dataset_id(path),
            "minari_version": minari.__version__,
            DESCRIPTION_KEY: description_json(about),
        }
    )


def _dataset_id(path: Path) -> str:
    """Inside Minari's own folder, the folders above a dataset are its namespace."""
    root = minari_home().resolve()
    path = path.resolve()
    name = re.sub(r"[^-\w]", "_", path.name)
    name = name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"
    namespace = path.parent.relative_to(root).parts if root in path.parents else ()
    full = "/".join([*namespace, name])
    return full if DATASET_ID_RE.fullmatch(full) else name


def _env_spec(about: Description) -> EnvSpec | None:
    """Only of an id that is registered already: a name from a file must import nothing.

    None too if the environment that it makes would not replay the recording.
    """
    spec = gym.registry.get(str(about.provenance.get("env")))
    kwargs = about.provenance.get("env_kwargs", {})
    if not spec or callable(spec.entry_point) or not isinstance(kwargs, dict):
        return None
    if changes := about.provenance.get("env_changes"):
        logger.warning(f"The dataset names no environment, since {spec.id} lacks: {changes}.")
        return None
    kwargs = spec.kwargs | kwargs
    limit = kwargs.pop("max_episode_steps", spec.max_episode_steps)
    vector = None if callable(spec.vector_entry_point) else spec.vector_entry_point
    wrappers = spec.additional_wrappers
    if about.provenance.get("has_encoded_spaces"):
        wrappers += (WrapperSpec("AsRecorded", f"{AsRecorded.__module__}:AsRecorded", {}),)
    changed = {
        "max_episode_steps": limit,
        "vector_entry_point": vector,
        "additional_wrappers": wrappers,
    }
    return replace(spec, kwargs=kwargs, **changed)


def _one_or_dict(parts: dict[str, Array], rows: slice) -> Any:
    values = {key: channels_last(np.asarray(column[rows])) for key, column in parts.items()}
    return next(iter(values.values())) if len(values) == 1 else values


def _buffers(about: Description, episode: Episode, index: int) -> Iterator[EpisodeBuffer]:
    """The episode in blocks, which Minari joins by id, so that it need not fit in memory."""
    sensors: dict[str, Any] = dict(zip(sensor_keys(about), episode.observations, strict=True))
    actions = action_parts(episode.actions)
    is_last = np.arange(len(episode)) == len(episode) - 1
    is_terminal = episode.ending is Ending.TERMINATED
    infos: dict[str, Array] = {}  # A row per observation.
    if about.spec.action_spec.mask_size:
        masks = np.pad(episode.action_masks, ((0, 1), (0, 0)), constant_values=True)
        infos["action_mask"] = masks.astype(np.int8)
    if episode.group_rewards.any():
        infos["group_reward"] = np.pad(episode.group_rewards, (1, 0))

    size = min(map(rows_per_block, episode.observations), default=len(episode))
    for start in range(0, len(episode), size):
        steps = slice(start, start + size)
        rows = slice(start + 1 if start else 0, steps.stop + 1)
        yield EpisodeBuffer(
            id=index,
            observations=_one_or_dict(sensors, rows),
            actions=_one_or_dict(actions, steps),
            rewards=episode.rewards[steps].astype(np.float64),
            terminations=is_last[steps] & is_terminal,
            truncations=is_last[steps] & (not is_terminal),
            infos={key: values[rows] for key, values in infos.items()},
        )
