"""What Gymnasium's own wrappers hide of an environment."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from demotools.envs.spaces import Space


def layers(env: Any) -> list[Any]:
    """From the outermost wrapper to the environment."""
    found = [env]
    while isinstance(found[-1], gym.Wrapper | gym.vector.VectorWrapper):
        found.append(found[-1].env)
    return found


def resets_itself(env: Any) -> bool:
    return any(isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env))


def action_space_of(env: Any) -> Space:
    """`ClipAction` declares infinite bounds, and the ones that it clips to are what count."""
    name = "single_action_space" if isinstance(env, gym.vector.VectorEnv) else "action_space"
    clipping = gym.wrappers.ClipAction, gym.wrappers.vector.ClipAction
    declared = getattr(env, name)
    if isinstance(declared, spaces.Box) and not declared.is_bounded():
        # Each copy of a vector environment may have been wrapped by itself.
        copies = getattr(env.unwrapped, "envs", [])[:1]
        for layer in (*layers(env), *(each for copy in copies for each in layers(copy))):
            attribute = "action_space" if isinstance(layer, gym.Env) else name
            if isinstance(layer, clipping) and getattr(layer, attribute) == declared:
                return getattr(layer.env, attribute)
    return declared


def clips_actions(env: Any) -> bool:
    name = "single_action_space" if isinstance(env, gym.vector.VectorEnv) else "action_space"
    return action_space_of(env) is not getattr(env, name)


def sticky_layer(env: Any) -> Any:
    """The `StickyAction` whose `last_action` is the one that was played, or None.

    Under a wrapper that translates actions, that one would be in other units than the recording.
    """
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.StickyAction):
            return layer
        if isinstance(layer, gym.ActionWrapper) and not isinstance(layer, gym.wrappers.ClipAction):
            break
    return None
