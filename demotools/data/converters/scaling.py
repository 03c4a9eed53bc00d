"""Brings other tools' actions from the environment's units into a recording's."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from demotools.data.converters.exchange import Dataset, Description
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.envs.spaces import ActionCodec
from demotools.episode import Episode
from demotools.errors import DemotoolsError
from demotools.spec import ActionBuffers, Array, BehaviorSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ActionUnits:
    """What --env or --action-bounds says of a dataset's actions."""

    bounds: Array  # [low, high] for each continuous action, or one pair for all.
    env: Description | None = None  # As a recording of the environment would have it.
    starts: Array | int = 0  # Each discrete branch's first choice.

    @property
    def branches(self) -> tuple[int, ...] | None:
        return self.env.spec.action_spec.discrete_branches if self.env else None


def action_units(
    env: EnvSource, env_kwargs: Mapping[str, Any] | None, behavior: str | None, bounds: Any
) -> ActionUnits | None:
    if env is not None and bounds is not None:
        raise DemotoolsError("--env has its own action bounds. Leave out it or --action-bounds.")
    if env is not None:
        return _units_of(EnvFactory.of(env, kwargs=env_kwargs), behavior)
    if env_kwargs or behavior is not None:
        raise DemotoolsError("--env-kwargs and --behavior describe an environment. Pass --env.")
    return None if bounds is None else ActionUnits(_checked_bounds(bounds))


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


def _units_of(factory: EnvFactory, behavior: str | None) -> ActionUnits:
    with closing(factory.open()) as env:
        if not env.behavior_specs:  # Unity names them only once it runs.
            env.reset()
        names = list(env.behavior_specs)
        name = names[0] if behavior is None and len(names) == 1 else behavior
        if name is None or name not in names:
            raise DemotoolsError(
                f"The environment's behaviors are: {', '.join(names)}. Name one with --behavior."
            )
        codec = env.action_codec(name)
        provenance = env.provenance(name) | {"env_kwargs": factory.kwargs}
        about = Description(env.behavior_specs[name], name, provenance)
    # A native 0 encodes as minus its branch's first choice.
    (native,) = codec.decode(codec.spec.empty_action(1))
    zero = codec.encode_rows(lambda keys: np.zeros_like(reduce(getitem, keys, native)), 1)
    return ActionUnits(np.reshape(codec.bounds, (-1, 2)), about, -zero.discrete[0])


def apply(dataset: Dataset, path: Path, units: ActionUnits | None) -> Dataset:
    """Scale native actions, and warn of those out of range. Scaled ones stay as they are."""
    if not dataset.native_actions:
        if units:
            _check_already_scaled(dataset.description, path, units)
        return dataset
    if units is None:
        advice = (
            "[-1, 1], the range of a recording's actions, so a clone cannot repeat them. Pass "
            "--env ENV or --action-bounds LOW,HIGH to scale them."
        )
        unit = np.array([[-1.0, 1.0]])
        return replace(dataset, episodes=_count_outside(dataset.episodes, path, unit, advice))
    if units.env:
        dataset = _fit_to_env(dataset, path, units.env, units.starts)
    about = dataset.description
    bounds = _bounds_per_action(about, path, units)
    advice = (
        "the action bounds, so they are outside [-1, 1] after scaling. Check that the bounds are "
        "the data's own."
    )
    codec = ActionCodec(spaces.Box(bounds[:, 0], bounds[:, 1], dtype=np.float64))

    def scaled(episode: Episode) -> Episode:
        actions = codec.encode_rows(lambda _: episode.actions.continuous, len(episode))
        return replace(episode, actions=ActionBuffers(actions.continuous, episode.actions.discrete))

    return Dataset(
        replace(about, provenance=about.provenance | {"action_bounds": bounds.tolist()}),
        map(scaled, _count_outside(dataset.episodes, path, bounds, advice)),
    )


def _bounds_per_action(about: Description, path: Path, units: ActionUnits) -> Array:
    size = about.spec.action_spec.continuous_size
    if not size and not units.env:
        raise DemotoolsError(
            f"{path} has no continuous actions to scale. Leave out --action-bounds, or store the "
            "actions as floats if they are continuous."
        )
    if len(units.bounds) not in (1, size):
        raise DemotoolsError(
            f"{path} has {about.spec.action_spec.describe()}, but there are {len(units.bounds)} "
            "pairs of bounds. Give --action-bounds once for all, or once for each."
        )
    return np.broadcast_to(units.bounds, (size, 2))


def _check_already_scaled(about: Description, path: Path, units: ActionUnits) -> None:
    if units.env and _layout(about.spec) != _layout(units.env.spec):
        raise _mismatch(path, about.spec, units.env)
    given = _bounds_per_action(about, path, units)
    if not given.size:
        return
    recorded = about.provenance.get("action_bounds", given.tolist())
    note = "" if recorded == given.tolist() else f" It was scaled from the bounds {recorded}."
    logger.warning(
        f"{path} holds actions that are already scaled, so they are not scaled again.{note}"
    )


def _count_outside(
    episodes: Iterable[Episode], path: Path, bounds: Array, advice: str
) -> Iterator[Episode]:
    low, high = bounds.T.astype(np.float32)  # Rounded as the actions were.
    outside = total = 0
    for episode in episodes:
        values = episode.actions.continuous
        outside += int(np.count_nonzero(~((low <= values) & (values <= high))))
        total += values.size
        yield episode
    if outside:
        logger.warning(
            f"{path}: {outside:,} of {total:,} continuous action values are outside {advice}"
        )


def _fit_to_env(dataset: Dataset, path: Path, env: Description, starts: Array | int) -> Dataset:
    """Take the environment's spec, name and provenance, with discrete choices counted from 0."""
    spec, wanted = dataset.description.spec, env.spec.action_spec
    found = spec.action_spec
    names = [sensor.name for sensor in spec.observation_specs]
    wanted_names = [sensor.name for sensor in env.spec.observation_specs]
    order = list(range(len(names)))
    if len(set(names)) == len(names) and sorted(names) == sorted(wanted_names):
        order = [names.index(name) for name in wanted_names]
    # A single array's dtype does not tell the kind: keys may be floats, and torques whole.
    is_retyped = (
        not (found.continuous_size and found.discrete_size)
        and found.continuous_size != wanted.continuous_size
        and found.continuous_size + found.discrete_size
        == wanted.continuous_size + wanted.discrete_size
    )
    shapes = [spec.observation_shapes[index] for index in order]
    if shapes != env.spec.observation_shapes or not (found == wanted or is_retyped):
        raise _mismatch(path, spec, env)

    def fitted(episode: Episode) -> Episode:
        values = np.hstack([episode.actions.continuous, episode.actions.discrete])
        continuous, native = np.split(values, [wanted.continuous_size], axis=1)
        choices = native - starts
        is_valid = (choices == choices.round()) & (choices >= 0)
        for step, branch in np.argwhere(~(is_valid & (choices < wanted.discrete_branches)))[:1]:
            first = np.broadcast_to(starts, wanted.discrete_size)[branch]
            raise DemotoolsError(
                f"{path} does not fit the environment: it holds the discrete action "
                f"{native[step, branch]:g}, and {env.behavior} takes the whole numbers {first} to "
                f"{first + wanted.discrete_branches[branch] - 1} there. Correct the data, or name "
                "the environment that it was recorded in."
            )
        masks = np.ones((len(episode), wanted.mask_size), bool)
        return replace(
            episode,
            observations=tuple(episode.observations[index] for index in order),
            actions=ActionBuffers(continuous.astype(np.float32), choices.astype(np.int32)),
            action_masks=masks if is_retyped else episode.action_masks,
        )

    return replace(dataset, description=env, episodes=map(fitted, dataset.episodes))


def _layout(spec: BehaviorSpec) -> str:
    return f"observations of shapes {spec.observation_shapes} and {spec.action_spec.describe()}"


def _mismatch(path: Path, spec: BehaviorSpec, env: Description) -> DemotoolsError:
    return DemotoolsError(
        f"{path} does not fit the environment: it has {_layout(spec)}, and {env.behavior} has "
        f"{_layout(env.spec)}. Check --env and --env-kwargs, or leave them out and give "
        "--action-bounds for continuous actions."
    )
