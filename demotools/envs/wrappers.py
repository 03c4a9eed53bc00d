"""What Gymnasium's own wrappers hide of an environment."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from demotools.envs.spaces import Space


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment."""
    yield env
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield (env := env.env)


def resets_itself(env: Any) -> bool:
    return any(isinstance(layer, gym.wrappers.Autoreset) for layer in _layers(env))


def action_space_of(env: Any) -> Space:
    """`ClipAction` declares infinite bounds, and the ones that it clips to are what count."""
    name = "single_action_space" if isinstance(env, gym.vector.VectorEnv) else "action_space"
    clipping = gym.wrappers.ClipAction, gym.wrappers.vector.ClipAction
    declared = getattr(env, name)
    if isinstance(declared, spaces.Box) and not declared.is_bounded():
        # Each copy of a vector environment may have been wrapped by itself.
        copies = getattr(env.unwrapped, "envs", [])[:1]
        for layer in (*_layers(env), *(each for copy in copies for each in _layers(copy))):
            own = "action_space" if isinstance(layer, gym.Env) else name
            if isinstance(layer, clipping) and getattr(layer, own) == declared:
                return getattr(layer.env, own)
    return declared
