"""Python environments' own values, gathered into a behavior's steps."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from demotools.envs.agent_env import AgentEnv, DecisionSteps, Steps, TerminalSteps
from demotools.envs.observations import ObservationCodec
from demotools.envs.spaces import ActionCodec, Space, mask_holder
from demotools.spec import Array, BehaviorSpec


class NativeBehavior:
    """Is told of each agent that decides or ends, and then gives them all as `Steps`."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observations, self.actions = (
            ObservationCodec(observation_space),
            ActionCodec(action_space),
        )
        self.spec = BehaviorSpec(self.observations.specs, self.actions.spec)
        self._deciding: list[tuple[int, Any, float, Mapping[str, Any]]] = []
        self._ended: list[tuple[int, Any, float, tuple[bool, bool | None]]] = []

    def decide(self, agent: int, observation: Any, reward: Any, info: Mapping[str, Any]) -> None:
        holder = info if type(observation) is np.ndarray else mask_holder(observation, info)
        self._deciding.append(
            (agent, observation, reward if type(reward) is float else _scalar(reward), holder)
        )

    def end(
        self, agent: int, observation: Any, reward: Any, truncated: bool, info: Mapping[str, Any]
    ) -> None:
        flag = info.get("is_success", info.get("success"))
        success = (
            bool(flag) if isinstance(flag, bool | int | float | np.number | np.bool_) else None
        )
        # Copied, since some environments reuse one array for every observation.
        self._ended.append((agent, deepcopy(observation), _scalar(reward), (truncated, success)))

    def take_steps(self) -> Steps:
        deciding, ended, self._deciding, self._ended = self._deciding, self._ended, [], []
        agents, observations, rewards, natives, infos = self._columns(deciding)
        decisions = DecisionSteps(agents, observations, rewards, self.actions.masks(infos), natives)
        if not ended:
            return Steps(decisions)
        agents, observations, rewards, _, outcomes = self._columns(ended)
        truncated, successes = zip(*outcomes, strict=True)
        terminals = TerminalSteps(agents, observations, rewards, np.array(truncated), successes)
        return Steps(decisions, terminals)

    def _columns(self, rows: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        agents, natives, rewards, last = zip(*rows, strict=True) if rows else [()] * 4
        observations = self.observations.encode(natives) if rows else []
        return (
            np.array(agents, np.int64),
            observations,
            np.array(rewards, np.float32),
            natives,
            last,
        )


def _scalar(reward: Any) -> float:
    return reward.item() if isinstance(reward, np.ndarray) else reward


def frame_rate_of(env: Any) -> float:
    return getattr(env, "metadata", {}).get("render_fps") or AgentEnv.frame_rate


def picture_of(env: Any) -> Array | None:
    mode = getattr(getattr(env, "unwrapped", env), "render_mode", None)
    return env.render() if mode == "rgb_array" else None
