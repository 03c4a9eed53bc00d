"""What a recording says of its Gymnasium environment, so that other tools can make it again."""

import json
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from demotools.envs.observations import Sensor
from demotools.envs.spaces import ActionCodec, Space
from demotools.envs.wrappers import layers

# These change neither what an agent sees nor what its recorded actions do.
_HARMLESS_WRAPPERS = {
    *("Autoreset", "ClipAction", "DataCollector", "DemoRecorder", "DictInfoToList"),
    *("HumanRendering", "Monitor", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
}
_NOT_OF_THE_TASK = ("render_mode", "num_envs", "vectorization_mode", "vector_kwargs")


def describe_source(env: Any, actions: ActionCodec) -> dict[str, Any]:
    """The key "env_changes" lists what the id and the kwargs do not make again."""
    source = {"env": env.spec.id if env.spec else None, "action_bounds": actions.bounds}
    spec, changes = env.spec, []
    if is_vector := isinstance(env, gym.vector.VectorEnv):
        changes = [type(layer).__name__ for layer in layers(env)[:-1]]
        if hasattr(env.unwrapped, "get_attr"):
            spec, *others = env.unwrapped.get_attr("spec")
            are_alike = all(spec and each and each.kwargs == spec.kwargs for each in others)
            changes += [] if are_alike else ["copies that differ"]
    if not (spec and source["env"]):
        return source
    usual = gym.registry.get(spec.id, spec)
    changes += [each.name for each in spec.additional_wrappers[len(usual.additional_wrappers) :]]
    kwargs = {key: value for key, value in spec.kwargs.items() if key not in _NOT_OF_THE_TASK}
    kwargs = {
        k: v for k, v in kwargs.items() if k not in usual.kwargs or repr(v) != repr(usual.kwargs[k])
    }
    changes += [key for key, value in kwargs.items() if not _is_json(value)]
    if spec.max_episode_steps != usual.max_episode_steps:
        kwargs["max_episode_steps"] = spec.max_episode_steps
    source["env_kwargs"] = kwargs
    if changes := [name for name in changes if name not in _HARMLESS_WRAPPERS]:
        source["env_changes"] = changes
    observations = env.single_observation_space if is_vector else env.observation_space
    if not has_plain_spaces(observations, actions.space):
        source["has_encoded_spaces"] = True
    return source


def has_plain_spaces(observations: Space, actions: Space) -> bool:
    """Whether other formats get its values from us in the environment's own form."""
    return _is_stored_as_it_is(observations) and _is_one_array(actions)


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


def _is_stored_as_it_is(space: Space, is_nested: bool = False) -> bool:
    if isinstance(space, spaces.Dict) and not is_nested and len(space) > 1:
        return all(_is_stored_as_it_is(part, is_nested=True) for part in space.values())
    if not isinstance(space, spaces.Box):
        return False
    if picture := Sensor((), space).picture:
        return len(space.shape) == 3 and picture.is_channels_last and space.dtype == "uint8"
    return len(space.shape) == 1


def _is_one_array(space: Space) -> bool:
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ndim == 1 and space.nvec.size > 1
    return isinstance(space, spaces.Discrete) or (
        isinstance(space, spaces.Box) and len(space.shape) == 1
    )
