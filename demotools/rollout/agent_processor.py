"""Joins each agent's decision with what later came of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.errors import DemotoolsError
from demotools.policy.policy import ActionInfo
from demotools.rl.batch import Transitions
from demotools.spec import Array


class Outcome(NamedTuple):
    """Of one agent's episode."""

    total: float
    length: int
    last_reward: float
    truncated: bool


class Collector:
    """For one behavior, whose agents may join, leave and skip steps.

    Each agent that is in an episode holds one row (its slot) of the waiting columns.
    """

    def __init__(self, behavior: str, episode_numbers: Iterator[int]) -> None:
        self._behavior, self._episode_numbers = behavior, episode_numbers
        self._slots: dict[int, int] = {}
        self._free_slots: list[int] = []
        self._waiting: list[Array] = []
        self._returns, self._lengths = np.zeros(0), np.zeros(0, np.int64)
        self._episodes = np.zeros(0, np.int64)
        self.outcomes: list[Outcome] = []

    def remember(self, decisions: DecisionSteps, info: ActionInfo) -> None:
        columns = [
            *decisions.observations,
            decisions.action_masks,
            info.actions.continuous,
            info.actions.discrete.astype(np.int64),
            info.raw_continuous,
            info.memories[:, None],
        ]
        agents = decisions.agent_ids.tolist()
        joining = [agent for agent in agents if agent not in self._slots]
        if len(joining) > len(self._free_slots):
            self._grow(len(joining), columns)
        for agent in joining:
            slot = self._slots[agent] = self._free_slots.pop()
            self._episodes[slot] = next(self._episode_numbers)
        slots = np.array([self._slots[agent] for agent in agents])
        for waiting, column in zip(self._waiting, columns, strict=True):
            if column.size:
                waiting[slots] = column

    def _grow(self, needed: int, columns: list[Array]) -> None:
        old_size = len(self._returns)
        extra = max(needed, old_size)

        def grown(column: Array) -> Array:
            return np.concatenate([column, np.zeros((extra, *column.shape[1:]), column.dtype)])

        self._waiting = [grown(column) for column in self._waiting or [new[:0] for new in columns]]
        self._returns, self._lengths = grown(self._returns), grown(self._lengths)
        self._episodes = grown(self._episodes)
        self._free_slots += reversed(range(old_size, old_size + extra))

    def complete(self, steps: Steps) -> list[Transitions]:
        """The transitions that `steps` finishes."""
        # Endings first: an id in both has ended one episode, and its decision begins the next.
        sides = (steps.terminals, steps.decisions)
        return [part for news in sides if news and (part := self._join(news))]

    def _join(self, news: DecisionSteps | TerminalSteps) -> Transitions | None:
        self._require_finite(news)
        has_ended = isinstance(news, TerminalSteps)
        find = self._slots.pop if has_ended else self._slots.get
        found = [find(agent, -1) for agent in news.agent_ids.tolist()]
        slots = np.array(found)
        rows: Array | slice = slice(None)
        if -1 in found:  # An episode's first observation completes nothing.
            rows = np.flatnonzero(slots >= 0)
            slots = slots[rows]
        if not len(slots):
            return None
        *observations, masks, continuous, discrete, raw, memories = (
            column.take(slots, axis=0) for column in self._waiting
        )
        rewards = news.rewards[rows] + (
            0 if news.group_rewards is None else news.group_rewards[rows]
        )
        self._returns[slots] += rewards
        self._lengths[slots] += 1
        if isinstance(news, TerminalSteps):
            truncated = news.truncated[rows]
            self._finish_episodes(slots, rewards, truncated)
            terminated, next_masks = ~truncated, np.ones_like(masks)
        else:
            terminated = truncated = np.zeros(len(slots), bool)
            next_masks = news.action_masks[rows]
        return Transitions(
            observations,
            [sensor[rows] for sensor in news.observations],
            masks,
            next_masks,
            continuous,
            discrete,
            rewards,
            terminated,
            truncated,
            raw,
            episodes=self._episodes[slots],
            memories=memories,
        )

    def _finish_episodes(self, slots: Array, rewards: Array, truncated: Array) -> None:
        columns = self._returns[slots], self._lengths[slots], rewards, truncated
        self.outcomes += map(Outcome, *(column.tolist() for column in columns))
        self._returns[slots] = self._lengths[slots] = 0
        self._free_slots += slots.tolist()

    def _require_finite(self, news: DecisionSteps | TerminalSteps) -> None:
        for index, column in enumerate([news.rewards, *news.observations]):
            if column.dtype != np.uint8 and np.count_nonzero(np.isfinite(column)) < column.size:
                what = f"value in sensor {index - 1}" if index else "reward"
                raise DemotoolsError(
                    f"The environment gave '{self._behavior}' a NaN or infinite {what}. "
                    "Correct the environment, then continue with --resume."
                )
