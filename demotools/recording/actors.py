"""What can act in an environment without torch: scripts, experts, ONNX models and chance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from demotools.envs.agent_env import Decisions
from demotools.envs.gym_env import GymAgentEnv
from demotools.envs.importing import import_user_module
from demotools.errors import DemotoolsError
from demotools.recording.memories import AgentMemories
from demotools.registration import TASKS
from demotools.spec import ActionBuffers, ActionSpec

if TYPE_CHECKING:
    from demotools.recording.onnx_model import OnnxModel

# One native observation to one native action.
Script = Callable[[Any], Any]


@dataclass(frozen=True)
class Actor:
    """Whoever runs it makes it forget each agent whose episode has ended."""

    act: Callable[[Decisions], ActionBuffers]
    memories: AgentMemories = field(default_factory=lambda: AgentMemories(0))


def random_actor(spec: ActionSpec, seed: int | None) -> Actor:
    # A stream of its own: the environment's generator starts from the same seed.
    rng = np.random.default_rng(seed).spawn(1)[0]
    return Actor(lambda asked: spec.random_action(len(asked), rng, asked.action_masks))


def script_actor(script: Script, env: GymAgentEnv) -> Actor:
    return Actor(lambda asked: env.action_codec.encode([*map(script, asked.native_observations)]))


def model_actor(model: "OnnxModel", deterministic: bool) -> Actor:
    memories = AgentMemories(model.memory_size)

    def act(asked: Decisions) -> ActionBuffers:
        recalled = memories.recall(asked.agent_ids)
        actions, following = model.run(
            asked.observations, asked.action_masks, recalled, deterministic
        )
        memories.keep(asked.agent_ids, following)
        return actions

    return Actor(act, memories)


def expert_actor(env: GymAgentEnv) -> Actor:
    tasks: list[Any] = [copy.unwrapped for copy in env.envs]
    if not hasattr(tasks[0], "expert_action"):
        raise DemotoolsError(
            f"{env.behavior} has no built-in expert; only {', '.join(TASKS)} do. "
            "Name your own as `module:function`."
        )

    def act(decisions: Decisions) -> ActionBuffers:
        pairs = zip(tasks, decisions.native_observations, strict=True)
        return env.action_codec.encode([task.expert_action(seen) for task, seen in pairs])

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
