"""Joins each agent's decision with what later came of it, into transitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.rl.batch import Transitions
from demotools.rollout.policy_actor import PolicyOutput
from demotools.spec import Array

_NO_ROW = -1
_DECIDED = ("action_masks", "continuous", "discrete", "raw_continuous", "log_prob", "lstm_state")


class EpisodeStats(NamedTuple):
    total: float
    length: int
    last_reward: float
    truncated: bool
    group_total: float = 0.0  # The group's part of `total`.
    left_mates: bool = False  # Others of its group play on.


@dataclass(slots=True)
class _EpisodeTotals:
    id: int
    total: float = 0.0
    group_total: float = 0.0
    length: int = 0


class AgentProcessor:
    """For one behavior, whose agents may join, leave and skip steps.

    A step only keeps its arrays, and notes which decision each outcome answers. `take` joins them
    for a whole rollout at once.
    """

    def __init__(self, behavior: str, episode_ids: Iterator[int]) -> None:
        self._behavior, self._next_ids = behavior, episode_ids
        self._decided: list[tuple[Array, ...]] = []  # `_DECIDED`, the groups, and the sensors.
        self._versions: list[int] = []  # Per row of those.
        self._waiting: dict[int, int] = {}  # By agent, the row that has no outcome yet.
        self._outcomes: list[DecisionSteps | TerminalSteps] = []
        self._answered: list[int] = []  # Per row of the outcomes.
        self._left_mates: set[int] = set()  # Rows of decisions.
        self._groups: dict[int, int] = {}  # By agent, for those that are in one.
        self._open: dict[int, _EpisodeTotals] = {}  # By agent.
        self.episodes: list[EpisodeStats] = []  # Those that had ended by the last `take`.

    def add_decisions(self, decisions: DecisionSteps, output: PolicyOutput, version: int) -> None:
        agents, groups = decisions.agent_ids.tolist(), decisions.group_ids
        if groups is None:
            groups = np.zeros(len(agents), np.int64)
        elif self._groups or groups.any():
            self._groups.update(zip(agents, groups.tolist(), strict=True))
        actions, raw, log_prob, lstm_state = output
        chosen = decisions.action_masks, actions.continuous, actions.discrete, raw, log_prob
        self._decided.append((*chosen, lstm_state, groups, *decisions.observations))
        self._waiting.update(zip(agents, count(len(self._versions))))
        self._versions += [version] * len(agents)

    def add_outcomes(self, steps: Steps) -> int:
        """Returns how many transitions they finish."""
        finished, pop = 0, self._waiting.pop
        # Terminals first: an id in both has ended one episode, and its decision begins the next.
        for side in (steps.terminals, steps.decisions):
            if not side:
                continue
            side.require_finite(self._behavior, "Correct it, then continue with --resume.")
            agents = side.agent_ids.tolist()
            rows = [pop(agent, _NO_ROW) for agent in agents]
            finished += len(rows) - rows.count(_NO_ROW)
            self._outcomes.append(side)
            self._answered += rows
            if self._groups and side is steps.terminals:
                left = [self._groups.pop(agent, 0) for agent in agents]
                playing = set(self._groups.values()) - {0}
                self._left_mates |= {
                    r for r, group in zip(rows, left, strict=True) if group in playing
                }
        return finished

    def take(self) -> Transitions | None:
        """The transitions that were finished since the last call, in that order."""
        outcomes, answered = self._outcomes, np.array(self._answered, np.int64)
        self._outcomes, self._answered = [], []
        kept = np.flatnonzero(answered != _NO_ROW)  # An episode's first observation ends nothing.
        if not len(kept):
            return None
        rows, decided = answered[kept], [*map(np.concatenate, zip(*self._decided, strict=True))]
        chosen = [column.take(rows, axis=0) for column in decided]
        columns = dict(zip((*_DECIDED, "group_id"), chosen, strict=False))
        columns |= {f"observations.{i}": part for i, part in enumerate(chosen[len(columns) :])}
        agents, *results = (
            np.concatenate(parts).take(kept, axis=0)
            for parts in zip(*map(self._outcome_columns, outcomes), strict=True)
        )
        agent_rewards, group_rewards, has_ended, truncated, next_masks, *sensors = results
        columns |= {f"next_observations.{i}": part for i, part in enumerate(sensors)}
        columns |= {
            "discrete": columns["discrete"].astype(np.int64),
            "lstm_state": columns["lstm_state"][:, None],
            "policy_version": np.array(self._versions, np.int64)[rows],
            "rewards": (rewards := agent_rewards + group_rewards),
            "group_reward": group_rewards,
            "terminated": has_ended & ~truncated,
            "truncated": truncated,
            "next_action_masks": next_masks,
            "episode_id": self._follow(agents, rows, rewards, group_rewards, has_ended, truncated),
        }
        self._keep_waiting(decided)
        return Transitions.from_dict(columns)

    def _outcome_columns(self, side: DecisionSteps | TerminalSteps) -> tuple[Array, ...]:
        size, groups = len(side.agent_ids), side.group_rewards
        rewards = side.rewards, np.zeros(size, np.float32) if groups is None else groups
        if isinstance(side, TerminalSteps):
            masks = np.ones((size, self._decided[0][0].shape[1]), bool)
            ending = np.ones(size, bool), side.truncated, masks
        else:
            ending = (never := np.zeros(size, bool)), never, side.action_masks
        return side.agent_ids, *rewards, *ending, *side.observations

    def _follow(self, *columns: Array) -> Array:
        """Adds each transition to its episode, and returns that episode's id."""
        ids, episodes = [], self._open
        for agent, row, reward, of_group, has_ended, truncated in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            if (episode := episodes.get(agent)) is None:
                episode = episodes[agent] = _EpisodeTotals(next(self._next_ids))
            ids.append(episode.id)
            episode.total += reward
            episode.group_total += of_group
            episode.length += 1
            if has_ended:
                del episodes[agent]
                ending = reward, truncated, episode.group_total, row in self._left_mates
                self.episodes.append(EpisodeStats(episode.total, episode.length, *ending))
        self._left_mates.clear()
        return np.array(ids, np.int64)

    def _keep_waiting(self, decided: list[Array]) -> None:
        rows = list(self._waiting.values())
        self._decided = [tuple(column[rows] for column in decided)] if rows else []
        self._versions = [self._versions[row] for row in rows]
        self._waiting = dict(zip(self._waiting, count()))
