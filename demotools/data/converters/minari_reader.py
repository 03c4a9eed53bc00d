"""Reads Minari 0.5's layout. Spaces become sensors and actions as they do in the recorder.

The `minari` library (0.5.4) cannot serve here. It imports and runs what `env_spec` names when a
space is missing, follows HDF5 links into other files, sorts the keys of Dict spaces, and loads a
whole episode at once, whatever size it declares. From Arrow and Parquet, it returns an episode of
40,000 steps as two.
"""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from gymnasium import spaces

from demotools.data.converters import exchange, hdf5
from demotools.data.converters.exchange import DESCRIPTION_KEY, Dataset, Description, ReadOptions
from demotools.data.converters.lazy_rows import Decoder, LazyRows
from demotools.envs.spaces import ActionCodec, Keys, ObservationCodec, Space, leaves
from demotools.episode import Episode
from demotools.errors import DemotoolsError
from demotools.extras import needing_extra
from demotools.format.limits import MAX_SENSOR_VALUES, FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import ActionBuffers, Array, BehaviorSpec

logger = logging.getLogger(__name__)

_KIND = "a Minari dataset"


class _StoredEpisode(Protocol):
    is_unfinished: bool

    def find(self, name: str, keys: Keys = ()) -> Any:
        """The rows of a column, or of its part with these keys. None if there is none."""


class _Hdf5Episode:
    def __init__(self, group: h5py.Group) -> None:
        self._group, self.is_unfinished = group, bool(group.attrs.get("unfinished"))

    def find(self, name: str, keys: Keys = ()) -> Any:
        names = [name, *(key if isinstance(key, str) else f"_index_{key}" for key in keys)]
        return hdf5.member(self._group, *names) if "/".join(names) in self._group else None


def _column(episode: _StoredEpisode, name: str, keys: Keys = ()) -> Any:
    if (found := episode.find(name, keys)) is None:
        raise FormatError(f"an episode lacks {'/'.join(map(str, [name, *keys]))}")
    return found


def _values(episode: _StoredEpisode, name: str, keys: Keys = ()) -> Array:
    return np.asarray(_column(episode, name, keys))


@contextmanager
def read(folder: Path, options: ReadOptions) -> Iterator[Dataset]:
    """`folder` is the one that holds the metadata."""
    with ExitStack() as files:
        with exchange.reading(folder, _KIND):
            metadata = json.loads((folder / "metadata.json").read_bytes())
            layout = _Own(metadata) if DESCRIPTION_KEY in metadata else _Foreign(folder, metadata)
            stored = _stored_episodes(folder, metadata.get("data_format", "hdf5"), files)
        episodes = exchange.guarded(_episodes(folder, stored, layout), folder, _KIND)
        yield Dataset(layout.about, episodes, layout.native_actions)


def _stored_episodes(folder: Path, data_format: str, files: ExitStack) -> Iterator[_StoredEpisode]:
    if data_format in ("arrow", "parquet"):
        with needing_extra("minari", f"{folder}, in Minari's {data_format} format,"):
            from demotools.data.converters import minari_arrow
        return minari_arrow.episodes(folder, data_format)
    if data_format != "hdf5":
        raise FormatError(f"its data_format '{data_format}' is not hdf5, arrow or parquet")
    file = files.enter_context(h5py.File(folder / "main_data.hdf5", "r"))
    return (_Hdf5Episode(hdf5.member(file, name)) for name in hdf5.numbered(file, "episode"))


def _episodes(
    folder: Path, stored: Iterable[_StoredEpisode], layout: "_Own | _Foreign"
) -> Iterator[Episode]:
    for episode in stored:
        rewards = _values(episode, "rewards")
        if not len(rewards):
            continue
        is_truncated = _values(episode, "truncations")[-1] and not episode.is_unfinished
        group_rewards = episode.find("infos", ("group_reward",))
        yield exchange.make_episode(
            layout.about.spec,
            [
                LazyRows(rows, range(len(rows)), decode, origin=(folder, _KIND))
                for rows, decode in layout.sensors(episode)
            ],
            layout.actions(episode, len(rewards)),
            exchange.ending_of(_values(episode, "terminations")[-1], is_truncated, done=False),
            rewards,
            layout.masks(episode.find("infos", ("action_mask",)), len(rewards)),
            None if group_rewards is None else group_rewards[-len(rewards) :],
        )


_Stored = tuple[Any, Decoder]


class _Own:
    """A dataset that `minari_writer` wrote."""

    native_actions = False

    def __init__(self, metadata: dict[str, Any]) -> None:
        self.about = Description.from_json(metadata[DESCRIPTION_KEY])

    def sensors(self, episode: _StoredEpisode) -> Iterator[_Stored]:
        keys = self.about.sensor_keys
        for key in keys:
            yield (
                _column(episode, "observations", (key,) * (len(keys) > 1)),
                exchange.from_channels_last,
            )

    def actions(self, episode: _StoredEpisode, steps: int) -> ActionBuffers:
        spec = self.about.spec.action_spec
        is_hybrid = bool(spec.continuous_size and spec.discrete_size)
        actions = spec.empty_action(steps)
        if spec.continuous_size:
            stored = _values(episode, "actions", ("continuous",) * is_hybrid)
            actions.continuous[:] = self.about.from_native(stored.reshape(steps, -1))
        if spec.discrete_size:
            stored = _values(episode, "actions", ("discrete",) * is_hybrid)
            actions.discrete[:] = exchange.whole_numbers(
                stored.reshape(steps, -1), "discrete actions"
            )
        return actions

    def masks(self, stored: Any, steps: int) -> Array | None:
        return None if stored is None else stored[:steps]


class _Foreign:
    def __init__(self, folder: Path, metadata: dict[str, Any]) -> None:
        self._folder, self._is_unbounded = folder, False
        observation_space = self._space(json.loads(metadata["observation_space"]), "observation")
        action_space = self._space(json.loads(metadata["action_space"]), "action")
        self._observations, self._actions = (
            ObservationCodec(observation_space),
            ActionCodec(action_space),
        )
        self._leaves = list(leaves(observation_space))
        sizes = self._actions.spec.continuous_size, self._actions.spec.discrete_branches
        spec = BehaviorSpec(check_sensors(self._observations.specs), checked_action_spec(*sizes))
        is_unchanged = not sizes[1] and all(pair == [-1, 1] for pair in self._actions.bounds)
        self.native_actions = self._is_unbounded and is_unchanged  # So given bounds may scale them.
        env = json.loads(metadata.get("env_spec") or "{}")
        provenance = {
            "env": env.get("id"),
            "env_kwargs": env.get("kwargs", {}),
            "action_bounds": self._actions.bounds,
        }
        name = str(env.get("id") or metadata.get("dataset_id") or "Behavior")
        self.about = Description(spec, name.rpartition("/")[2].rsplit("-v", 1)[0], provenance)

    def _space(self, saved: dict[str, Any], role: str) -> Space:
        match saved["type"]:
            case "Dict":
                return spaces.Dict(  # From pairs, since Gymnasium sorts the keys of a dict.
                    [(key, self._space(part, role)) for key, part in saved["subspaces"].items()]
                )
            case "Tuple":
                return spaces.Tuple(self._space(part, role) for part in saved["subspaces"])
            case "Discrete":
                return spaces.Discrete(saved["n"], start=saved.get("start", 0))
            case "MultiDiscrete":
                return spaces.MultiDiscrete(saved["nvec"], start=saved.get("start"))
            case "MultiBinary":
                _check_size(np.ravel(saved["n"]).tolist())
                return spaces.MultiBinary(saved["n"])
            case "Box":
                return self._box(saved, role)
            case "Text" if role == "observation":
                logger.warning(f"{self._folder}: a text observation is left out.")
                return spaces.Tuple(())
        raise FormatError(f"its {role} space holds a {saved['type']}, which .demo files cannot")

    def _box(self, saved: dict[str, Any], role: str) -> spaces.Box:
        _check_size(shape := tuple(saved["shape"]))
        low, high = (
            np.broadcast_to(np.array(saved[key], saved["dtype"]), shape) for key in ("low", "high")
        )
        if role == "action" and not (is_bounded := np.isfinite(low) & np.isfinite(high)).all():
            logger.warning(f"{self._folder} states no bounds by which to scale some actions.")
            self._is_unbounded = True
            low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        return spaces.Box(low, high, shape, low.dtype.type)

    def sensors(self, episode: _StoredEpisode) -> Iterator[_Stored]:
        for index, (keys, space) in enumerate(self._leaves):
            yield (
                _column(episode, "observations", keys),
                partial(self._decode, index, space),
            )

    def _decode(self, index: int, space: Space, rows: Array) -> Array:
        shape = space.shape or ()
        if space.dtype == np.uint8 and math.prod(rows.shape[1:]) != math.prod(shape):
            rows = exchange.decode_pictures(rows)
            if rows.shape[1:3] != shape[:2]:
                raise FormatError(f"a JPEG has the size {rows.shape[1:3]}, not {shape[:2]}")
        rows = rows.reshape(len(rows), *shape)  # Arrow holds each row flat.
        return self._observations.encode_rows(index, rows)

    def actions(self, episode: _StoredEpisode, steps: int) -> ActionBuffers:
        return self._actions.encode_rows(partial(_values, episode, "actions"), steps)

    def masks(self, stored: Any, steps: int) -> Array | None:
        if stored is None or not self._actions.spec.mask_size:
            return None
        if hasattr(stored, "shape") and len(stored) == steps + 1:
            try:
                return self._actions.masks([{"action_mask": row} for row in stored[:steps]])
            except DemotoolsError:
                pass
        raise FormatError("infos/action_mask is not one row of flags for each observation")


def _check_size(shape: Any) -> None:
    if math.prod(shape) > MAX_SENSOR_VALUES:
        raise FormatError(
            f"a space of shape {list(shape)} is past the limit of {MAX_SENSOR_VALUES:,} values"
        )
