"""Where an evaluation's episodes are played: in the trainer's process, or in one beside it."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from demotools.envs.factory import EnvFactory
from demotools.errors import Stopped
from demotools.interrupts import stop_event
from demotools.policy.policy import Policy
from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.scoring import Player
from demotools.rollout.workers.pool import Pool, RestartLimits, open_pool
from demotools.training.callbacks.measures import Measure, Row


def at_hand(rows: list[Row]) -> Future[list[Row]]:
    future = Future[list[Row]]()
    future.set_result(rows)
    return future


class Players:
    def __init__(
        self,
        factory: EnvFactory,
        measure: Measure,
        episodes: int,
        max_episode_steps: int,
        seed: int,
        has_process: bool,
    ) -> None:
        """With `has_process`, the trainer can go on while a policy plays."""
        runner = EpisodeRunner(replace(factory, copies=min(factory.copies, episodes)), "random")
        self._measure, self._limit, self._exits = measure, max_episode_steps, ExitStack()
        pool = partial(open_pool, partial(Player, runner, seed), 1, None, RestartLimits())
        self._here, self._beside = self._exits.enter_context(pool()), None
        self._waiter = self._exits.enter_context(ThreadPoolExecutor(1))
        if has_process:
            self._beside = self._exits.enter_context(pool(in_subprocess=True))
            self._beside.submit(0, "open")  # Any fault comes again when it first plays.

    def start(self, policy: Policy, episodes: int, seed: int) -> Future[list[Row]]:
        """With the weights that `policy` has now."""
        play = partial(self._play, self._beside or self._here, Snapshot.of(policy), episodes, seed)
        return self._waiter.submit(copy_context().run, play) if self._beside else at_hand(play())

    def play_pair(self, pair: Sequence[Policy], episodes: int, seed: int) -> list[list[Row]]:
        """Nothing trains during a playoff, so this process plays one of the two."""
        first = self.start(pair[0], episodes, seed)
        second = self._play(self._here, Snapshot.of(pair[1]), episodes, seed)
        return [first.result(), second]

    def _play(self, pool: Pool, snapshot: Snapshot, episodes: int, seed: int) -> list[Row]:
        """In the order of their seeds. None at all after Ctrl-C."""
        if stop_event().is_set():
            return []
        arguments = snapshot, episodes, seed, self._limit, self._measure.sink()
        try:
            return [self._measure.row_of(*each) for each in pool.submit(0, "play", *arguments)()]
        except Stopped:
            return []

    def close(self) -> None:
        self._exits.close()
