"""Joins each agent's decision with what later came of it."""

import numpy as np

from demotools.envs.agent_env import Decisions, Endings, Steps
from demotools.errors import DemotoolsError
from demotools.nn.policy import ActionInfo
from demotools.rl.batch import Transitions
from demotools.rl.metrics import Metrics
from demotools.spec import Array


class Collector:
    """For one behavior, whose agents may join, leave and skip steps.

    Each agent that is in an episode holds one row (its slot) of the waiting columns.
    """

    def __init__(self, behavior: str, metrics: Metrics) -> None:
        self._behavior, self._metrics = behavior, metrics
        self._slots: dict[int, int] = {}
        self._free_slots: list[int] = []
        self._waiting: list[Array] = []
        self._returns, self._lengths = np.zeros(0), np.zeros(0, np.int64)

    def remember(self, decisions: Decisions, info: ActionInfo) -> None:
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
            self._slots[agent] = self._free_slots.pop()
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
        self._free_slots += reversed(range(old_size, old_size + extra))

    def complete(self, steps: Steps) -> Transitions | None:
        """The transitions that `steps` finishes."""
        # Endings first: an id in both has ended one episode, and its decision begins the next.
        parts = [
            part for news in (steps.endings, steps.decisions) if news and (part := self._join(news))
        ]
        if len(parts) < 2:
            return parts[0] if parts else None
        first, second = (part.flat() for part in parts)
        return Transitions.from_flat(
            [np.concatenate(pair) for pair in zip(first, second, strict=True)]
        )

    def _join(self, news: Decisions | Endings) -> Transitions | None:
        self._require_finite(news)
        has_ended = isinstance(news, Endings)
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
        rewards = news.rewards[rows]
        self._returns[slots] += rewards
        self._lengths[slots] += 1
        if isinstance(news, Endings):
            self._finish_episodes(slots)
            truncated = news.truncated[rows]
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
            agents=slots,
            memories=memories,
        )

    def _finish_episodes(self, slots: Array) -> None:
        totals = {
            "Environment/Cumulative Reward": float(self._returns[slots].sum()),
            "Environment/Episode Length": float(self._lengths[slots].sum()),
        }
        self._metrics.add(totals, len(slots))
        self._returns[slots] = self._lengths[slots] = 0
        self._free_slots += slots.tolist()

    def _require_finite(self, news: Decisions | Endings) -> None:
        for index, column in enumerate([news.rewards, *news.observations]):
            if column.dtype != np.uint8 and not np.isfinite(column).all():
                what = f"value in sensor {index - 1}" if index else "reward"
                raise DemotoolsError(
                    f"The environment gave '{self._behavior}' a NaN or infinite {what}. "
                    "Correct the environment, then continue with --resume."
                )
