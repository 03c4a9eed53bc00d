"""Plays a fixed number of episodes, for recording and for evaluation."""

from collections.abc import Iterator
from threading import Event

from demotools.envs.agent_env import Decisions, Endings
from demotools.envs.gym_env import GymAgentEnv
from demotools.episode import Ending
from demotools.recording.actors import Actor
from demotools.recording.recorder import Recorder
from demotools.spec import Array


def play_episodes(
    env: GymAgentEnv,
    actor: Actor,
    episodes: int,
    seed: int | None,
    stop: Event,
    recorder: Recorder | None = None,
) -> Iterator[tuple[float, int]]:
    """Yield each episode's return and length.

    The first `episodes` to begin are the ones that count. Taking the first to end would favor
    short ones.
    """
    decisions = env.reset(seed)[env.behavior].decisions
    running: dict[int, tuple[float, int]] = {}
    to_begin = episodes
    while not stop.is_set():
        for row, agent in enumerate(decisions.agent_ids.tolist()):
            if to_begin and agent not in running:
                to_begin -= 1
                running[agent] = (0.0, 0)
                if recorder:
                    recorder.begin(agent, _sensors(decisions, row), decisions.action_masks[row])
        if not running:
            return
        actions = actor.act(decisions)
        steps = env.step({env.behavior: actions})[env.behavior]
        decisions, endings = steps.decisions, steps.endings
        if endings:
            actor.memories.forget(endings.agent_ids)
        ended = {} if endings is None else {a: r for r, a in enumerate(endings.agent_ids.tolist())}
        for agent, (total, length) in list(running.items()):
            source, row = (
                (endings, ended[agent]) if endings and agent in ended else (decisions, agent)
            )
            reward = float(source.rewards[row])
            running[agent] = (total + reward, length + 1)
            if recorder:
                mask = source.action_masks[row] if isinstance(source, Decisions) else None
                action = actions.continuous[agent], actions.discrete[agent]
                recorder.add(agent, *action, reward, _sensors(source, row), mask)
            if isinstance(source, Endings):
                if recorder:
                    recorder.end(
                        agent, Ending.TRUNCATED if source.truncated[row] else Ending.TERMINATED
                    )
                yield running.pop(agent)


def _sensors(source: Decisions | Endings, row: int) -> list[Array]:
    return [sensor[row] for sensor in source.observations]
