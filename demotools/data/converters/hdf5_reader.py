"""HDF5 files: robomimic's, those with a group or a file for each episode, and flat ones."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from demotools.data.converters.formats import numbered_files
from demotools.data.converters.rows import from_channels_last
from demotools.data.dataset import DESCRIPTION_KEY, read_description, sensor_keys
from demotools.data.importing.lazy_rows import LazyRows
from demotools.data.importing.listing import Arrays, Listing, ReadOptions, Role, Unreadable
from demotools.data.importing.sensors import decode_pictures
from demotools.episode import Description, Ending
from demotools.errors import DemotoolsError
from demotools.format.limits import ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION, FormatError

_MAX_DEPTH, _MAX_ARRAYS = 8, 4096


def arrays_in(group: h5py.Group) -> Arrays:
    """By their paths below the group, in order of name."""
    found: Arrays = {}

    def visit(inside: h5py.Group, prefix: str) -> None:
        for name in sorted(inside):
            if len(found) > _MAX_ARRAYS or prefix.count("/") > _MAX_DEPTH:
                raise FormatError(
                    f"it is past the limit of {_MAX_ARRAYS:,} arrays in {_MAX_DEPTH} levels"
                )
            if not isinstance(inside.get(name, getlink=True), h5py.HardLink):
                found[prefix + name] = Unreadable("it is a link, and links are not followed")
            elif isinstance(member := inside[name], h5py.Group):
                found[f"{prefix}{name}/"] = None  # Groups count against the limit too.
                visit(member, f"{prefix}{name}/")
            elif isinstance(member, h5py.Dataset):
                found[prefix + name] = _checked(member)

    visit(group, "")
    return {name: array for name, array in found.items() if array is not None}


def _checked(array: h5py.Dataset) -> h5py.Dataset | Unreadable:
    if array.is_virtual or array.external:
        return Unreadable("it takes its values from other files")
    if array.shape is None:
        return Unreadable("it is empty")
    stored = array.id.get_storage_size()
    if array.nbytes > max(ARCHIVE_ALLOWANCE_BYTES, MAX_COMPRESSION * stored):
        return Unreadable(
            f"it declares {array.nbytes:,} bytes, past the limit of {MAX_COMPRESSION:,} times what "
            "it stores"
        )
    chunks = array.chunks and math.prod(
        -(-n // size) for n, size in zip(array.shape, array.chunks, strict=True)
    )
    if array.size and (not stored or (chunks and array.id.get_num_chunks() < chunks)):
        return Unreadable("some of its values were never written")
    return array


def subgroup(group: h5py.Group, name: str) -> h5py.Group:
    if not (
        isinstance(group.get(name, getlink=True), h5py.HardLink)
        and isinstance(group[name], h5py.Group)
    ):
        raise FormatError(
            f"{group.name.rstrip('/')}/{name} is missing, or is a link, which is not followed"
        )
    return group[name]


def numbered_groups(group: h5py.Group) -> list[str]:
    """The names of the episodes, such as demo_0 or traj_1, in order of number."""
    pattern = re.compile(
        r"(?:demo|episode|ep|traj|trajectory|rollout)[_-]?(\d{1,18})", re.IGNORECASE
    )
    return [
        name for _, name in sorted((int(m[1]), m[0]) for m in map(pattern.fullmatch, group) if m)
    ]


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Listing]:
    if path.is_dir():
        yield Listing(
            partial(_files_in, numbered_files(path, "robomimic", options.origin)),
            path.resolve().name,
        )
        return
    with h5py.File(path, "r") as file:
        data = subgroup(file, "data") if "data" in file else file
        if not (names := numbered_groups(data)):
            yield Listing(lambda: [_file_arrays(file)], path.stem)
            return
        names = _in_split(path, file, names, options.split)
        groups = partial(map, partial(subgroup, data), names)
        if DESCRIPTION_KEY in data.attrs:
            about, _ = read_description(text := data.attrs[DESCRIPTION_KEY])
            listing = Listing.of_ours(
                lambda: map(partial(_our_episode, about), groups()),
                text,
                lambda _: [(f"obs/{key}", f"next_obs/{key}") for key in sensor_keys(about)],
                from_channels_last,
            )
        else:
            env_args = json.loads(data.attrs.get("env_args", "{}"))
            name = env_args.get("env_name")
            provenance = {"env": name, "env_kwargs": env_args.get("env_kwargs", {})} if name else {}
            listing = Listing(lambda: map(arrays_in, groups()), str(name or path.stem), provenance)
        listing.parts_are_episodes = True
        if data is not file:  # robomimic's may mark success in mid-episode.
            listing.roles["dones"] = Role("success")
        yield listing


def _our_episode(about: Description, group: h5py.Group) -> Arrays:
    """It has masks and group rewards only where they say something."""
    arrays = arrays_in(group)
    steps, width = group.attrs["num_samples"], about.spec.action_spec.mask_size
    usual = {
        "action_masks": np.broadcast_to(True, (steps, width)),
        "group_rewards": np.broadcast_to(0.0, steps),
        "truncated": np.array([group.attrs.get("ending") == Ending.TRUNCATED.value]),
        "episode_mark": np.array([group.attrs.get("mark", 0)]),
    }
    return arrays | {name: rows for name, rows in usual.items() if name not in arrays}


def _files_in(paths: list[Path]) -> Iterator[Arrays]:
    for path in paths:
        try:
            file = h5py.File(path, "r")
        except OSError as error:
            raise FormatError(
                f"{path.name} is cut or damaged ({error}); restore or remove it"
            ) from None
        # A writer may read an episode's frames later, so each array opens its file for itself.
        with file:
            arrays = _file_arrays(file, path)
        yield arrays


def _file_arrays(file: h5py.File, reopened: Path | None = None) -> Arrays:
    arrays = arrays_in(file)
    for name, array in arrays.items():
        if isinstance(array, h5py.Dataset):
            arrays[name] = _ClosedArray(reopened, array) if reopened else array
            if (
                file.attrs.get("compress")
                and name.startswith("observations/images/")
                and array.ndim == 2
            ):
                # ALOHA's JPEGs come from OpenCV, which takes the last channel for red.
                arrays[name] = LazyRows(
                    arrays[name], range(len(array)), lambda rows: decode_pictures(rows)[..., ::-1]
                )
    return arrays


class _ClosedArray:
    """It holds no open file, so a folder may have any number."""

    def __init__(self, path: Path, array: h5py.Dataset) -> None:
        self._path, self._name, self.shape, self.dtype = path, array.name, array.shape, array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        with h5py.File(self._path, "r") as file:
            return file[self._name][rows]


def _in_split(path: Path, file: h5py.File, names: list[str], split: str | None) -> list[str]:
    if split is None:
        return names
    splits = arrays_in(subgroup(file, "mask")) if "mask" in file else {}
    is_listed = isinstance(splits.get(split), h5py.Dataset)
    listed = set(splits[split][:].astype(str)) if is_listed else set()
    if not listed.intersection(names):
        raise DemotoolsError(
            f"{path} has no demos in a split '{split}'. Its splits are: "
            f"{', '.join(splits) or 'none'}."
        )
    return [name for name in names if name in listed]
