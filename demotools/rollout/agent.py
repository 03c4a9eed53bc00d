"""`load_policy`: a trained policy as an object that acts on an environment's own values."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from demotools.envs.agent_env import DecisionSteps
from demotools.envs.inferred_spaces import sensor_rows, usual_action_space
from demotools.envs.observations import ObservationCodec
from demotools.envs.spaces import ActionCodec, pick
from demotools.envs.wrappers import action_space_of
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.fitting import sensor_order
from demotools.policy.paths import find_policy
from demotools.rollout.actors import Actor, OnnxActor
from demotools.spec import ActionBounds, Array, BehaviorSpec


class Agent:
    """Acts on one observation or on a batch, and keeps the state of each row between calls."""

    def __init__(
        self,
        make_actor: Callable[[bool], Actor],
        spec: BehaviorSpec,
        action_bounds: ActionBounds | None,
        env: Any = None,
    ) -> None:
        self.spec, self.action_bounds = spec, action_bounds
        self._actors = {deterministic: make_actor(deterministic) for deterministic in (True, False)}
        self._state: Array | None = None
        self._observations: ObservationCodec | None = None
        self.action_space = usual_action_space(spec.action_spec, action_bounds)
        if env is not None:
            name = "single_" * isinstance(env, gym.vector.VectorEnv) + "observation_space"
            self._observations = ObservationCodec(getattr(env, name))
            self.action_space = action_space_of(env)
        self._actions = ActionCodec(self.action_space)
        if self._observations:
            env_spec = BehaviorSpec(self._observations.specs, self._actions.spec)
            remedy = "Use the one it was trained in."
            self._order = sensor_order(env_spec, "The environment", spec, "the policy", remedy)

    def reset(self, rows: Any = None) -> None:
        """Begin an episode: in every row of the batch, or in these, given as indices or flags."""
        if rows is None or self._state is None:
            self._state = None
        else:
            self._state[rows] = 0

    def act(self, observation: Any, action_mask: Any = None, *, deterministic: bool = True) -> Any:
        """The action in the environment's own form and units, or for a batch, the actions."""
        action, self._state = self._step(observation, action_mask, self._state, deterministic)
        return action

    def predict(
        self,
        observation: Any,
        state: Array | None = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Array]:
        """As in Stable-Baselines3: the caller carries the state."""
        if state is not None and episode_start is not None:
            state = np.where(np.reshape(episode_start, (-1, 1)), np.float32(0), state)
        return self._step(observation, action_masks, state, deterministic)

    def _step(
        self, observation: Any, masks: Any, state: Array | None, deterministic: bool
    ) -> tuple[Any, Array]:
        sensors, is_batch = self._sensors(observation)
        agents, actor = np.arange(len(sensors[0])), self._actors[bool(deterministic)]
        if state is not None and len(state) != len(agents) and actor.states.size:
            raise DemotoolsError(
                f"The batch had {len(state)} rows, and now has {len(agents)}. Call reset() first."
            )
        if masks is None and isinstance(observation, Mapping):
            masks = observation.get("action_mask")
        each = [None] * len(agents) if masks is None else masks if is_batch else [masks]
        allowed = self._actions.masks([{"action_mask": mask} for mask in each])
        asked = DecisionSteps(agents, sensors, np.zeros(len(agents), np.float32), allowed)
        asked.require_finite("the policy", "Correct the observation.")
        actor.states.reset(agents) if state is None else actor.states.set(agents, state)
        natives, space = self._actions.decode(actor.act(asked)), self.action_space
        if is_batch:
            empty: Any = create_empty_array(space, len(agents))
            natives = [concatenate(space, natives, empty)]
        return natives[0], actor.states.get(agents)

    def _sensors(self, observation: Any) -> tuple[list[Array], bool]:
        try:
            if self._observations is None:
                return sensor_rows(self.spec.observation_specs, observation)
            sensors = [self._observations.sensors[index] for index in self._order]
            values = [np.asarray(pick(observation, sensor.keys)) for sensor in sensors]
            is_batch = values[0].ndim > len(sensors[0].space.shape or ())
            pairs = zip(sensors, values, strict=True)
            return [
                sensor.encode(value if is_batch else value[None]) for sensor, value in pairs
            ], is_batch
        except (ValueError, TypeError, LookupError) as error:
            listed = ", ".join(
                each.describe(with_name=True) for each in self.spec.observation_specs
            )
            remedy = "Pass the environment to load_policy, so that its spaces are known."
            raise DemotoolsError(
                f"The observation does not fit the policy's sensors, {listed} ({error}). "
                + ("Give it as the environment does." if self._observations else remedy)
            ) from error


def load_policy(path: StrPath, env: Any = None, *, behavior: str | None = None) -> Agent:
    """Load a trained policy, to act in your own loop.

    Args:
        path: A run's folder, a policy file, a checkpoint, or an .onnx file, which needs no torch.
        env: Any object with `observation_space` and `action_space`. Without it, the usual forms of
            those are assumed: docs/python.md lists them.
        behavior: The one to load, if the run has several.
    """
    if (path := Path(path)).suffix.lower() == ".onnx":
        from demotools.policy.onnx.model import OnnxModel

        model = OnnxModel.read(path, int(np.random.default_rng().integers(2**31)))
        return Agent(lambda mode: OnnxActor(model, mode), model.spec, model.action_bounds, env)

    from demotools.policy.io import load_policy_file
    from demotools.rollout.policy_actor import actor_for

    policy = load_policy_file(find_policy(path, behavior)).policy
    return Agent(lambda mode: actor_for(policy, mode), policy.spec, policy.action_bounds, env)
