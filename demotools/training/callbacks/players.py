"""Where an evaluation's episodes are played: in the trainer's process, or in one beside it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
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

# Waits for the episodes, which come in the order of their seeds. After Ctrl-C there are none.
PendingRows = Callable[[], list[Row]]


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
        self.has_process = has_process
        pool = partial(open_pool, partial(Player, runner, seed), 1, None, RestartLimits())
        self._here = self._exits.enter_context(pool())
        self._usual = self._exits.enter_context(pool(True)) if has_process else self._here
        if has_process:
            self._usual.submit(0, "open")  # Any fault comes again when it first plays.

    def start(self, policy: Policy, episodes: int, seed: int) -> PendingRows:
        """With the weights that `policy` has now."""
        return self._submit(self._usual, policy, episodes, seed)

    def play_pair(self, pair: Sequence[Policy], episodes: int, seed: int) -> list[list[Row]]:
        """Nothing trains during a playoff, so this process plays one of the two."""
        first, second = (
            self._submit(pool, policy, episodes, seed)
            for pool, policy in zip((self._here, self._usual), pair, strict=True)
        )
        return [first(), second()]

    def _submit(self, pool: Pool, policy: Policy, episodes: int, seed: int) -> PendingRows:
        if stop_event().is_set():
            return list
        arguments = Snapshot.of(policy), episodes, seed, self._limit, self._measure.sink()
        pending = pool.submit(0, "play", *arguments)

        def rows() -> list[Row]:
            try:
                return [self._measure.row_of(*episode) for episode in pending()]
            except Stopped:
                return []

        return rows

    def close(self) -> None:
        self._exits.close()
