"""Copies of a Gymnasium environment as the agents of one behavior."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from demotools.envs.agent_env import AgentEnv, Steps, copy_seeds
from demotools.envs.native import NativeBehavior, frame_rate_of, picture_of
from demotools.envs.observations import ObservationCodec
from demotools.envs.parameters import Distribution, ResetOptions
from demotools.envs.provenance import describe_source
from demotools.envs.spaces import ActionCodec
from demotools.envs.wrappers import action_space_of, sticky_layer
from demotools.spec import ActionBuffers, Array

Env = gym.Env[Any, Any]


def behavior_name(env: Env | gym.vector.VectorEnv) -> str:
    return env.spec.name if env.spec else type(env.unwrapped).__name__


class GymAgentEnv(AgentEnv):
    """Agent i is copy i. A copy whose episode ends is reset within the same step."""

    def __init__(self, envs: list[Env], is_borrowed: bool = False) -> None:
        self.envs, self._is_borrowed = envs, is_borrowed
        self._name = behavior_name(envs[0])
        self._behavior = NativeBehavior(envs[0].observation_space, action_space_of(envs[0]))
        self.behavior_specs = {self._name: self._behavior.spec}
        self._options, self.frame_rate = ResetOptions(), frame_rate_of(envs[0])
        self._sticky, self._repeated = list(map(sticky_layer, envs)), list[Any]()
        self._playing: list[int] = []
        self._planned: deque[int | None] | None = None  # The seeds of the episodes to come.

    def plan_episodes(self, seed: int, count: int) -> None:
        self._planned = deque(copy_seeds(seed, count))

    def reset(self, seed: int | None = None) -> Mapping[str, Steps]:
        seeds = enumerate(copy_seeds(seed, len(self.envs)))
        self._playing = [agent for agent, copy_seed in seeds if self._begin(agent, copy_seed)]
        return {self._name: self._behavior.take_steps()}

    def _begin(self, agent: int, seed: int | None = None) -> bool:
        """False if no planned episode is left."""
        if self._planned is not None:
            if not self._planned:
                return False
            seed = self._planned.popleft()
        seeded: dict[str, Any] = {} if seed is None else {"seed": seed}
        observation, info = self.envs[agent].reset(**seeded, **self._options.draw())
        self._behavior.decide(agent, observation, 0.0, info)
        return True

    def step(self, actions: Mapping[str, ActionBuffers]) -> Mapping[str, Steps]:
        behavior, playing = self._behavior, self._playing
        natives = behavior.actions.decode(actions[self._name])
        self._repeated, self._playing = [], []
        for agent, action in zip(playing, natives, strict=True):
            observation, reward, terminated, truncated, info = self.envs[agent].step(action)
            if sticky := self._sticky[agent]:
                self._repeated.append(sticky.last_action)
            if terminated or truncated:
                behavior.end(agent, observation, reward, not terminated, info)
                if not self._begin(agent):
                    continue
            else:
                behavior.decide(agent, observation, reward, info)
            self._playing.append(agent)
        return {self._name: behavior.take_steps()}

    def set_parameters(self, changed: Mapping[str, Distribution]) -> None:
        self._options.update(changed)

    def action_codec(self, behavior: str) -> ActionCodec:
        return self._behavior.actions

    def observation_codec(self, behavior: str) -> ObservationCodec:
        return self._behavior.observations

    def played(self, behavior: str, actions: ActionBuffers) -> ActionBuffers:
        codec = self._behavior.actions
        is_sticky = len(self._repeated) == len(actions)
        return codec.encode(self._repeated) if is_sticky else codec.as_played(actions)

    def render(self) -> Array | None:
        return picture_of(self.envs[0])

    def provenance(self, behavior: str) -> dict[str, Any]:
        return describe_source(self.envs[0], self._behavior.actions)

    def close(self) -> None:
        for env in () if self._is_borrowed else self.envs:
            env.close()
