"""Reads Minari 0.5's layout. Spaces become sensors and actions as they do in the recorder.

The `minari` library (0.5.4) cannot serve here. It imports and runs what `env_spec` names when a
space is missing, follows HDF5 links into other files, sorts the keys of Dict spaces, and loads a
whole episode at once, whatever size it declares. From Arrow and Parquet, it returns an episode of
40,000 steps as two.
"""

import io
import json
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces
from PIL import JpegImagePlugin

from demotools.data.converters import exchange, hdf5
from demotools.data.converters.exchange import DESCRIPTION_KEY, Dataset, Description
from demotools.envs.spaces import ActionCodec, Keys, ObservationCodec, Space, leaves
from demotools.episode import Ending, Episode
from demotools.errors import DemotoolsError
from demotools.format.limits import MAX_SENSOR_VALUES, FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import ActionBuffers, Array, BehaviorSpec

logger = logging.getLogger(__name__)

_KIND = "a Minari dataset"


@contextmanager
def read(folder: Path) -> Iterator[Dataset]:
    """`folder` is the one that holds the metadata."""
    with exchange.reading(folder, _KIND):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if (data_format := metadata.get("data_format", "hdf5")) != "hdf5":
            raise FormatError(
                f"its data_format is '{data_format}'; save it with data_format='hdf5'"
            )
        layout = _Own(metadata) if DESCRIPTION_KEY in metadata else _Foreign(folder, metadata)
        file = h5py.File(folder / "main_data.hdf5", "r")
    with file:
        episodes = exchange.guarded(_episodes(folder, file, layout), folder, _KIND)
        yield Dataset(layout.about, episodes, layout.native_actions)


def _episodes(folder: Path, file: h5py.File, layout: "_Own | _Foreign") -> Iterator[Episode]:
    for name in hdf5.numbered(file, "episode"):
        group = hdf5.member(file, name)
        rewards = hdf5.values(group, "rewards")
        if not len(rewards):
            continue
        if hdf5.values(group, "terminations")[-1]:
            ending = Ending.TERMINATED
        elif hdf5.values(group, "truncations")[-1] and not group.attrs.get("unfinished"):
            ending = Ending.TRUNCATED
        else:
            ending = Ending.UNFINISHED
        group_rewards = hdf5.optional_values(group, "infos", "group_reward")
        yield exchange.make_episode(
            layout.about.spec,
            [hdf5.LazyRows(folder, _KIND, *stored) for stored in layout.sensors(group)],
            layout.actions(group, len(rewards)),
            ending,
            rewards,
            layout.masks(group, len(rewards)),
            None if group_rewards is None else group_rewards[-len(rewards) :],
        )


_Stored = tuple[Any, Callable[[Array], Array]]  # An array in the file, and how to decode its rows.


class _Own:
    """A dataset that `minari_writer` wrote."""

    native_actions = False

    def __init__(self, metadata: dict[str, Any]) -> None:
        self.about = Description.from_json(metadata[DESCRIPTION_KEY])

    def sensors(self, group: h5py.Group) -> Iterator[_Stored]:
        keys = self.about.sensor_keys
        for key in keys:
            yield hdf5.member(group, "observations", *[key] * (len(keys) > 1)), hdf5.decode_own

    def actions(self, group: h5py.Group, steps: int) -> ActionBuffers:
        spec = self.about.spec.action_spec
        is_hybrid = bool(spec.continuous_size and spec.discrete_size)
        actions = spec.empty_action(steps)
        if spec.continuous_size:
            stored = hdf5.values(group, "actions", *["continuous"] * is_hybrid)
            actions.continuous[:] = self.about.from_native(stored.reshape(steps, -1))
        if spec.discrete_size:
            stored = hdf5.values(group, "actions", *["discrete"] * is_hybrid)
            actions.discrete[:] = exchange.whole_numbers(
                stored.reshape(steps, -1), "discrete actions"
            )
        return actions

    def masks(self, group: h5py.Group, steps: int) -> Array | None:
        masks = hdf5.optional_values(group, "infos", "action_mask")
        return None if masks is None else masks[:steps]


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

    def sensors(self, group: h5py.Group) -> Iterator[_Stored]:
        for index, (keys, space) in enumerate(self._leaves):
            yield (
                hdf5.member(group, "observations", *_names(keys)),
                partial(self._decode, index, space),
            )

    def _decode(self, index: int, space: Space, rows: Array) -> Array:
        if (
            isinstance(space, spaces.Box)
            and space.dtype == np.uint8
            and rows.shape[1:] != space.shape
        ):
            rows = np.stack([_decode_jpeg(row, space.shape) for row in rows])
        return self._observations.encode_rows(index, rows)

    def actions(self, group: h5py.Group, steps: int) -> ActionBuffers:
        return self._actions.encode_rows(
            lambda keys: hdf5.values(group, "actions", *_names(keys)), steps
        )

    def masks(self, group: h5py.Group, steps: int) -> Array | None:
        if "infos/action_mask" not in group or not self._actions.spec.mask_size:
            return None
        stored = hdf5.member(group, "infos", "action_mask")
        if isinstance(stored, h5py.Dataset) and len(stored) == steps + 1:
            try:
                return self._actions.masks([{"action_mask": row} for row in stored[:steps]])
            except DemotoolsError:
                pass
        raise FormatError("infos/action_mask is not one row of flags for each observation")


def _names(keys: Keys) -> list[str]:
    return [key if isinstance(key, str) else f"_index_{key}" for key in keys]


def _check_size(shape: Any) -> None:
    if math.prod(shape) > MAX_SENSOR_VALUES:
        raise FormatError(
            f"a space of shape {list(shape)} is past the limit of {MAX_SENSOR_VALUES:,} values"
        )


def _decode_jpeg(encoded: Array, shape: tuple[int, ...]) -> Array:
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(encoded.tobytes()))
    except SyntaxError:
        raise FormatError(f"an image is neither of the shape {shape} nor a JPEG") from None
    if image.size[::-1] != shape[:2]:
        raise FormatError(f"a JPEG has the size {image.size[::-1]}, not {shape[:2]}")
    return np.asarray(image).reshape(shape)
