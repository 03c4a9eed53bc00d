"""Copies of a Gymnasium environment as the agents of one behavior."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from demotools.envs.agent_env import Decisions, Endings, Steps
from demotools.envs.importing import import_user_module
from demotools.envs.spaces import ActionCodec, ObservationCodec
from demotools.errors import DemotoolsError
from demotools.spec import ActionBuffers, BehaviorSpec

Env = gym.Env[Any, Any]

# An id, a function that makes an environment, or one environment.
EnvSource = str | Callable[..., Env] | Env


def behavior_name(env: Env | gym.vector.VectorEnv) -> str:
    return env.spec.name if env.spec else type(env.unwrapped).__name__


def make_env(source: str | Callable[..., Env], kwargs: Mapping[str, Any]) -> Env:
    if not isinstance(source, str):
        return source(**kwargs)
    module, _, env_id = source.rpartition(":")
    if source == "editor" or source.endswith((".exe", ".x86_64", ".app")):
        raise DemotoolsError(
            f"'{source}' is a Unity environment, and this version connects only to Gymnasium. "
            "`demotools clone` learns from Unity's recordings without one."
        )
    if module:
        import_user_module(module)
    try:
        return gym.make(env_id, disable_env_checker=True, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        raise DemotoolsError(f"The environment '{source}' lacks a package: {error}") from error
    except Exception as error:
        raise DemotoolsError(
            f"The environment '{source}' could not be made: {str(error).rstrip('.')}. Give a "
            "Gymnasium id (`module:Id` if your module registers it), and check --env-kwargs."
        ) from error


class GymAgentEnv:
    """Agent i is copy i. A copy whose episode ends is reset within the same step."""

    def __init__(
        self, source: EnvSource, agents: int = 1, kwargs: Mapping[str, Any] | None = None
    ) -> None:
        if agents < 1:
            raise DemotoolsError(f"There must be at least one agent, not {agents}.")
        self._is_borrowed = isinstance(source, gym.Env)
        if isinstance(source, gym.vector.VectorEnv) or (
            self._is_borrowed and (agents > 1 or kwargs)
        ):
            raise DemotoolsError(
                "For several agents or for env_kwargs, pass an id or a function that makes one "
                "environment, not an environment that is already made."
            )
        if isinstance(source, gym.Env):
            self.envs = [source]
        else:
            self.envs = [make_env(source, kwargs or {}) for _ in range(agents)]
        self.behavior = behavior_name(self.envs[0])
        self.observation_codec = ObservationCodec(self.envs[0].observation_space)
        self.action_codec = ActionCodec(self.envs[0].action_space)
        self.spec = BehaviorSpec(self.observation_codec.specs, self.action_codec.spec)
        self._agent_ids = np.arange(agents)

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        return {self.behavior: self.spec}

    def reset(self, seed: int | None = None) -> Mapping[str, Steps]:
        # The first copy takes the seed itself. Seeding the others with seed + i would make the
        # runs of neighbouring seeds share most of their episodes.
        others = np.random.SeedSequence(seed).generate_state(len(self.envs) - 1).tolist()
        starts = [env.reset(seed=own) for env, own in zip(self.envs, [seed, *others], strict=True)]
        observations, infos = zip(*starts, strict=True)
        decisions = self._decisions(list(observations), [0.0] * len(self.envs), list(infos))
        return {self.behavior: Steps(decisions)}

    def step(self, actions: Mapping[str, ActionBuffers]) -> Mapping[str, Steps]:
        observations, rewards, infos, ended = [], [], [], []
        natives = self.action_codec.decode(actions[self.behavior])
        for agent, (env, action) in enumerate(zip(self.envs, natives, strict=True)):
            observation, reward, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                # Copied, since some environments reuse one array for every observation.
                ended.append((agent, deepcopy(observation), _scalar(reward), not terminated))
                observation, info = env.reset()
                reward = 0.0
            observations.append(observation)
            rewards.append(_scalar(reward))
            infos.append(info)
        endings = None
        if ended:
            agents, finals, last_rewards, cut = zip(*ended, strict=True)
            endings = Endings(
                np.array(agents),
                self.observation_codec.encode(finals),
                np.array(last_rewards, np.float32),
                np.array(cut),
            )
        return {self.behavior: Steps(self._decisions(observations, rewards, infos), endings)}

    def _decisions(
        self, observations: list[Any], rewards: list[float], infos: list[Any]
    ) -> Decisions:
        return Decisions(
            self._agent_ids,
            self.observation_codec.encode(observations),
            np.array(rewards, np.float32),
            self.action_codec.masks(infos),
            observations,
        )

    def close(self) -> None:
        if not self._is_borrowed:
            for env in self.envs:
                env.close()


def _scalar(reward: Any) -> float:
    return reward.item() if isinstance(reward, np.ndarray) else reward
