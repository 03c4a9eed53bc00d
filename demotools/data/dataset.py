"""Episodes on their way from one format to another, and the description that goes with them."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from demotools.episode import Description, Episode
from demotools.format.limits import FormatError
from demotools.format.specs import check_sensors, checked_action_spec, read_action_bounds
from demotools.spec import ActionBuffers, Array, BehaviorSpec, ObservationSpec

DESCRIPTION_KEY = "demotools"
# In version 1 continuous actions lie in [-1, 1], and in 2 within the provenance's action bounds.
# Version 3 is as 2, and has keys in its spec that earlier releases do not know.
_SCALED_VERSION, _NATIVE_VERSION, _EXTENDED_VERSION = 1, 2, 3


@dataclass(frozen=True)
class Dataset:
    description: Description
    episodes: Iterable[Episode]  # For one pass.


def description_json(about: Description) -> str:
    """For a file whose actions `in_native_units` has restated."""
    content = asdict(about)
    sensors, actions = content["spec"]["observation_specs"], content["spec"]["action_spec"]
    version = _SCALED_VERSION if native_bounds(about) is None else _NATIVE_VERSION
    for part, key in [(actions, "discrete_starts"), *((each, "is_dimmed") for each in sensors)]:
        if part[key]:
            version = _EXTENDED_VERSION
        else:
            del part[key]
    for sensor in sensors:
        del sensor["is_bytes"]  # The arrays tell.
    return json.dumps({"version": version, **content}, default=str)


def read_description(text: str) -> tuple[Description, bool]:
    """With whether the file's continuous actions are in the environment's units."""
    content = json.loads(text)
    if content["version"] > _EXTENDED_VERSION:
        raise FormatError("it was written by a newer demotools, so upgrade")
    stored, actions = content["spec"]["observation_specs"], content["spec"]["action_spec"]
    sensors = tuple(ObservationSpec(**each | {"shape": tuple(each["shape"])}) for each in stored)
    sizes = actions["continuous_size"], tuple(actions["discrete_branches"])
    action_spec = checked_action_spec(*sizes, actions.get("discrete_starts", ()))
    spec = BehaviorSpec(check_sensors(sensors), action_spec)
    about = Description(spec, str(content["behavior"]), dict(content["provenance"]))
    return about, content["version"] != _SCALED_VERSION


def native_bounds(about: Description) -> Array | None:
    """[low, high] of each continuous action. None if they are unknown, or all -1 to 1."""
    bounds = np.reshape(read_action_bounds(about.provenance, about.spec.action_spec) or [], (-1, 2))
    is_usable = (bounds[:, 0] < bounds[:, 1]).all() and (bounds != [-1, 1]).any()
    return bounds if is_usable else None


def in_native_units(dataset: Dataset) -> Dataset:
    """For writing, since other tools replay actions as they stand."""
    about = dataset.description
    bounds, starts = native_bounds(about), about.spec.action_spec.first_choices

    def restated(episode: Episode) -> Episode:
        continuous: Any = episode.actions.continuous
        if bounds is not None:  # In float64, so that scaling back is exact.
            low, high = bounds.T
            continuous = (high + low) / 2 + (high - low) / 2 * continuous
        discrete = (episode.actions.discrete + starts).astype(np.int32)
        return replace(episode, actions=ActionBuffers(continuous, discrete))

    return Dataset(about, map(restated, dataset.episodes))


def sensor_keys(about: Description, is_taken: Callable[[str], bool] = lambda _: False) -> list[str]:
    """For files that key sensors by name: their own names, if those can all be keys."""
    names = about.spec.sensor_names
    if len(set(names)) == len(names) and all(
        re.fullmatch(r"[A-Za-z0-9][\w.-]*", name) and not is_taken(name) for name in names
    ):
        return names
    return [f"obs_{index}" for index in range(len(names))]
