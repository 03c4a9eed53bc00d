"""What can act in an environment without torch: scripts, built-in experts and chance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from demotools.envs.agent_env import Decisions
from demotools.envs.gym_env import GymAgentEnv
from demotools.envs.importing import import_user_module
from demotools.errors import DemotoolsError
from demotools.registration import TASKS
from demotools.spec import ActionBuffers, ActionSpec

Actor = Callable[[Decisions], ActionBuffers]

# One native observation to one native action.
Script = Callable[[Any], Any]


def random_actor(spec: ActionSpec, seed: int | None) -> Actor:
    # A stream of its own: the environment's generator starts from the same seed.
    rng = np.random.default_rng(seed).spawn(1)[0]
    return lambda decisions: spec.random_action(len(decisions), rng, decisions.action_masks)


def script_actor(script: Script, env: GymAgentEnv) -> Actor:
    return lambda decisions: env.action_codec.encode(
        list(map(script, decisions.native_observations))
    )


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

    return act


def import_script(name: str) -> Script:
    module, _, function = name.rpartition(":")
    script = getattr(import_user_module(module), function, None)
    if not callable(script):
        raise DemotoolsError(
            f"The module '{module}' has no function '{function}'. Define one that maps an "
            "observation to an action."
        )
    return script
