"""The worker of a training run: an environment, and copies of the policies that act in it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from demotools.envs.agent_env import ActionsByBehavior, DecisionSteps, Stat, StepsByBehavior
from demotools.envs.factory import EnvFactory
from demotools.envs.parameters import Distribution
from demotools.policy.snapshot import Snapshot
from demotools.rl.batch import GroupStep, Transitions
from demotools.rollout.agent_processor import AgentProcessor, EpisodeStats
from demotools.rollout.group_tracker import GroupTracker
from demotools.rollout.loop import EnvironmentLoop, StepCallback
from demotools.rollout.policy_actor import PolicyActor, actor_for
from demotools.rollout.workers.pool import worker_seed
from demotools.spec import (
    ActionBounds,
    ActionBuffers,
    BehaviorSpec,
    Runtime,
    runtime_of_package,
    split_team,
)

_MAX_ENV_STEPS = 1024  # So that a worker reports even while only idle behaviors play.
_EPISODES_PER_WORKER = 2**36


@dataclass(frozen=True)
class RolloutRequest:
    """All that a worker needs, so that a restarted one can carry on from it alone."""

    policies: dict[str, Snapshot]  # By behavior, with its team.
    learners: set[str]  # The behaviors whose transitions are wanted.
    quotas: dict[str, int]  # By name. The rollout ends when one's learners have so many steps.
    deterministic: set[str]
    parameters: dict[str, Distribution]
    resets: int  # When it changes, all episodes begin anew.
    in_groups: frozenset[str] = frozenset()  # The behaviors whose transitions need `groups`.


class BehaviorInfo(NamedTuple):
    spec: BehaviorSpec
    action_bounds: ActionBounds | None
    unity_runtime: Runtime | None


@dataclass
class Rollout:
    """Everything is by behavior, with its team."""

    # Of those that the request had no policy for.
    new_behaviors: dict[str, BehaviorInfo] = field(default_factory=dict)
    steps: Counter[str] = field(default_factory=Counter)
    transitions: dict[str, Transitions] = field(default_factory=dict)  # Of the learners.
    episodes: dict[str, list[EpisodeStats]] = field(default_factory=dict)
    stats: list[Stat] = field(default_factory=list)
    env_steps: int = 0


class _Team:
    """The agents of one team of one behavior, and their own copy of a policy."""

    def __init__(self, actor: PolicyActor, behavior: str, episode_ids: Iterator[int]) -> None:
        self.actor, self.processor = actor, AgentProcessor(behavior, episode_ids)
        self.groups: GroupTracker | None = None
        self._snapshot: Snapshot | None = None
        self._weights = actor.policy.state_dict()  # Loading into these is several times as quick.

    def load(self, snapshot: Snapshot) -> None:
        if snapshot is not self._snapshot:
            for name, weights in self._weights.items():
                weights.copy_(snapshot.weights[name])
            self.actor.refresh()
            self._snapshot = snapshot

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        assert self._snapshot is not None
        output = self.actor.step(decisions)
        self.processor.add_decisions(decisions, output, self._snapshot.version)
        if self.groups:
            self.groups.add_decisions(decisions, output.actions)
        return output.actions


class _RolloutBuilder(StepCallback):
    def __init__(self, request: RolloutRequest, teams: Mapping[str, _Team]) -> None:
        self._teams, self._learners, self._rollout = teams, request.learners, Rollout()
        self._groups = defaultdict[str, list[GroupStep]](list)
        self._steps_left = dict(request.quotas)

    @property
    def is_full(self) -> bool:
        is_long = self._rollout.env_steps >= _MAX_ENV_STEPS
        return is_long or min(self._steps_left.values(), default=1) <= 0

    def on_step(self, steps: StepsByBehavior) -> None:
        self._rollout.env_steps += 1
        for behavior, team_steps in steps.items():
            if not (team := self._teams.get(behavior)):
                continue
            if finished := team.processor.add_outcomes(team_steps):
                self._rollout.steps[behavior] += finished
                if behavior in self._learners:
                    self._steps_left[split_team(behavior)[0]] -= finished
            if team.groups:
                self._groups[behavior] += team.groups.complete(team_steps)
            if team_steps.terminals:
                team.actor.states.reset(team_steps.terminals.agent_ids)

    def on_stats(self, stats: list[Stat]) -> None:
        self._rollout.stats += stats

    def finish(self) -> Rollout:
        rollout = self._rollout
        for behavior, team in self._teams.items():
            team.actor.fill_log_probs()
            if (transitions := team.processor.take()) and behavior in self._learners:
                transitions.groups = self._groups[behavior] or None
                rollout.transitions[behavior] = transitions
            rollout.episodes[behavior], team.processor.episodes = team.processor.episodes, []
        return rollout


class RolloutWorker:
    def __init__(
        self, factory: EnvFactory, seed: int, device: torch.device | None, index: int, restarts: int
    ) -> None:
        """`device` is the trainer's, or None in another process, which acts on its CPU."""
        self._loop = EnvironmentLoop(factory.open(index))
        self._seed, self._device = worker_seed(seed, index, restarts), device
        if device is None:
            torch.manual_seed(self._seed)
        self._index, self._restarts = index, restarts
        self._rng = np.random.default_rng([self._seed, 1])
        # Unique in the run, so that no buffer links the steps of two episodes.
        self._episode_ids = itertools.count((restarts * 2**12 + index) * _EPISODES_PER_WORKER + 1)
        self._teams: dict[str, _Team] = {}
        self._parameters: dict[str, Distribution] = {}
        self._resets: int | None = None

    def collect(self, request: RolloutRequest) -> Rollout:
        """Play until a quota is met, or a behavior appears that the request has no policy for."""
        self._apply(request)
        env, builder = self._loop.env, _RolloutBuilder(request, self._teams)

        def new_behaviors() -> list[str]:
            return [behavior for behavior in env.behavior_specs if behavior not in self._teams]

        self._loop.run(self._act, lambda: builder.is_full or new_behaviors(), [builder])
        rollout = builder.finish()
        rollout.new_behaviors = {
            behavior: BehaviorInfo(
                env.behavior_specs[behavior],
                env.action_codec(behavior).bounds,
                runtime_of_package(env.provenance(behavior).get("unity_package")),
            )
            for behavior in new_behaviors()
        }
        return rollout

    def _apply(self, request: RolloutRequest) -> None:
        changed = {
            name: replace(each, seed=worker_seed(each.seed, self._index, self._restarts) % 2**31)
            for name, each in request.parameters.items()
            if each != self._parameters.get(name)
        }
        self._loop.env.set_parameters(changed)
        self._parameters = request.parameters
        if request.resets != self._resets:
            self._loop.reset(self._seed if self._resets is None else None)
            self._resets, self._teams = request.resets, {}
        for behavior, snapshot in request.policies.items():
            if behavior not in self._teams:
                policy = snapshot.policy().to(self._device)
                is_deterministic = behavior in request.deterministic
                actor = actor_for(policy, is_deterministic, self._rng, is_trained_on=True)
                self._teams[behavior] = _Team(actor, behavior, self._episode_ids)
                if behavior in request.in_groups:
                    self._teams[behavior].groups = GroupTracker()
            self._teams[behavior].load(snapshot)

    def _act(self, steps: StepsByBehavior) -> ActionsByBehavior:
        deciding = (
            (behavior, team_steps.decisions)
            for behavior, team_steps in steps.items()
            if team_steps.decisions
        )
        return {
            behavior: self._teams[behavior].act(team_steps) for behavior, team_steps in deciding
        }

    def close(self) -> None:
        self._loop.env.close()
