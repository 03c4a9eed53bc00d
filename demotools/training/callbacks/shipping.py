"""Which policy a run ships: its last, its best, or the one that it started from."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from demotools.policy.policy import Policy
from demotools.rollout.significance import standard_error
from demotools.training.callbacks.measures import Measure, Row, Score, value_of

_PLAYOFF_EPISODES = 96
# In standard errors: a lead that ends a playoff, and one that needs none.
_CLEAR, _OBVIOUS = 2.5, 4.0


class Candidate(NamedTuple):
    policy: Policy
    steps: int
    score: Score  # After a stop, the last policy may have only an earlier one's.

    @property
    def is_scored(self) -> bool:
        return bool(self.score["steps"] == self.steps)


class _Lead(NamedTuple):
    """Of `first` over `second`."""

    first: Candidate
    second: Candidate
    size: float
    error: float


class Shipping:
    """The best of many scores is partly luck, so close candidates play again, on new seeds."""

    def __init__(
        self, measure: Measure, play: Callable[[list[Policy], int], list[list[Row]]]
    ) -> None:
        """`play` takes two policies and a seed offset. It gives no rows if it cannot play."""
        self._measure, self._play, self._offset = measure, play, 1

    def choose(self, start: Candidate | None, best: Candidate, last: Candidate) -> Candidate:
        """No trained policy ships unless it beats `start`, by the margin that the measure asks."""
        margin = self._measure.margin([best.score, last.score]) if start else 0
        trained = self._best_or_last(best, last, needs_score=margin > 0)
        if not (start and trained.steps):
            return trained
        lead = _recorded_lead(trained, start)
        if abs(lead.size) < _OBVIOUS * lead.error:
            lead = self._playoff(trained, start) or lead
        is_proven = lead.first.is_scored or not margin
        return lead.first if is_proven and lead.size >= margin * lead.error else lead.second

    def _best_or_last(self, best: Candidate, last: Candidate, needs_score: bool) -> Candidate:
        if best.steps in (0, last.steps):
            return last
        if lead := self._playoff(best, last):
            return lead.first if lead.size > 0 else lead.second
        lead = _recorded_lead(best, last)
        is_clear = lead.size > _CLEAR * lead.error
        return best if is_clear or (needs_score and not last.is_scored) else last

    def _playoff(self, *pair: Candidate) -> _Lead | None:
        rows: tuple[list[Row], list[Row]] = [], []
        while len(rows[0]) < _PLAYOFF_EPISODES:
            both = self._play([each.policy for each in pair], self._offset)
            for its_rows, played in zip(rows, both, strict=True):
                if not played:
                    return None
                its_rows += played
            self._offset += len(played)
            gaps = np.array([one.score - other.score for one, other in zip(*rows, strict=True)])
            if abs(gaps.mean()) >= _CLEAR * standard_error(gaps):
                break
        first, second = (
            each._replace(score={"steps": each.steps} | self._measure.score_of(its_rows))
            for each, its_rows in zip(pair, rows, strict=True)
        )
        return _Lead(first, second, float(gaps.mean()), standard_error(gaps))


def _recorded_lead(first: Candidate, second: Candidate) -> _Lead:
    error = math.hypot(*(each.score.get("standard_error") or 0 for each in (first, second)))
    return _Lead(first, second, value_of(first.score) - value_of(second.score), error)
