"""What can act in an environment without torch: scripts, experts, ONNX models and chance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from demotools.envs.agent_env import AgentEnv, DecisionSteps
from demotools.envs.gym_env import GymAgentEnv
from demotools.envs.importing import import_user_module
from demotools.envs.spaces import ActionCodec
from demotools.envs.tasks.registration import TASKS
from demotools.errors import DemotoolsError
from demotools.policy.agent_states import AgentStates
from demotools.spec import ActionBuffers, ActionSpec

if TYPE_CHECKING:
    from demotools.policy.onnx.model import OnnxModel

# One native observation to one native action.
Script = Callable[[Any], Any]


class Actor(Protocol):
    """Whoever runs it resets the state of each agent whose episode has ended."""

    states: AgentStates

    def act(self, decisions: DecisionSteps) -> ActionBuffers: ...


class FunctionActor:
    def __init__(self, function: Callable[[DecisionSteps], ActionBuffers]) -> None:
        self._function, self.states = function, AgentStates(0)

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        return self._function(decisions)


class OnnxActor:
    def __init__(self, model: "OnnxModel", deterministic: bool) -> None:
        self.model, self._deterministic = model, deterministic
        self.states = AgentStates(model.state_size)

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        inputs = (
            decisions.observations,
            decisions.action_masks,
            self.states.get(decisions.agent_ids),
        )
        actions, states = self.model.run(*inputs, self._deterministic)
        self.states.set(decisions.agent_ids, states)
        return actions


def random_actor(spec: ActionSpec, seed: int | None, stream: int = 0) -> Actor:
    # A stream of its own: the environment's generator starts from the same seed.
    rng = np.random.default_rng(seed).spawn(stream + 1)[stream]
    return FunctionActor(
        lambda decisions: spec.random_action(len(decisions), rng, decisions.action_masks)
    )


def idle_actor(codec: ActionCodec) -> Actor:
    """Rests at the environment's own 0, and makes each branch's first allowed choice."""

    def act(decisions: DecisionSteps) -> ActionBuffers:
        actions = codec.spec.empty_action(len(decisions))
        actions.continuous[:] = codec.rests
        for branch, columns in enumerate(codec.spec.branch_slices):
            actions.discrete[:, branch] = decisions.action_masks[:, columns].argmax(axis=1)
        return actions

    return FunctionActor(act)


def script_actor(script: Script, codec: ActionCodec) -> Actor:
    return FunctionActor(
        lambda decisions: codec.encode([*map(script, native_observations(decisions))])
    )


def native_observations(decisions: DecisionSteps) -> Sequence[Any]:
    """Unity has no form of its own, so there it is a lone sensor's array, or a tuple of them."""
    if decisions.native_observations or len(decisions.observations) == 1:
        return decisions.native_observations or list(decisions.observations[0])
    return list(zip(*decisions.observations, strict=True))


def expert_actor(env: AgentEnv, behavior: str) -> Actor:
    tasks: list[Any] = [copy.unwrapped for copy in env.envs] if isinstance(env, GymAgentEnv) else []
    if not (tasks and hasattr(tasks[0], "expert_action")):
        raise DemotoolsError(
            f"{behavior} has no built-in expert; only {', '.join(TASKS)} do. "
            "Name your own as `module:function`."
        )
    codec = env.action_codec(behavior)

    def act(decisions: DecisionSteps) -> ActionBuffers:
        pairs = zip(decisions.agent_ids.tolist(), decisions.native_observations, strict=True)
        return codec.encode([tasks[agent].expert_action(seen) for agent, seen in pairs])

    return FunctionActor(act)


def import_script(name: str) -> Script:
    module, _, function = name.rpartition(":")
    script = getattr(import_user_module(module), function, None)
    if not callable(script):
        raise DemotoolsError(
            f"The module '{module}' has no function '{function}'. Define one that maps an "
            "observation to an action."
        )
    return script


class ReorderedActor:
    """For a policy whose sensors are in another order than the environment's."""

    def __init__(self, actor: Actor, order: Sequence[int]) -> None:
        """`order` has the environment's index of each of the policy's sensors."""
        self.actor, self.order, self.states = actor, order, actor.states

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        observations = [decisions.observations[index] for index in self.order]
        return self.actor.act(replace(decisions, observations=observations))
