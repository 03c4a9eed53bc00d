"""Counts and records the episodes that are played."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from demotools.envs.agent_env import (
    ActionsByBehavior,
    AgentEnv,
    AgentSteps,
    StepsByBehavior,
    TerminalSteps,
)
from demotools.episode import ActedBy, Ending
from demotools.rollout import stalls
from demotools.rollout.loop import Controller, EnvironmentLoop, StepCallback, require_progress
from demotools.rollout.recording.recorder import StepSink
from demotools.spec import Array, split_team

DEFAULT_MAX_EPISODE_STEPS = 30_000

AgentKey = tuple[str, int]  # Its behavior, with the team, and its id.


class PlayedEpisode(NamedTuple):
    total: float
    length: int
    number: int  # In the order of their beginnings, which is that of their seeds.
    success: bool | None  # If the environment tells.
    has_timed_out: bool  # By the environment's own limit.
    is_cut: bool  # By ours.
    has_stalled: bool


EpisodeResults = Generator[PlayedEpisode, None, None]


@dataclass
class _CountedEpisode:
    number: int
    total: float = 0.0
    length: int = 0
    seen_at: int = 0  # The environment's step at which its agent last decided.
    action: tuple[Array, ...] = ()  # That awaits its outcome.
    acted_by: ActedBy = ActedBy.DEMONSTRATOR
    samples: list[Array] = field(default_factory=list)  # Of its observations,
    totals: list[float] = field(default_factory=list)  # and of its return so far.


class EpisodeLog(StepCallback):
    """Follows the agents of one behavior, in all its teams, and gives their steps to a recorder.

    The first `episodes` to begin are the ones that count. Taking the first to end would favor
    short ones. An episode is cut at `max_steps`, so that one that never ends cannot hang a command.
    """

    def __init__(
        self,
        name: str,
        episodes: float,
        recorder: StepSink | None,
        env: AgentEnv | None = None,
        max_steps: float = math.inf,
        follows: Callable[[AgentKey], bool] = lambda _: True,
    ) -> None:
        """With `env`, the actions that it really played are recorded, in place of those given.

        Only agents that it `follows` begin an episode.
        """
        self._env, self._follows = env, follows
        self.acted_by = ActedBy.DEMONSTRATOR  # Of the next actions.
        self._answered: tuple[StepsByBehavior, ActionsByBehavior] = {}, {}
        self._name, self._to_begin, self._recorder = name, episodes, recorder
        self._open: dict[AgentKey, _CountedEpisode] = {}
        self.finished: deque[PlayedEpisode] = deque()
        self._numbers = count()
        self.steps = self.cut_episodes = 0
        self._max_steps, self._env_steps, self._progress_at = max_steps, 0, 0
        self._stuck: set[AgentKey] = set()  # Their episodes were cut, and have not ended since.

    @property
    def is_complete(self) -> bool:
        return not (self._open or self._to_begin)

    @property
    def current_return(self) -> float:
        return sum(episode.total for episode in self._open.values())

    def play(
        self, loop: EnvironmentLoop, controller: Controller, callbacks: Sequence[StepCallback] = ()
    ) -> EpisodeResults:
        """Run the loop until all episodes are played, or until Ctrl-C."""
        self.on_reset(loop.steps)
        while not self.is_complete:
            if self._stuck and not self._open:
                loop.reset()
                for callback in (self, *callbacks):
                    callback.on_reset(loop.steps)
            if not loop.run(controller, lambda: self.finished, [self, *callbacks]):
                return
            while self.finished:
                yield self.finished.popleft()

    def on_action(self, steps: StepsByBehavior, actions: ActionsByBehavior) -> None:
        if self._recorder:
            self._answered = steps, actions

    def _note_played_actions(self) -> None:
        (steps, actions), self._answered = self._answered, ({}, {})
        for behavior, asked in actions.items():
            taken = self._env.played(behavior, asked) if self._env else asked
            for row, agent_id in enumerate(steps[behavior].decisions.agent_ids.tolist()):
                if episode := self._open.get((behavior, agent_id)):
                    episode.action = taken.continuous[row], taken.discrete[row]
                    episode.acted_by = self.acted_by

    def on_step(self, steps: StepsByBehavior) -> None:
        self._note_played_actions()
        self._env_steps += 1
        for behavior, team_steps in steps.items():
            if team_steps.terminals:
                self._end(behavior, team_steps.terminals)
            for row, agent_id in enumerate(team_steps.decisions.agent_ids.tolist()):
                agent, mask = (behavior, agent_id), team_steps.decisions.action_masks[row]
                if agent in self._open:
                    self._add_step(agent, team_steps.decisions, row, mask)
                elif (
                    self._to_begin
                    and split_team(behavior)[0] == self._name
                    and agent not in self._stuck
                    and self._follows(agent)
                ):
                    self._to_begin -= 1
                    self._open[agent] = _CountedEpisode(
                        next(self._numbers), seen_at=self._env_steps
                    )
                    if self._recorder:
                        self._recorder.begin(agent, _sensors(team_steps.decisions, row), mask)
        self._cut_endless_episodes()

    def _cut_endless_episodes(self) -> None:
        for agent, episode in list(self._open.items()):
            self._progress_at = max(self._progress_at, episode.seen_at)
            if max(episode.length, self._env_steps - episode.seen_at) >= self._max_steps:
                self._finish(agent, Ending.TRUNCATED, is_cut=True)
                self._stuck.add(agent)
                self.cut_episodes, self._progress_at = self.cut_episodes + 1, self._env_steps
        require_progress(self._env_steps - self._progress_at, [self._name])

    def on_reset(self, steps: StepsByBehavior) -> None:
        """Discard the open episodes. Those that `steps` begins take their places."""
        self.abandon()
        self._stuck.clear()
        self.on_step(steps)

    def abandon(self) -> None:
        """Discard the open episodes."""
        for agent, episode in self._open.items():
            self._to_begin += 1
            self.steps -= episode.length
            if self._recorder:
                self._recorder.discard(agent)
        self._open.clear()

    def cut(self) -> None:
        """Keep the open episodes as unfinished ones."""
        if self._recorder:
            for agent in self._open:
                self._recorder.end(agent, Ending.UNFINISHED)
        self._open.clear()

    def _end(self, behavior: str, terminals: TerminalSteps) -> None:
        for row, agent_id in enumerate(terminals.agent_ids.tolist()):
            self._stuck.discard(agent := (behavior, agent_id))
            if agent in self._open:
                self._add_step(agent, terminals, row, None)
                ending = Ending.TRUNCATED if terminals.truncated[row] else Ending.TERMINATED
                self._finish(
                    agent, ending, terminals.successes[row] if terminals.successes else None
                )

    def _finish(
        self, agent: AgentKey, ending: Ending, success: bool | None = None, is_cut: bool = False
    ) -> None:
        if self._recorder:
            self._recorder.end(agent, ending)
        episode = self._open.pop(agent)
        is_late = ending is Ending.TRUNCATED
        has_stalled = is_late and stalls.has_stalled(episode.samples, episode.totals)
        how = success, is_late and not is_cut, is_cut, has_stalled
        self.finished.append(PlayedEpisode(episode.total, episode.length, episode.number, *how))

    def _add_step(self, agent: AgentKey, source: AgentSteps, row: int, mask: Array | None) -> None:
        episode, reward = self._open[agent], float(source.rewards[row])
        group_reward = 0.0 if source.group_rewards is None else float(source.group_rewards[row])
        episode.total += reward + group_reward
        episode.length, episode.seen_at = episode.length + 1, self._env_steps
        self.steps += 1
        if episode.length % stalls.STRIDE == 1 and self._max_steps < math.inf:
            episode.samples.append(stalls.sample_of(_sensors(source, row)))
            episode.totals.append(episode.total)
        if self._recorder:
            continuous, discrete = episode.action
            outcome = reward, _sensors(source, row), mask, group_reward
            self._recorder.add(agent, continuous, discrete, *outcome, episode.acted_by)


def _sensors(source: AgentSteps, row: int) -> list[Array]:
    return [sensor[row] for sensor in source.observations]
