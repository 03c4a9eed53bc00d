"""Reads Minari 0.5's layout. Spaces become sensors and actions as they do in the recorder.

The `minari` library (0.5.4) cannot serve here. It imports and runs what `env_spec` names when a
space is missing, follows HDF5 links into other files, sorts the keys of Dict spaces, and loads a
whole episode at once, whatever size it declares. From Arrow and Parquet, it returns an episode of
40,000 steps as two.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from demotools.data.converters.hdf5_reader import arrays_in, numbered_groups, subgroup
from demotools.data.converters.rows import from_channels_last
from demotools.data.dataset import DESCRIPTION_KEY, native_bounds, read_description, sensor_keys
from demotools.data.importing.listing import (
    Arrays,
    Listing,
    Origin,
    ReadOptions,
    Role,
    StatedSensor,
)
from demotools.envs.observations import ObservationCodec, Sensor
from demotools.envs.provenance import has_plain_spaces
from demotools.envs.spaces import ActionCodec, Keys, Space, leaves
from demotools.episode import Description
from demotools.extras import needing_extra
from demotools.format.limits import MAX_SENSOR_VALUES, FormatError
from demotools.format.specs import checked_action_spec
from demotools.spec import Array

_Parts = Callable[[], Iterable[Arrays]]


@contextmanager
def read(folder: Path, options: ReadOptions) -> Iterator[Listing]:
    """`folder` is the one that holds the metadata."""
    metadata = json.loads((folder / "metadata.json").read_bytes())
    with ExitStack() as files:
        count, parts = _episodes(folder, metadata.get("data_format", "hdf5"), files)
        if count < metadata.get("total_episodes", 0):
            raise FormatError(
                f"it holds only {count:,} of its {metadata['total_episodes']:,} episodes"
            )
        is_ours = DESCRIPTION_KEY in metadata
        listing = (
            _ours(parts, metadata[DESCRIPTION_KEY])
            if is_ours
            else _theirs(parts, metadata, options.origin)
        )
        listing.parts_are_episodes = True
        yield listing


def _episodes(folder: Path, data_format: str, files: ExitStack) -> tuple[int, _Parts]:
    if data_format == "hdf5":
        file = files.enter_context(h5py.File(folder / "main_data.hdf5", "r"))
        names = numbered_groups(file)
        return len(names), lambda: (_hdf5_episode(subgroup(file, name)) for name in names)
    if data_format not in ("arrow", "parquet"):
        raise FormatError(f"its data_format '{data_format}' is not hdf5, arrow or parquet")
    with needing_extra("minari", f"{folder}, in Minari's {data_format} format,"):
        from demotools.data.converters.arrow import table_arrays

    def episode(inside: Path) -> Arrays:
        if not (parts := sorted(inside.glob(f"part-*[0-9].{data_format}"))):
            raise FormatError(f"{inside} holds no .{data_format} file")
        arrays = table_arrays(parts, data_format)
        # All but the observations are padded to their length.
        are_padded = ("actions", "rewards", "terminations", "truncations")
        return {
            n: a[:-1] if n.startswith(are_padded) and hasattr(a, "shape") else a
            for n, a in arrays.items()
        }

    numbered = sorted((int(each.name), each) for each in folder.iterdir() if each.name.isdecimal())
    return len(numbered), lambda: (episode(inside) for _, inside in numbered)


def _hdf5_episode(group: h5py.Group) -> Arrays:
    arrays = {name.replace("/_index_", "/"): array for name, array in arrays_in(group).items()}
    if "unfinished" in group.attrs:  # We wrote it.
        arrays["episode_mark"] = np.array([group.attrs.get("mark", 0)])
    return arrays | ({"truncations": np.array([False])} if group.attrs.get("unfinished") else {})


def _path(name: str, keys: Keys) -> str:
    return "/".join(map(str, (name, *keys)))


def _ours(parts: _Parts, description: str) -> Listing:
    def with_group_rewards(arrays: Arrays) -> Arrays:
        """Infos have a row for each observation, and these only where there are any."""
        stored = arrays.get("infos/group_reward")
        values = np.zeros(len(arrays["rewards"])) if stored is None else stored[1:]
        return arrays | {"infos/group_reward": values}

    def sensor_arrays(about: Description) -> list[tuple[str, str | None]]:
        keys = sensor_keys(about)
        return [(_path("observations", (key,) * (len(keys) > 1)), None) for key in keys]

    listing = Listing.of_ours(
        lambda: map(with_group_rewards, parts()), description, sensor_arrays, from_channels_last
    )
    listing.roles |= {f"actions/{kind}": Role(kind) for kind in ("continuous", "discrete")}
    listing.bounds = native_bounds(read_description(description)[0])  # In every version.
    return listing


def _theirs(parts: _Parts, metadata: dict[str, Any], origin: Origin) -> Listing:
    action_space = _space(json.loads(metadata["action_space"]), origin, is_action=True)
    observations = ObservationCodec(_space(json.loads(metadata["observation_space"]), origin))
    actions, env = ActionCodec(action_space), json.loads(metadata.get("env_spec") or "{}")
    limit = {"max_episode_steps": env["max_episode_steps"]} if env.get("max_episode_steps") else {}
    provenance = {"env": env.get("id"), "env_kwargs": env.get("kwargs", {}) | limit}
    if wrappers := [str(each["name"]) for each in env.get("additional_wrappers", ())]:
        provenance["env_changes"] = wrappers
    if not has_plain_spaces(observations.space, action_space):
        provenance["has_encoded_spaces"] = True
    name = str(env.get("id") or metadata.get("dataset_id") or "Behavior")
    listing = Listing(parts, name.rpartition("/")[2].rsplit("-v", 1)[0], provenance)
    for sensor in observations.sensors:
        listing.sensors[_path("observations", sensor.keys)] = StatedSensor(
            sensor.spec, partial(_encoded, sensor)
        )
    for keys, leaf in leaves(action_space):
        kind = "continuous" if isinstance(leaf, spaces.Box) else "discrete"
        listing.roles[_path("actions", keys)] = Role(kind, "part")
    spec = actions.spec
    listing.actions = checked_action_spec(
        spec.continuous_size, spec.discrete_branches, spec.discrete_starts
    )
    listing.states_units = not _is_unbounded(json.loads(metadata["action_space"])) or any(
        pair != [-1, 1] for pair in actions.bounds
    )
    listing.bounds = np.reshape(actions.bounds, (-1, 2))
    return listing


def _encoded(sensor: Sensor, rows: Array) -> Array:
    shape = sensor.space.shape or ()
    is_flat = rows.ndim <= 2 or rows.shape[1:] == (*shape, 1)  # As Arrow, or a gray JPEG, has it.
    return sensor.encode(rows.reshape(len(rows), *shape) if is_flat else rows)


def _is_unbounded(saved: dict[str, Any]) -> bool:
    parts = saved.get("subspaces", [])
    if saved["type"] == "Box":
        return not np.isfinite([np.min(saved["low"]), np.max(saved["high"])]).all()
    return any(map(_is_unbounded, parts.values() if isinstance(parts, dict) else parts))


def _space(saved: dict[str, Any], origin: Origin, is_action: bool = False) -> Space:
    part = partial(_space, origin=origin, is_action=is_action)
    match saved["type"]:
        case "Dict":  # From pairs, since Gymnasium sorts the keys of a dict.
            return spaces.Dict([(key, part(each)) for key, each in saved["subspaces"].items()])
        case "Tuple":
            return spaces.Tuple(map(part, saved["subspaces"]))
        case "Discrete":
            return spaces.Discrete(saved["n"], start=saved.get("start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(saved["nvec"], start=saved.get("start"))
        case "MultiBinary":
            _check_size(np.ravel(saved["n"]).tolist())
            return spaces.MultiBinary(saved["n"])
        case "Box":
            _check_size(shape := tuple(saved["shape"]))
            low, high = (
                np.broadcast_to(np.array(saved[key], saved["dtype"]), shape)
                for key in ("low", "high")
            )
            if is_action and not (is_bounded := np.isfinite(low) & np.isfinite(high)).all():
                origin.warn("it states no bounds by which to scale some actions")
                low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
            return spaces.Box(low, high, shape, low.dtype.type)
        case "Text" if not is_action:
            return spaces.Tuple(())
    raise FormatError(f"one of its spaces holds a {saved['type']}, which .demo files cannot")


def _check_size(shape: Any) -> None:
    if math.prod(shape) > MAX_SENSOR_VALUES:
        raise FormatError(
            f"a space of shape {list(shape)} is past the limit of {MAX_SENSOR_VALUES:,} values"
        )
