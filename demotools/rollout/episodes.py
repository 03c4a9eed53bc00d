"""Counts and records the episodes that are played."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.episode import Ending
from demotools.rollout.recording.recorder import Recorder
from demotools.spec import ActionBuffers, Array, split_team

Agent = tuple[str, int]  # Its behavior, with the team, and its id.


@dataclass
class _Running:
    total: float = 0.0
    length: int = 0
    action: tuple[Array, ...] = ()  # That awaits its outcome.


class EpisodeLog:
    """Follows the agents of one behavior, in all its teams, and records them if it is given how.

    The first `episodes` to begin are the ones that count. Taking the first to end would favor
    short ones.
    """

    def __init__(self, name: str, episodes: float, recorder: Recorder | None) -> None:
        self._name, self._to_begin, self._recorder = name, episodes, recorder
        self._running: dict[Agent, _Running] = {}
        self.steps = 0

    @property
    def is_complete(self) -> bool:
        return not (self._running or self._to_begin)

    @property
    def current_return(self) -> float:
        return sum(episode.total for episode in self._running.values())

    def observe(self, news: Mapping[str, Steps]) -> Iterator[tuple[float, int]]:
        """Take in what the noted actions led to. Yields each ended episode's return and length."""
        for behavior, steps in news.items():
            if steps.endings:
                yield from self._end(behavior, steps.endings)
            self.follow(behavior, steps.decisions)

    def cut(self) -> None:
        """Keep the episodes under way as unfinished ones."""
        if self._recorder:
            for agent in self._running:
                self._recorder.end(agent, Ending.UNFINISHED)
        self._running.clear()

    def discard(self) -> None:
        """Forget the episodes under way. Others take their places."""
        for agent, episode in self._running.items():
            self._to_begin += 1
            self.steps -= episode.length
            if self._recorder:
                self._recorder.discard(agent)
        self._running.clear()

    def _end(self, behavior: str, endings: TerminalSteps) -> Iterator[tuple[float, int]]:
        for row, agent_id in enumerate(endings.agent_ids.tolist()):
            if (agent := (behavior, agent_id)) in self._running:
                self._add_step(agent, endings, row, None)
                if self._recorder:
                    ending = Ending.TRUNCATED if endings.truncated[row] else Ending.TERMINATED
                    self._recorder.end(agent, ending)
                episode = self._running.pop(agent)
                yield episode.total, episode.length

    def follow(self, behavior: str, decisions: DecisionSteps) -> None:
        for row, agent_id in enumerate(decisions.agent_ids.tolist()):
            agent, mask = (behavior, agent_id), decisions.action_masks[row]
            if agent in self._running:
                self._add_step(agent, decisions, row, mask)
            elif self._to_begin and split_team(behavior)[0] == self._name:
                self._to_begin -= 1
                self._running[agent] = _Running()
                if self._recorder:
                    self._recorder.begin(agent, _sensors(decisions, row), mask)

    def note(self, behavior: str, decisions: DecisionSteps, actions: ActionBuffers) -> None:
        for row, agent_id in enumerate(decisions.agent_ids.tolist()):
            if episode := self._running.get((behavior, agent_id)):
                episode.action = actions.continuous[row], actions.discrete[row]

    def _add_step(
        self, agent: Agent, source: DecisionSteps | TerminalSteps, row: int, mask: Array | None
    ) -> None:
        episode, reward = self._running[agent], float(source.rewards[row])
        episode.total += reward
        episode.length += 1
        self.steps += 1
        if self._recorder:
            continuous, discrete = episode.action
            self._recorder.add(agent, continuous, discrete, reward, _sensors(source, row), mask)


def _sensors(source: DecisionSteps | TerminalSteps, row: int) -> list[Array]:
    return [sensor[row] for sensor in source.observations]
