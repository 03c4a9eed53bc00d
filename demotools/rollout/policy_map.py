"""Who acts for each behavior, given what the user named as the policy."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from demotools.envs.agent_env import AgentEnv, StepsByBehavior
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.fitting import sensor_order
from demotools.policy.paths import find_policy, folder_name, policy_in
from demotools.rollout import actors
from demotools.rollout.actors import Actor
from demotools.rollout.loop import StepCallback
from demotools.spec import ActionBuffers, BehaviorSpec, split_team

logger = logging.getLogger(__name__)

# "expert", "random", "module:function", the function itself, or a run, checkpoint or .onnx file.
PolicySource = StrPath | actors.Script

HUMAN = "human"
_MISFIT_REMEDY = (
    "Use a model that was trained for these sensors and actions, and check --env-kwargs."
)


def policy_files(policy: PolicySource, behavior: str | None) -> list[Path]:
    """The file that `policy` would be read from, if it names one."""
    with suppress(DemotoolsError):
        return [] if callable(policy) else [find_policy(Path(policy), behavior)]
    return []


class PolicyMap(StepCallback):
    """The policy plays the behavior `name`. Others play their own from its run, or at random."""

    def __init__(
        self, policy: PolicySource, env: AgentEnv, name: str, seed: int, stochastic: bool
    ) -> None:
        self._policy, self._env, self._name = policy, env, name
        self._seed, self._stochastic = seed, stochastic
        self._actors: dict[str, Actor] = {}
        self._trained_for: set[str] = set()
        self._make_actor: Callable[[], Actor] | None = None
        self._exits = ExitStack()

    def actor_for(self, behavior: str) -> Actor:
        if behavior not in self._actors:
            is_chosen = split_team(behavior)[0] == self._name
            self._actors[behavior] = (self._chosen_actor if is_chosen else self._other_actor)(
                behavior
            )
        return self._actors[behavior]

    def assign(self, make_actor: Callable[[], Actor]) -> None:
        """From now on, each team of the chosen behavior gets one of these."""
        self._make_actor = make_actor
        self._actors = {
            b: actor for b, actor in self._actors.items() if split_team(b)[0] != self._name
        }

    def act(self, steps: StepsByBehavior) -> dict[str, ActionBuffers]:
        actions = {}
        for behavior, team_steps in steps.items():
            if team_steps.terminals:
                self.actor_for(behavior).states.reset(team_steps.terminals.agent_ids)
            if team_steps.decisions:
                actor = self.actor_for(behavior)
                if behavior in self._trained_for:
                    team_steps.decisions.require_finite(behavior, "Correct the environment.")
                actions[behavior] = actor.act(team_steps.decisions)
        return actions

    def on_reset(self, steps: StepsByBehavior) -> None:
        for behavior, actor in self._actors.items():
            if behavior in steps:
                actor.states.reset(steps[behavior].decisions.agent_ids)

    def close(self) -> None:
        self._exits.close()

    def _chosen_actor(self, behavior: str) -> Actor:
        policy, name, spec = self._policy, str(self._policy), self._env.behavior_specs[behavior]
        if self._make_actor:
            return self._make_actor()
        if callable(policy):
            return actors.script_actor(policy, self._env.action_codec(behavior))
        if policy == "expert":
            return actors.expert_actor(self._env, behavior)
        if policy == HUMAN:
            raise DemotoolsError("A person plays in `dagger`, and in `record` without workers.")
        if policy == "random":
            return self._random(spec)
        if name.lower().endswith(".onnx") or Path(name).exists():
            return self._trained(Path(name), behavior)
        if name.rpartition(":")[2].isidentifier() and ":" in name:
            return actors.script_actor(actors.import_script(name), self._env.action_codec(behavior))
        raise DemotoolsError(
            f"'{name}' is no policy. Give `expert`, `random`, `module:function`, an .onnx file, or "
            "a run's folder that exists, such as results/ID."
        )

    def _other_actor(self, behavior: str) -> Actor:
        name = split_team(behavior)[0]
        if path := policy_in(Path(str(self._policy), folder_name(name))):
            return self._trained(path, behavior)
        if self._policy != "random":
            logger.warning("The policy plays '%s', so '%s' acts at random.", self._name, name)
        return self._random(self._env.behavior_specs[behavior])

    def _random(self, spec: BehaviorSpec) -> Actor:
        return actors.random_actor(spec.action_spec, self._seed, stream=len(self._actors))

    def _trained(self, path: Path, behavior: str) -> Actor:
        name, spec = split_team(behavior)[0], self._env.behavior_specs[behavior]
        seed = self._seed + len(self._actors)
        self._trained_for.add(behavior)
        actor = trained_actor(path, name, spec, "the environment", seed, self._stochastic)
        return self._exits.enter_context(actor)


@contextmanager
def trained_actor(
    path: Path, name: str, spec: BehaviorSpec, owner: str, seed: int = 0, stochastic: bool = False
) -> Iterator[Actor]:
    """From an .onnx file, a .pt file or a run. It must fit `spec`, which is that of `owner`."""

    def fitted(actor: Actor, policy_spec: BehaviorSpec) -> Actor:
        order = np.argsort(
            sensor_order(policy_spec, str(path), spec, owner, _MISFIT_REMEDY)
        ).tolist()
        return actor if order == sorted(order) else actors.ReorderedActor(actor, order)

    if path.suffix.lower() == ".onnx":
        from demotools.policy.onnx.model import OnnxModel

        model = OnnxModel.read(path, seed)
        if not (stochastic or model.has_deterministic_outputs):
            logger.warning("%s has no deterministic outputs, so its actions are sampled.", path)
        yield fitted(actors.OnnxActor(model, deterministic=not stochastic), model.spec)
        return

    from demotools.policy.io import load_policy_file
    from demotools.policy.runtime import seeded_torch
    from demotools.rollout.policy_actor import actor_for

    with seeded_torch(seed):
        policy = load_policy_file(find_policy(path, name), spec).policy
        yield fitted(actor_for(policy, deterministic=not stochastic), policy.spec)
