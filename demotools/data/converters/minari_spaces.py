"""The spaces of the Minari datasets that we write, and an environment that has them."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from demotools.data.dataset import native_bounds, sensor_keys
from demotools.envs.observations import ObservationCodec
from demotools.envs.spaces import ActionCodec, Space
from demotools.envs.wrappers import action_space_of
from demotools.episode import Description
from demotools.pictures import channels_last
from demotools.spec import ActionBuffers, Array, BehaviorSpec


def observation_space(about: Description) -> Space:
    parts: dict[str, Space] = {}
    for key, sensor in zip(sensor_keys(about), about.spec.observation_specs, strict=True):
        shape = (*sensor.shape[1:], sensor.shape[0]) if len(sensor.shape) == 3 else sensor.shape
        is_bytes = sensor.is_bytes
        parts[key] = (
            spaces.Box(0, 255, shape, np.uint8) if is_bytes else spaces.Box(-np.inf, np.inf, shape)
        )
    return _one_or_dict(parts)


def action_space(about: Description) -> Space:
    spec, bounds, parts = about.spec.action_spec, native_bounds(about), dict[str, Space]()
    if bounds is not None:
        parts["continuous"] = spaces.Box(bounds[:, 0], bounds[:, 1], dtype=np.float64)
    elif spec.continuous_size or not spec.discrete_size:
        parts["continuous"] = spaces.Box(-1, 1, (spec.continuous_size,))
    sizes, starts = list(spec.discrete_branches), spec.first_choices
    if len(sizes) == 1:
        parts["discrete"] = spaces.Discrete(sizes[0], start=int(starts[0]))
    elif sizes:
        parts["discrete"] = spaces.MultiDiscrete(sizes, start=starts)
    return _one_or_dict(parts)


def action_parts(native: ActionBuffers) -> dict[str, Array]:
    discrete, parts = native.discrete.astype(np.int64), dict[str, Array]()
    if native.continuous.size or not discrete.size:
        parts["continuous"] = native.continuous
    if discrete.size:
        parts["discrete"] = discrete[:, 0] if discrete.shape[1] == 1 else discrete
    return parts


def _one_or_dict(parts: dict[str, Space]) -> Space:
    # From pairs, since Gymnasium sorts the keys of a dict.
    return next(iter(parts.values())) if len(parts) == 1 else spaces.Dict(list(parts.items()))


class AsRecorded(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Gives an environment the spaces of its dataset: one-hot choices, flat vectors, and so on.

    Datasets name this class in their `env_spec`, so it must keep its name and its module.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._sensors, self._actions = (
            ObservationCodec(env.observation_space),
            ActionCodec(action_space_of(env)),
        )
        spec = BehaviorSpec(self._sensors.specs, self._actions.spec)
        about = Description(spec, "", {"action_bounds": self._actions.bounds})
        self._keys = sensor_keys(about)
        self.observation_space, self.action_space = observation_space(about), action_space(about)
        self._stored_actions = ActionCodec(self.action_space)

    def observation(self, observation: Any) -> Any:
        parts = [channels_last(rows)[0] for rows in self._sensors.encode([observation])]
        return parts[0] if len(parts) == 1 else dict(zip(self._keys, parts, strict=True))

    def step(self, action: Any) -> Any:
        return super().step(self._actions.decode(self._stored_actions.encode([action]))[0])
