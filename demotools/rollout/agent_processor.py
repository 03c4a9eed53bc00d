"""Joins each agent's decision with what later came of it, into transitions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.rl.batch import Transitions
from demotools.rollout.policy_actor import PolicyOutput
from demotools.spec import Array


class EpisodeStats(NamedTuple):
    total: float
    length: int
    last_reward: float
    truncated: bool
    group_total: float = 0.0  # The group's part of `total`.
    left_mates: bool = False  # Others of its group play on.


class AgentProcessor:
    """For one behavior, whose agents may join, leave and skip steps.

    Each agent that is in an episode holds one row (its slot) of the pending columns.
    """

    def __init__(self, behavior: str, episode_ids: Iterator[int]) -> None:
        self._behavior, self._next_ids = behavior, episode_ids
        self._slots: dict[int, int] = {}
        self._free_slots: list[int] = []
        self._pending: dict[str, Array] = {}
        self._returns, self._lengths = np.zeros(0), np.zeros(0, np.int64)
        self._episode_ids, self._group_returns = np.zeros(0, np.int64), np.zeros(0)
        self.episodes: list[EpisodeStats] = []  # Those that have ended.

    def add_decisions(self, decisions: DecisionSteps, output: PolicyOutput, version: int) -> None:
        groups = decisions.group_ids
        columns = {
            **{f"observations.{i}": rows for i, rows in enumerate(decisions.observations)},
            "action_masks": decisions.action_masks,
            "continuous": output.actions.continuous,
            "discrete": output.actions.discrete.astype(np.int64),
            "raw_continuous": output.raw_continuous,
            "log_prob": output.log_prob,
            "policy_version": np.full(len(decisions), version, np.int64),
            "group_id": np.zeros(len(decisions), np.int64) if groups is None else groups,
            "lstm_state": output.lstm_state[:, None],
        }
        agents = decisions.agent_ids.tolist()
        joining = [agent for agent in agents if agent not in self._slots]
        if len(joining) > len(self._free_slots):
            self._grow(len(joining), columns)
        for agent in joining:
            slot = self._slots[agent] = self._free_slots.pop()
            self._episode_ids[slot] = next(self._next_ids)
        slots = np.array([self._slots[agent] for agent in agents])
        for name, column in columns.items():
            if column.size:
                self._pending[name][slots] = column

    def _grow(self, needed: int, columns: dict[str, Array]) -> None:
        old_size = len(self._returns)
        extra = max(needed, old_size)

        def grown(column: Array) -> Array:
            return np.concatenate([column, np.zeros((extra, *column.shape[1:]), column.dtype)])

        self._pending = {n: grown(self._pending.get(n, new[:0])) for n, new in columns.items()}
        self._returns, self._lengths = grown(self._returns), grown(self._lengths)
        self._episode_ids, self._group_returns = map(
            grown, (self._episode_ids, self._group_returns)
        )
        self._free_slots += reversed(range(old_size, old_size + extra))

    def complete(self, steps: Steps) -> list[Transitions]:
        """The transitions that `steps` finishes."""
        # Terminals first: an id in both has ended one episode, and its decision begins the next.
        sides = (steps.terminals, steps.decisions)
        return [part for agents in sides if agents and (part := self._complete(agents))]

    def _complete(self, agents: DecisionSteps | TerminalSteps) -> Transitions | None:
        group_rewards = agents.group_rewards
        group_rewards = np.zeros_like(agents.rewards) if group_rewards is None else group_rewards
        rewards = agents.rewards + group_rewards
        agents.require_finite(self._behavior, "Correct it, then continue with --resume.")
        find = self._slots.pop if isinstance(agents, TerminalSteps) else self._slots.get
        found = [find(agent, -1) for agent in agents.agent_ids.tolist()]
        slots = np.array(found)
        rows: Array | slice = slice(None)
        if -1 in found:  # An episode's first observation completes nothing.
            rows = np.flatnonzero(slots >= 0)
            slots = slots[rows]
        if not len(slots):
            return None
        columns = {name: column.take(slots, axis=0) for name, column in self._pending.items()}
        columns |= {f"next_observations.{i}": s[rows] for i, s in enumerate(agents.observations)}
        columns |= {"rewards": rewards[rows], "group_reward": group_rewards[rows]}
        columns["episode_id"] = self._episode_ids[slots]
        self._returns[slots] += columns["rewards"]
        self._lengths[slots] += 1
        if agents.group_rewards is not None:
            self._group_returns[slots] += columns["group_reward"]
        if isinstance(agents, TerminalSteps):
            truncated = agents.truncated[rows]
            self._finish_episodes(slots, columns["rewards"], truncated)
            terminated, next_masks = ~truncated, np.ones_like(columns["action_masks"])
        else:
            terminated = truncated = np.zeros(len(slots), bool)
            next_masks = agents.action_masks[rows]
        ending = {"terminated": terminated, "truncated": truncated, "next_action_masks": next_masks}
        return Transitions.from_dict(columns | ending)

    def _finish_episodes(self, slots: Array, rewards: Array, truncated: Array) -> None:
        groups = self._pending["group_id"]
        left_mates = groups[slots] != 0
        if left_mates.any():
            left_mates &= np.isin(groups[slots], groups[list(self._slots.values())])
        columns = self._returns[slots], self._lengths[slots], rewards, truncated
        of_groups = self._group_returns[slots], left_mates
        self.episodes += map(EpisodeStats, *(each.tolist() for each in (*columns, *of_groups)))
        self._returns[slots] = self._lengths[slots] = self._group_returns[slots] = 0
        self._free_slots += slots.tolist()
