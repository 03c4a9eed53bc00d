"""What --env or --action-bounds says of a dataset."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demotools.data.dataset import Dataset
from demotools.data.importing.listing import Origin
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.envs.observations import Sensor
from demotools.episode import Description, Episode
from demotools.errors import DemotoolsError
from demotools.fitting import sensor_order, with_sensors
from demotools.spec import Array

MISFIT_REMEDY = (
    "Check --env and --env-kwargs, or leave them out and give --action-bounds for continuous "
    "actions."
)


@dataclass(frozen=True)
class Units:
    bounds: Array | None = None  # [low, high] for each continuous action, or one pair for all.
    env: Description | None = None  # As a recording of the environment would have it.
    sensors: list[Sensor] = field(default_factory=list)  # The leaves of its observation space.

    def bounds_of(self, size: int, label: object) -> Array | None:
        """For each of so many continuous actions."""
        if self.bounds is None:
            return None
        if not size and not self.env:
            raise DemotoolsError(
                f"{label} has no continuous actions to scale. Leave out --action-bounds, or if its "
                "whole numbers are continuous, pass --role ARRAY=continuous."
            )
        if len(self.bounds) not in (1, size):
            raise DemotoolsError(
                f"{label} has {size} continuous, but there are {len(self.bounds)} pairs of bounds. "
                "Give --action-bounds once for all actions, or once for each."
            )
        return np.broadcast_to(self.bounds, (size, 2))


def units_of(
    env: EnvSource, env_kwargs: Mapping[str, Any] | None, behavior: str | None, bounds: Any
) -> Units:
    if env is not None and bounds is not None:
        raise DemotoolsError("--env has its own action bounds. Leave out it or --action-bounds.")
    if env is not None:
        return _env_units(EnvFactory.of(env, kwargs=env_kwargs), behavior)
    if env_kwargs or behavior is not None:
        raise DemotoolsError("--env-kwargs and --behavior describe an environment. Pass --env.")
    return Units(None if bounds is None else _checked_bounds(bounds))


def _checked_bounds(bounds: Any) -> Array:
    error = DemotoolsError(
        f"The action bounds {bounds} are not pairs of finite numbers with LOW below HIGH. Give "
        "one LOW,HIGH for all continuous actions, or one for each."
    )
    try:
        pairs = np.array(bounds, np.float64, ndmin=2)
    except (ValueError, TypeError):
        raise error from None
    if pairs.shape[1:] != (2,) or not np.isfinite(pairs).all() or (np.diff(pairs) <= 0).any():
        raise error
    return pairs


def _env_units(factory: EnvFactory, behavior: str | None) -> Units:
    with closing(factory.open()) as env:
        if not env.behavior_specs:  # Unity names them only once it runs.
            env.reset()
        names = list(env.behavior_specs)
        name = names[0] if behavior is None and len(names) == 1 else behavior
        if name is None or name not in names:
            raise DemotoolsError(
                f"The environment's behaviors are: {', '.join(names)}. Name one with --behavior."
            )
        provenance = {"env_kwargs": factory.kwargs} | env.provenance(name)
        observations = env.observation_codec(name)
        return Units(
            np.reshape(env.action_codec(name).bounds, (-1, 2)),
            Description(env.behavior_specs[name], name, provenance),
            observations.sensors if observations else [],
        )


def with_dataset_sensors(dataset: Dataset, order: list[int]) -> Dataset:
    """With these of its sensors, by index. It is the same object if that changes nothing."""
    about = dataset.description
    if order == list(range(len(about.spec.observation_specs))):
        return dataset

    def narrowed(episode: Episode) -> Episode:
        return replace(episode, observations=tuple(episode.observations[index] for index in order))

    return Dataset(
        replace(about, spec=with_sensors(about.spec, order)), map(narrowed, dataset.episodes)
    )


def in_env_order(dataset: Dataset, units: Units, origin: Origin) -> Dataset:
    if units.env is None:
        return dataset
    spec, wanted = dataset.description.spec, units.env
    order = sensor_order(spec, str(origin.label), wanted.spec, wanted.behavior, MISFIT_REMEDY)
    return with_dataset_sensors(dataset, order)


def warn_of_scaled_actions(about: Description, units: Units, origin: Origin) -> None:
    """For a source that states its own units, which the options can only check."""
    given = units.bounds_of(about.spec.action_spec.continuous_size, origin.label)
    if given is not None and given.size:
        recorded = about.provenance.get("action_bounds", given.tolist())
        note = "" if recorded == given.tolist() else f". It was scaled from the bounds {recorded}"
        origin.warn(f"its actions are already scaled, so they are not scaled again{note}")
