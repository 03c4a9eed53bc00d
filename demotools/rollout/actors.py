"""What can act in an environment without torch: scripts, experts, ONNX models and chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from demotools.envs.agent_env import AgentEnv, DecisionSteps
from demotools.envs.gym_env import GymAgentEnv
from demotools.envs.importing import import_user_module
from demotools.envs.spaces import ActionCodec
from demotools.envs.tasks.registration import TASKS
from demotools.errors import DemotoolsError
from demotools.policy.agent_states import AgentMemories
from demotools.spec import ActionBuffers, ActionSpec

if TYPE_CHECKING:
    from demotools.policy.onnx.model import OnnxModel

# One native observation to one native action.
Script = Callable[[Any], Any]


@dataclass(frozen=True)
class Actor:
    """Whoever runs it makes it forget each agent whose episode has ended."""

    act: Callable[[DecisionSteps], ActionBuffers]
    memories: AgentMemories = field(default_factory=lambda: AgentMemories(0))


def random_actor(spec: ActionSpec, seed: int | None, stream: int = 0) -> Actor:
    # A stream of its own: the environment's generator starts from the same seed.
    rng = np.random.default_rng(seed).spawn(stream + 1)[stream]
    return Actor(lambda asked: spec.random_action(len(asked), rng, asked.action_masks))


def script_actor(script: Script, codec: ActionCodec) -> Actor:
    return Actor(lambda asked: codec.encode([*map(script, _native_observations(asked))]))


def _native_observations(asked: DecisionSteps) -> Sequence[Any]:
    """Unity has no form of its own, so there it is a lone sensor's array, or a tuple of them."""
    if asked.native_observations or len(asked.observations) == 1:
        return asked.native_observations or list(asked.observations[0])
    return list(zip(*asked.observations, strict=True))


def model_actor(model: "OnnxModel", deterministic: bool) -> Actor:
    memories = AgentMemories(model.memory_size)

    def act(asked: DecisionSteps) -> ActionBuffers:
        recalled = memories.recall(asked.agent_ids)
        actions, following = model.run(
            asked.observations, asked.action_masks, recalled, deterministic
        )
        memories.keep(asked.agent_ids, following)
        return actions

    return Actor(act, memories)


def expert_actor(env: AgentEnv, behavior: str) -> Actor:
    tasks: list[Any] = [copy.unwrapped for copy in env.envs] if isinstance(env, GymAgentEnv) else []
    if not (tasks and hasattr(tasks[0], "expert_action")):
        raise DemotoolsError(
            f"{behavior} has no built-in expert; only {', '.join(TASKS)} do. "
            "Name your own as `module:function`."
        )
    codec = env.action_codec(behavior)

    def act(decisions: DecisionSteps) -> ActionBuffers:
        pairs = zip(tasks, decisions.native_observations, strict=True)
        return codec.encode([task.expert_action(seen) for task, seen in pairs])

    return Actor(act)


def import_script(name: str) -> Script:
    module, _, function = name.rpartition(":")
    script = getattr(import_user_module(module), function, None)
    if not callable(script):
        raise DemotoolsError(
            f"The module '{module}' has no function '{function}'. Define one that maps an "
            "observation to an action."
        )
    return script
