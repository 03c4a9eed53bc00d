"""Gymnasium wrappers that record whatever acts in an environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from demotools.envs.gym_env import Env, behavior_name
from demotools.envs.observations import ObservationCodec
from demotools.envs.provenance import describe_source
from demotools.envs.spaces import ActionCodec, Space, mask_holder
from demotools.envs.wrappers import action_space_of, clips_actions, resets_itself, sticky_layer
from demotools.episode import Ending
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.format.specs import brain_parameters
from demotools.format.writer import LiveWriter
from demotools.rollout.recording.recorder import Recorder
from demotools.spec import ActionBuffers, Array, BehaviorSpec

Info = dict[str, Any]


class _NativeRecorder:
    """A Recorder that takes Gymnasium's own values."""

    def __init__(
        self,
        env: Env | VectorEnv,
        observations: Space,
        actions: Space,
        path: StrPath,
        force: bool,
    ) -> None:
        self._observations, self.actions = ObservationCodec(observations), ActionCodec(actions)
        spec = BehaviorSpec(self._observations.specs, self.actions.spec)
        provenance = describe_source(env, self.actions)
        brain = brain_parameters(behavior_name(env), spec.action_spec, provenance)
        self.recorder = Recorder(LiveWriter(Path(path), brain, force), spec)
        self._clips = clips_actions(env)
        copies = getattr(env.unwrapped, "envs", []) if isinstance(env, VectorEnv) else [env]
        self._sticky = dict(enumerate(map(sticky_layer, copies)))

    def begin(self, agent: int, observation: Any, info: Info) -> None:
        self.recorder.begin(agent, *self._sense(observation, info))

    def add(
        self,
        agent: int,
        action: ActionBuffers,
        observation: Any,
        reward: Any,
        terminated: bool,
        truncated: bool,
        info: Info,
    ) -> None:
        if not self.recorder.is_recording(agent):
            raise DemotoolsError("There is no episode to record this step in. Call reset() first.")
        if (sticky := self._sticky.get(agent)) and sticky.last_action is not None:
            action = self.actions.encode([sticky.last_action])
        if self._clips:
            action = self.actions.as_played(action)
        sensed = self._sense(observation, info)
        earned = float(np.asarray(reward).item())
        self.recorder.add(agent, action.continuous[0], action.discrete[0], earned, *sensed)
        if terminated or truncated:
            self.recorder.end(agent, Ending.TERMINATED if terminated else Ending.TRUNCATED)

    def _sense(self, observation: Any, info: Info) -> tuple[Sequence[Array], Array]:
        sensors = self._observations.encode([observation])
        return [sensor[0] for sensor in sensors], self.actions.masks(
            [mask_holder(observation, info)]
        )[0]


class DemoRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Records every episode of a single or vector environment to a .demo file.

    Each episode is in the file as soon as it ends, and `close()` finishes the file. An existing
    file is replaced only with `force`.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(env, VectorEnv):
            return VectorDemoRecorder(env, *args, **kwargs)
        return super().__new__(cls)

    def __init__(self, env: Any, path: StrPath, *, force: bool = False) -> None:
        super().__init__(env)
        self._tape = _NativeRecorder(env, env.observation_space, action_space_of(env), path, force)
        self._resets_itself, self._has_ended = resets_itself(env), False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._tape.begin(0, observation, info)
        self._has_ended = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self._has_ended and self._resets_itself:
            result, self._has_ended = self.env.step(action), False
            self._tape.begin(0, result[0], result[4])
            return result
        encoded = self._tape.actions.encode([action])  # Before the environment can alter it.
        result = self.env.step(action)
        self._tape.add(0, encoded, *result)
        self._has_ended = result[2] or result[3]
        return result

    def close(self) -> None:
        try:
            self._tape.recorder.close()
        finally:
            super().close()


class VectorDemoRecorder(VectorWrapper):
    """What `DemoRecorder` returns for a vector environment."""

    def __init__(self, env: VectorEnv, path: StrPath, *, force: bool = False) -> None:
        super().__init__(env)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        spaces = env.single_observation_space, action_space_of(env)
        self._tape = _NativeRecorder(env, *spaces, path, force)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        # Read first: Gymnasium removes the key.
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, infos = self.env.reset(seed=seed, options=options)
        for agent, observation in enumerate(iterate(self.env.observation_space, observations)):
            if chosen[agent]:
                self._tape.begin(agent, observation, _own_mask(infos, agent))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        # With NEXT_STEP, the step after an ending only resets: its action is ignored.
        encoded = {
            agent: self._tape.actions.encode([action])
            for agent, action in enumerate(iterate(self.env.action_space, actions))
            if self._mode is not AutoresetMode.NEXT_STEP or self._tape.recorder.is_recording(agent)
        }
        result = observations, rewards, terminated, truncated, infos = self.env.step(actions)
        for agent, observation in enumerate(iterate(self.env.observation_space, observations)):
            outcome = rewards[agent], terminated[agent], truncated[agent]
            info = _own_mask(infos, agent)
            if agent not in encoded:
                self._tape.begin(agent, observation, info)
            elif self._mode is AutoresetMode.SAME_STEP and (terminated[agent] or truncated[agent]):
                final = (
                    infos[agent]["final_obs"]
                    if isinstance(infos, list)
                    else infos["final_obs"][agent]
                )
                self._tape.add(agent, encoded[agent], final, *outcome, {})
                self._tape.begin(agent, observation, info)
            else:
                self._tape.add(agent, encoded[agent], observation, *outcome, info)
        return result

    def close(self, **kwargs: Any) -> None:
        try:
            self._tape.recorder.close()
        finally:
            super().close(**kwargs)

    def __enter__(self) -> "VectorDemoRecorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _own_mask(infos: Info | list[Info], agent: int) -> Info:
    if isinstance(infos, list):
        return infos[agent]
    return {"action_mask": _own_value(infos, "action_mask", agent)}


def _own_value(infos: Mapping[str, Any], key: str, agent: int) -> Any:
    """One copy's entry of a vector info, where "_key" flags the copies that have one."""
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][agent]):
        return None
    value = infos[key]
    if isinstance(value, Mapping):
        return {name: _own_value(value, name, agent) for name in value if not name.startswith("_")}
    return value[agent]
