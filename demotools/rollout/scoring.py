"""Plays a policy that is being trained, on the same episodes each time."""

from contextlib import ExitStack
from functools import cached_property

from demotools.errors import Stopped
from demotools.policy.snapshot import Snapshot
from demotools.rollout.arrivals import Outcome, PlayedArrivals
from demotools.rollout.episode_runner import EpisodeRunner, RunningEnv
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.policy_actor import actor_for


class Player:
    """A worker that plays deterministically. It opens its environment when it first plays."""

    def __init__(self, runner: EpisodeRunner, seed: int, index: int, restarts: int) -> None:
        self._runner, self._seed, self._index = runner, seed, index
        self._exits = ExitStack()

    @cached_property
    def running(self) -> RunningEnv:
        return self._exits.enter_context(self._runner.open(self._seed, self._index))

    def open(self) -> None:
        _ = self.running

    def play(
        self,
        snapshot: Snapshot,
        episodes: int,
        seed: int,
        max_episode_steps: int,
        sink: PlayedArrivals | None = None,
    ) -> list[tuple[float, Outcome | None]]:
        """Each episode's return, and its outcome if there is a sink, in the order of the seeds."""
        running = self.running
        running.policies.assign(lambda: actor_for(snapshot.policy(), deterministic=True))
        running.env.plan_episodes(seed, episodes)
        running.loop.reset(seed)
        running.policies.on_reset(running.loop.steps)
        log = EpisodeLog(running.header.behavior, episodes, sink, max_steps=max_episode_steps)
        played = list(log.play(running.loop, running.policies.act, [running.policies]))
        if len(played) < episodes:
            raise Stopped
        outcomes = sink.log.finished if sink else [None] * episodes
        pairs = sorted(zip(played, outcomes, strict=True), key=lambda pair: pair[0].number)
        return [(episode.total, outcome) for episode, outcome in pairs]

    def close(self) -> None:
        self._exits.close()
