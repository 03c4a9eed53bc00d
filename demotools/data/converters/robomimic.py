"""robomimic's HDF5 layout."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from demotools.data.converters import exchange, hdf5
from demotools.data.converters.exchange import DESCRIPTION_KEY, Dataset, Description, ReadOptions
from demotools.data.converters.lazy_rows import Decoder, LazyRows
from demotools.episode import Ending, Episode
from demotools.errors import DemotoolsError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import BehaviorSpec

logger = logging.getLogger(__name__)

_KIND = "a robomimic dataset"
_GYM_ENV_TYPE = 2
_Decoders = dict[str, Decoder]


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    about = dataset.description
    if about.spec.action_spec.discrete_size:
        logger.warning(
            f"{path}: robomimic has continuous actions only, so each discrete choice is stored "
            "as a number after them."
        )
    with h5py.File(scratch, "w") as file:
        data, total = file.create_group("data"), 0
        for index, episode in enumerate(dataset.episodes):
            _write_episode(data.create_group(f"demo_{index}"), episode, about.sensor_keys)
            total += len(episode)
        env_args = {
            "env_name": about.provenance.get("env") or about.behavior,
            "type": _GYM_ENV_TYPE,
            "env_kwargs": about.provenance.get("env_kwargs", {}),
        }
        data.attrs.update(
            {"total": total, "env_args": json.dumps(env_args), DESCRIPTION_KEY: about.to_json()}
        )


def _write_episode(group: h5py.Group, episode: Episode, keys: list[str]) -> None:
    group.attrs.update({"num_samples": len(episode), "ending": episode.ending.value})
    group["actions"] = exchange.joined_actions(episode.actions)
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
        hdf5.write_sensor(column, [(before, key, slice(-1)), (after, key, slice(1, None))])


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    with exchange.reading(path, _KIND):
        file = h5py.File(path, "r")
    with file:
        with exchange.reading(path, _KIND):
            data = hdf5.member(file, "data")
            names = _in_split(path, file, hdf5.numbered(data, "demo"), options.split)
            first = hdf5.member(data, names[0])
            if is_own := DESCRIPTION_KEY in data.attrs:
                about = Description.from_json(data.attrs[DESCRIPTION_KEY])
                decoders: _Decoders = dict.fromkeys(about.sensor_keys, exchange.from_channels_last)
            else:
                about, decoders = _describe(path, data, first)
            if "next_obs" not in first:
                exchange.warn_of_missing_finals(path)
        groups = (hdf5.member(data, name) for name in names)
        episodes = (
            _read_episode(path, group, about, decoders)
            for group in groups
            if len(hdf5.member(group, "actions"))
        )
        yield Dataset(about, exchange.guarded(episodes, path, _KIND), not is_own)


def _in_split(path: Path, file: h5py.File, names: list[str], split: str | None) -> list[str]:
    if split is None:
        return names
    splits = list(hdf5.member(file, "mask")) if "mask" in file else []
    listed = set(hdf5.values(file, "mask", split).astype(str)) if split in splits else set()
    if not listed.intersection(names):
        raise DemotoolsError(
            f"{path} has no demos in a split '{split}'. Its splits are: "
            f"{', '.join(splits) or 'none'}."
        )
    return [name for name in names if name in listed]


def _describe(path: Path, data: h5py.Group, first: h5py.Group) -> tuple[Description, _Decoders]:
    keys = sorted(hdf5.member(first, "obs"))
    sensors = {key: exchange.foreign_sensor(key, hdf5.member(first, "obs", key)) for key in keys}
    spec = BehaviorSpec(
        check_sensors(tuple(sensor for sensor, _ in sensors.values())),
        checked_action_spec(int(np.prod(hdf5.member(first, "actions").shape[1:])), ()),
    )
    env_args = json.loads(data.attrs.get("env_args", "{}"))
    name = env_args.get("env_name")
    provenance = {"env": name, "env_kwargs": env_args.get("env_kwargs", {})} if name else {}
    decoders = {key: decode for key, (_, decode) in sensors.items()}
    return Description(spec, str(name or path.stem), provenance), decoders


def _read_episode(
    path: Path, group: h5py.Group, about: Description, decoders: _Decoders
) -> Episode:
    finals = "next_obs" if "next_obs" in group else "obs"
    observations = [
        LazyRows(
            (stored := hdf5.member(group, "obs", key)),
            range(len(stored)),
            decode,
            hdf5.member(group, finals, key)[-1:],
            (path, _KIND),
        )
        for key, decode in decoders.items()
    ]
    # `dones` may mark success in mid-episode, and nothing in the layout marks a time limit.
    dones = hdf5.optional_values(group, "dones")
    ending = Ending.TERMINATED if dones is not None and dones[-1] else Ending.UNFINISHED
    if ending is Ending.UNFINISHED and group.attrs.get("ending") == Ending.TRUNCATED.value:
        ending = Ending.TRUNCATED
    return exchange.make_episode(
        about.spec,
        observations,
        exchange.split_actions(about, hdf5.values(group, "actions")),
        ending,
        *(
            hdf5.optional_values(group, name)
            for name in ("rewards", "action_masks", "group_rewards")
        ),
    )
