"""The worker of a run: an environment, and the policies that act in it."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from demotools.envs.agent_env import DecisionSteps, Stat, Steps
from demotools.envs.factory import EnvFactory
from demotools.envs.parameters import Distribution
from demotools.interrupts import stop_event
from demotools.policy.agent_states import AgentMemories
from demotools.policy.policy import Policy
from demotools.policy.sampler import quick_sampler
from demotools.policy.snapshot import Snapshot
from demotools.rl.batch import Transitions, concatenate
from demotools.rollout.agent_processor import Collector, Outcome
from demotools.rollout.workers.pool import worker_seed
from demotools.spec import ActionBuffers, BehaviorSpec, split_team

_MOST_TICKS = 1024  # So that a worker reports even while only idle behaviors play.
_EPISODES_PER_WORKER = 2**36


@dataclass(frozen=True)
class RolloutRequest:
    """All that a worker needs, so that a replacement can carry on from them alone."""

    policies: dict[str, Policy | Snapshot]  # By behavior, with its team.
    learners: set[str]  # The behaviors whose steps are wanted.
    quotas: dict[str, int]  # By name. The block ends when one's learners have made so many steps.
    deterministic: set[str]
    parameters: dict[str, Distribution]
    resets: int  # When it changes, all episodes begin anew.


@dataclass
class Rollout:
    specs: dict[str, BehaviorSpec] = field(default_factory=dict)
    steps: Counter[str] = field(default_factory=Counter)  # Of every behavior.
    transitions: dict[str, Transitions] = field(default_factory=dict)  # Of the learners.
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    stats: list[Stat] = field(default_factory=list)


class _Seat:
    """One team of one behavior."""

    def __init__(self, behavior: str, episode_numbers: Iterator[int]) -> None:
        self.collector = Collector(behavior, episode_numbers)
        self.memories = AgentMemories(0)
        self._policy: Policy | None = None
        self._source: Policy | Snapshot | None = None
        self._own: Policy | None = None

    def take(self, source: Policy | Snapshot, deterministic: bool) -> None:
        """A policy is used as it is, so it follows its trainer. A snapshot gets one of our own."""
        if source is self._source:
            return
        if isinstance(source, Snapshot):
            self._own = self._own or Policy(source.spec, source.architecture)
            self._own.load_state_dict(source.weights)
        policy = self._own if isinstance(source, Snapshot) else source
        assert policy is not None
        if policy is not self._policy:
            self.memories = AgentMemories(policy.memory_size)  # Teams may share a policy.
            act = partial(policy.get_action, deterministic=deterministic, memories=self.memories)
            self._sample = act if deterministic else quick_sampler(policy) or act
        self._source, self._policy = source, policy

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        info = self._sample(decisions)
        self.collector.remember(decisions, info)
        return info.actions


class RolloutWorker:
    def __init__(
        self, factory: EnvFactory, seed: int, is_remote: bool, index: int, life: int
    ) -> None:
        self._env, self._seed = factory.open(index), worker_seed(seed, index, life)
        if is_remote:
            torch.manual_seed(self._seed)
        self._index, self._life = index, life
        # Unique in the run, so that no store links the steps of two episodes.
        self._episode_numbers = itertools.count((life * 2**12 + index) * _EPISODES_PER_WORKER + 1)
        self._seats: dict[str, _Seat] = {}
        self._parameters: dict[str, Distribution] = {}
        self._resets: int | None = None
        self._news: Mapping[str, Steps] = {}

    def collect(self, request: RolloutRequest) -> Rollout:
        """Play until a quota is met, or a behavior appears that the request have no policy for."""
        self._obey(request)
        block, gathered = (
            Rollout(),
            {behavior: list[Transitions]() for behavior in request.learners},
        )
        owed, stop = dict(request.quotas), stop_event()
        for _ in range(_MOST_TICKS):
            if stop.is_set() or self._env.behavior_specs.keys() - self._seats.keys():
                break
            for behavior, transitions in self._tick():
                block.steps[behavior] += len(transitions)
                if behavior in gathered:
                    gathered[behavior].append(transitions)
                    owed[split_team(behavior)[0]] -= len(transitions)
            if min(owed.values(), default=1) <= 0:
                break
        block.transitions = {name: concatenate(parts) for name, parts in gathered.items() if parts}
        for behavior, seat in self._seats.items():
            block.outcomes[behavior], seat.collector.outcomes = seat.collector.outcomes, []
        block.specs, block.stats = dict(self._env.behavior_specs), self._env.take_stats()
        return block

    def _obey(self, request: RolloutRequest) -> None:
        changed = {
            name: replace(each, seed=worker_seed(each.seed, self._index, self._life) % 2**31)
            for name, each in request.parameters.items()
            if each != self._parameters.get(name)
        }
        self._env.set_parameters(changed)
        self._parameters = request.parameters
        if request.resets != self._resets:
            self._news = self._env.reset(self._seed if self._resets is None else None)
            self._resets, self._seats = request.resets, {}
        for behavior, policy in request.policies.items():
            if behavior not in self._seats:
                self._seats[behavior] = _Seat(behavior, self._episode_numbers)
            self._seats[behavior].take(policy, behavior in request.deterministic)

    def _tick(self) -> Iterator[tuple[str, Transitions]]:
        asking = {name: steps.decisions for name, steps in self._news.items() if steps.decisions}
        self._news = self._env.step(
            {name: self._seats[name].act(own) for name, own in asking.items()}
        )
        for behavior, steps in self._news.items():
            if seat := self._seats.get(behavior):
                yield from ((behavior, part) for part in seat.collector.complete(steps))
                if steps.terminals:
                    seat.memories.forget(steps.terminals.agent_ids)

    def close(self) -> None:
        self._env.close()
