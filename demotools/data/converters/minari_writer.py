"""Writes Minari datasets through the `minari` library."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import MinariStorage

from demotools.data.converters.exchange import (
    DESCRIPTION_KEY,
    Dataset,
    Description,
    channels_last,
    is_pixels,
    rows_per_block,
)
from demotools.data.converters.formats import minari_home
from demotools.envs.spaces import Space
from demotools.episode import Ending, Episode, SensorColumn
from demotools.spec import Array


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    """`scratch` becomes the dataset's folder `data`."""
    about, episodes = dataset.description, iter(dataset.episodes)
    first = next(episodes)
    sensors = dict(zip(about.sensor_keys, map(_sensor_space, first.observations), strict=True))
    # Not `create_dataset_from_buffers`, which writes only into Minari's own folder.
    storage = MinariStorage.new(
        scratch,
        _one_or_dict_space(sensors),
        _one_or_dict_space(_action_spaces(about, first)),
        _env_spec(about),
        jpeg_encoding=False,
    )
    episode_metadata: list[dict[str, Any]] = []

    def buffers() -> Iterator[EpisodeBuffer]:
        for index, episode in enumerate(chain([first], episodes)):
            yield from _buffers(about, episode, index)
            # Minari would count only an episode's last buffer.
            episode_metadata.append(
                {"total_steps": len(episode), "unfinished": episode.ending is Ending.UNFINISHED}
            )

    storage.update_episodes(buffers())
    storage.update_episode_metadata(episode_metadata)
    storage.update_metadata(
        {
            "dataset_id": _dataset_id(path),
            "minari_version": minari.__version__,
            DESCRIPTION_KEY: about.to_json(),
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
    """Only of an id that is registered already: a name from a file must import nothing."""
    spec = gym.registry.get(str(about.provenance.get("env")))
    kwargs = about.provenance.get("env_kwargs", {})
    if not spec or callable(spec.entry_point) or not isinstance(kwargs, dict):
        return None
    kwargs = spec.kwargs | kwargs
    limit = kwargs.pop("max_episode_steps", spec.max_episode_steps)
    vector = None if callable(spec.vector_entry_point) else spec.vector_entry_point
    return replace(spec, kwargs=kwargs, max_episode_steps=limit, vector_entry_point=vector)


def _native_actions(about: Description, episode: Episode) -> dict[str, Array]:
    continuous = about.to_native(episode.actions.continuous)
    discrete = episode.actions.discrete.astype(np.int64)
    parts: dict[str, Array] = (
        {"continuous": continuous} if continuous.size or not discrete.size else {}
    )
    if discrete.size:
        parts["discrete"] = discrete[:, 0] if discrete.shape[1] == 1 else discrete
    return parts


def _action_spaces(about: Description, episode: Episode) -> dict[str, Space]:
    parts, found = _native_actions(about, episode), dict[str, Space]()
    if "continuous" in parts:
        dtype = parts["continuous"].dtype
        low, high = (bound.astype(dtype) for bound in about.action_bounds)
        found["continuous"] = spaces.Box(low, high, dtype=dtype.type)
    if sizes := list(about.spec.action_spec.discrete_branches):
        found["discrete"] = spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0])
    return found


def _sensor_space(column: SensorColumn) -> Space:
    rows = channels_last(np.asarray(column[:1]))
    low, high = (0, 255) if is_pixels(rows) else (-np.inf, np.inf)
    return spaces.Box(low, high, rows.shape[1:], rows.dtype.type)


def _one_or_dict_space(parts: dict[str, Space]) -> Space:
    # From pairs, since Gymnasium sorts the keys of a dict.
    return next(iter(parts.values())) if len(parts) == 1 else spaces.Dict(list(parts.items()))


def _one_or_dict(parts: dict[str, Array], rows: slice) -> Any:
    values = {key: channels_last(np.asarray(column[rows])) for key, column in parts.items()}
    return next(iter(values.values())) if len(values) == 1 else values


def _buffers(about: Description, episode: Episode, index: int) -> Iterator[EpisodeBuffer]:
    """The episode in blocks, which Minari joins by id, so that it need not fit in memory."""
    sensors: dict[str, Any] = dict(zip(about.sensor_keys, episode.observations, strict=True))
    actions = _native_actions(about, episode)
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
