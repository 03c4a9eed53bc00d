"""When DAgger's student learns: between rounds for a script, and beside the play of a person."""

import logging
import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from pathlib import Path

from bc.dagger_collector import Collector, CorrectionCollector
from bc.student import Student
from demotools.policy.policy import Policy
from demotools.rollout.episodes import DEFAULT_MAX_EPISODE_STEPS
from demotools.rollout.workers.pool import Pool, RestartLimits
from demotools.rollout.workers.process import SubprocessHandle

logger = logging.getLogger("demotools.dagger")

_ROUNDS, _MIN_ROUND_LABELS = 10, 20
_MIN_NEW_LABELS = 2  # The newest step is not yet in the file.


class Rounds:
    """`shares` has a row for each round: the labels so far, its steps, and the teacher's share."""

    def __init__(
        self, collector: Collector, student: Student, labels: Path, wanted: int, updates: int
    ) -> None:
        self._collector, self._student, self._labels = collector, student, labels
        self._wanted, self._updates = wanted, updates
        self.shares: list[dict[str, float]] = []
        self._counted = collector.labels, collector.steps
        self._learned_from = 0  # So many labels.

    def in_turns(self) -> None:
        """The same seed gives the same result."""
        collector, first = self._collector, self._collector.labels
        rounds = min(math.ceil((self._wanted - first) / _MIN_ROUND_LABELS), _ROUNDS)
        for round_ in range(1, rounds + 1):
            goal = first + math.ceil((self._wanted - first) * round_ / rounds)
            if collector.labels >= goal:
                continue
            if self._can_learn():
                collector.use(self._student.learn(self._usable_labels(), self._updates).policy())
            try:
                collector.run(lambda: collector.labels >= goal or self._needs_no_help())  # noqa: B023
            finally:
                self._count_round()
            if self._needs_no_help():
                logger.info(
                    f"The teacher let {DEFAULT_MAX_EPISODE_STEPS:,} steps pass, so it ends."
                )
                return

    def _needs_no_help(self) -> bool:
        return self._collector.steps_unaided >= DEFAULT_MAX_EPISODE_STEPS

    def _usable_labels(self) -> Path | None:
        """A new student that has seen no episode's end would spend the next labels getting lost."""
        collector, student = self._collector, self._student
        has_seen_enough = student.demos or student.start or student.is_taught_by_person
        has_seen_enough = has_seen_enough or collector.has_ended or not collector.steps
        if has_seen_enough or collector.labels >= self._wanted / 2:
            return self._labels if collector.labels >= _MIN_NEW_LABELS else None
        return None

    def _can_learn(self) -> bool:
        return bool(self._usable_labels() or (self._student.demos and not self._student.start))

    def beside_play(self, collector: CorrectionCollector) -> None:
        """Another process learns, whenever there are new corrections, and the game never waits."""
        student = self._student
        pool = Pool(lambda *_: student, 1, SubprocessHandle, RestartLimits())
        with ThreadPoolExecutor(1) as waiter, closing(pool):

            def begin() -> Future[Policy]:
                self._learned_from = collector.labels
                result = pool.submit(0, "learn", self._usable_labels(), self._updates)
                return waiter.submit(copy_context().run, lambda: result().policy())

            def is_complete() -> bool:
                return collector.labels >= self._wanted

            def has_news() -> bool:
                is_due = collector.labels - self._learned_from >= _MIN_NEW_LABELS
                return is_due and not collector.is_taken_over

            if self._can_learn():  # The first student must be ready before play begins.
                collector.wait_for(learning := begin())
                collector.use(learning.result())
            else:
                pool.submit(0, "close")  # So that it loads torch now.
            try:
                while not is_complete():
                    collector.status = {"learning": "-"}
                    collector.run(lambda: is_complete() or has_news())
                    if is_complete():
                        return
                    collector.status, learning = {"learning": "now"}, begin()
                    collector.run(lambda: is_complete() or learning.done())  # noqa: B023
                    if learning.done():
                        collector.use(learning.result())
                    if collector.labels - self._counted[0] >= self._wanted / _ROUNDS:
                        self._count_round()
            finally:
                self._count_round()

    def _count_round(self) -> None:
        now = self._collector.labels, self._collector.steps
        labels, steps = (new - old for new, old in zip(now, self._counted, strict=True))
        if steps:
            self._counted = now
            self.shares.append({"labels": now[0], "steps": steps, "share": labels / steps})
            acted = f"; the teacher acted on {labels / steps:.0%} of the last {steps:,} steps"
            logger.info(f"{now[0]:,} labels{acted * (labels < steps)}")
