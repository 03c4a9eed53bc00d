"""Plays a fixed number of episodes, for recording and for evaluation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from demotools.envs.agent_env import AgentEnv, Decisions, Endings, Steps
from demotools.episode import Ending
from demotools.interrupts import stop_event
from demotools.recording.actors import Actor
from demotools.recording.recorder import Recorder
from demotools.spec import ActionBuffers, Array, split_team

Agent = tuple[str, int]  # Its behavior, with the team, and its id.


@dataclass
class _Running:
    total: float = 0.0
    length: int = 0
    action: tuple[Array, ...] = ()  # That awaits its outcome.


class EpisodePlayer:
    """Follows the agents of one behavior, in all its teams. Those of others only act.

    The first `episodes` to begin are the ones that count. Taking the first to end would favor
    short ones.
    """

    def __init__(self, name: str, episodes: int, recorder: Recorder | None) -> None:
        self._name, self._to_begin, self._recorder = name, episodes, recorder
        self._running: dict[Agent, _Running] = {}

    def play(
        self, env: AgentEnv, news: Mapping[str, Steps], actor_for: Callable[[str], Actor]
    ) -> Iterator[tuple[float, int]]:
        """Yield each episode's return and length."""
        while True:
            for behavior, steps in news.items():
                if steps.endings:
                    actor_for(behavior).memories.forget(steps.endings.agent_ids)
                    yield from self._end(behavior, steps.endings)
                self._continue(behavior, steps.decisions)
            if stop_event().is_set() or not (self._running or self._to_begin):
                return
            actions = {}
            for behavior, steps in news.items():
                if steps.decisions:
                    actions[behavior] = actor_for(behavior).act(steps.decisions)
                    self._note(behavior, steps.decisions, actions[behavior])
            news = env.step(actions)
            env.take_stats()

    def _end(self, behavior: str, endings: Endings) -> Iterator[tuple[float, int]]:
        for row, agent_id in enumerate(endings.agent_ids.tolist()):
            if (agent := (behavior, agent_id)) in self._running:
                self._add_step(agent, endings, row, None)
                if self._recorder:
                    ending = Ending.TRUNCATED if endings.truncated[row] else Ending.TERMINATED
                    self._recorder.end(agent, ending)
                episode = self._running.pop(agent)
                yield episode.total, episode.length

    def _continue(self, behavior: str, decisions: Decisions) -> None:
        for row, agent_id in enumerate(decisions.agent_ids.tolist()):
            agent, mask = (behavior, agent_id), decisions.action_masks[row]
            if agent in self._running:
                self._add_step(agent, decisions, row, mask)
            elif self._to_begin and split_team(behavior)[0] == self._name:
                self._to_begin -= 1
                self._running[agent] = _Running()
                if self._recorder:
                    self._recorder.begin(agent, _sensors(decisions, row), mask)

    def _note(self, behavior: str, decisions: Decisions, actions: ActionBuffers) -> None:
        for row, agent_id in enumerate(decisions.agent_ids.tolist()):
            if episode := self._running.get((behavior, agent_id)):
                episode.action = actions.continuous[row], actions.discrete[row]

    def _add_step(
        self, agent: Agent, source: Decisions | Endings, row: int, mask: Array | None
    ) -> None:
        episode, reward = self._running[agent], float(source.rewards[row])
        episode.total += reward
        episode.length += 1
        if self._recorder:
            continuous, discrete = episode.action
            self._recorder.add(agent, continuous, discrete, reward, _sensors(source, row), mask)


def _sensors(source: Decisions | Endings, row: int) -> list[Array]:
    return [sensor[row] for sensor in source.observations]
