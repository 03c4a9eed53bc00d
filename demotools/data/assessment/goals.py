"""Which takes are good, and whether they lead toward a goal. docs/training.md has the rules."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from demotools.data.assessment.states import Standardizer, sampled_steps, states_at
from demotools.data.demonstrations import Demonstrations
from demotools.data.text import index_ranges
from demotools.episode import Ending, Mark
from demotools.spec import Array

Source = Literal["marks", "returns", "endings", "all"]

_STATES, _MAX_TAKES, _NEIGHBOURS, _VALUES_AT_ONCE = 800, 500, 5, 2**22
# Gaps between two endings, as shares of the usual gap from a state to the nearest ending.
_TIGHT, _ALIKE = 0.3, 0.5
_MIN_TIGHT_SHARE, _MIN_GROUP_SHARE, _TWO_GROUPS_SHARE = 0.25, 0.2, 0.7
_STEADY, _VERY_STEADY = 0.5, 0.8  # How well a state tells how far its take has come.
_FAR_START = 1.4
_SPLIT_VARIANCE = 0.75  # The share of the returns' variance that lies between two clear groups.
_MAX_LISTED = 12


@dataclass(frozen=True)
class Goals:
    marks: Array  # Per take. One that tells nothing has `Mark.NONE`.
    source: Source
    has_goal: bool
    doubt: str | None = None  # Why a person should check `marks` before anything rests on them.

    @property
    def good(self) -> Array:
        return np.flatnonzero(self.marks == Mark.GOOD)

    def describe(self) -> str:
        why = {
            "marks": "as they are marked",
            "returns": "by their recorded returns",
            "endings": "since they end alike, as successes do",
            "all": "since nothing sets any apart",
        }[self.source]
        text = f"{len(self.good):,} of {len(self.marks):,} takes count as good, {why}"
        if len(self.good) < len(self.marks):
            text += f": {index_ranges(self.good.tolist(), limit=_MAX_LISTED) or 'none'}"
        return f"{text}."


def gaps_between(points: Array, others: Array) -> Array:
    """[points, others]. The square root favours exact agreement on some of the values."""
    size = _VALUES_AT_ONCE // max(others.size, 1) + 1
    blocks = np.split(points, range(size, len(points), size))
    gaps = [np.sqrt(np.abs(block[:, None] - others)).sum(axis=2) for block in blocks]
    return np.concatenate(gaps) / max(points.shape[1], 1)


def find_goals(demos: Demonstrations) -> Goals:
    takes, marks = _Takes(demos), np.array(demos.marks, np.int8)
    is_whole, doubt = demos.is_whole, None
    source: Source = "marks"
    if marks.any():
        if not (marks == Mark.GOOD).any():
            marks[(marks == Mark.NONE) & is_whole] = Mark.GOOD
    elif (is_high := _high_returns(demos.returns, is_whole)) is not None:
        marks, source = np.where(is_high, Mark.GOOD, Mark.BAD) * is_whole, "returns"
    else:
        is_good, doubt = takes.ending_alike(is_whole)
        marks = np.where(is_good, Mark.GOOD, Mark.BAD) * is_whole
        source = "all" if is_good[is_whole].all() else "endings"
    if not (is_good := marks == Mark.GOOD).any():
        return Goals(marks, source, True, "every take is marked bad")
    steadiness = takes.steadiness(is_good)
    if source == "all" and not takes.end_tightly(is_good) and steadiness < _VERY_STEADY:
        doubt = "the takes all end differently"
    # Too few takes cannot show it. Marks then decide, since they are about how a take went.
    is_unknown = np.isnan(steadiness) and source == "marks"
    # Takes that run until the time limit mostly have no goal, even if they drift with time.
    is_timed_out = np.array([ending is Ending.TRUNCATED for ending in demos.endings])
    min_steadiness = _VERY_STEADY if is_timed_out[is_good].mean() > 0.5 else _STEADY
    has_goal = steadiness >= min_steadiness or is_unknown or takes.come_to_rest(is_good)
    return Goals(marks, source, bool(has_goal), doubt)


def _high_returns(returns: Array, is_whole: Array) -> Array | None:
    """Flags for the upper of two clear groups of returns, if there are such (Otsu's method)."""
    ordered = np.sort(returns[is_whole & np.isfinite(returns)])
    if len(ordered) < 3 or not np.ptp(ordered):
        return None
    lows = np.arange(1, len(ordered))
    low_means = ordered.cumsum()[:-1] / lows
    high_means = (ordered.sum() - ordered.cumsum()[:-1]) / (len(ordered) - lows)
    between = lows * (len(ordered) - lows) * np.square(high_means - low_means) / len(ordered) ** 2
    best = int(between.argmax())
    low, high = low_means[best], high_means[best]
    is_clear = between[best] > _SPLIT_VARIANCE * ordered.var()
    return (
        returns > ordered[best] if is_clear and high - low > max(abs(high), abs(low)) / 2 else None
    )


class _Takes:
    """A sample of the steps and each take's last step, as standardized states."""

    def __init__(self, demos: Demonstrations) -> None:
        steps = sampled_steps(demos.spec, demos.steps, _STATES)
        states = states_at(demos, steps)
        standardized = Standardizer.fitted(demos.spec, states)
        self._states, self._owners = standardized(states), demos.episode_of_step[steps]
        self._shares = (steps - demos.first_steps[self._owners] + 1) / demos.lengths[self._owners]
        self._ends = standardized(states_at(demos, demos.first_steps + demos.lengths - 1))

    def _gaps_to_ends(self, points: Array, owners: Array, takes: Array) -> tuple[Array, Array]:
        """Each point's gaps to the endings of other `takes`, and the takes that were compared."""
        compared = np.flatnonzero(takes)[:: -(-int(takes.sum()) // _MAX_TAKES)]
        gaps = gaps_between(points, self._ends[compared])
        return np.where(owners[:, None] == compared, np.inf, gaps), compared

    def _ending_gaps(self, takes: Array) -> tuple[Array, Array]:
        """From every ending to those of `takes`, in units of the usual gap."""
        usual = np.median(self._gaps_to_ends(self._states, self._owners, takes)[0].min(axis=1))
        gaps, compared = self._gaps_to_ends(self._ends, np.arange(len(self._ends)), takes)
        return gaps / (usual if 0 < usual < np.inf else 1), compared

    def end_tightly(self, takes: Array) -> bool:
        return bool(np.median(self._ending_gaps(takes)[0][takes].min(axis=1)) < _ALIKE)

    def ending_alike(self, takes: Array) -> tuple[Array, str | None]:
        """Successes end alike, and no two failures do. Returns flags, and any doubt."""
        gaps, compared = self._ending_gaps(takes)
        nearest = gaps.min(axis=1)
        if not (tight := (nearest[takes] < _TIGHT).mean()):
            return takes, None
        is_alike = takes & (nearest < _ALIKE)
        if tight < _MIN_TIGHT_SHARE:
            if self.steadiness(takes) >= _VERY_STEADY:  # They all go the same way.
                return takes, None
            return is_alike, "only a few of the takes end alike"
        if self.come_to_rest(is_alike):  # The demonstrator chose to stay, wherever that was.
            return is_alike, None
        groups = _groups(gaps[compared] < _ALIKE)
        largest = np.argsort(-np.bincount(groups))[:2]
        shares = np.bincount(groups)[largest] / is_alike[compared].sum()
        if len(shares) < 2 or shares[1] < _MIN_GROUP_SHARE or shares.sum() < _TWO_GROUPS_SHARE:
            return is_alike, None
        first, second = (
            index_ranges(compared[groups == group].tolist(), limit=_MAX_LISTED) for group in largest
        )
        return is_alike, f"takes {first} end in one way, and takes {second} in another"

    def steadiness(self, takes: Array) -> float:
        """The correlation of how far a step is into its take with that of others' like steps.

        The first and last steps are left out: any start is known, and so is any fall.
        """
        is_taken = takes[self._owners]
        states, owners, shares = (a[is_taken] for a in (self._states, self._owners, self._shares))
        is_inner = (shares > 0.15) & (shares < 0.85)
        if len(set(owners)) < 2 or is_inner.sum() < 2:
            return np.nan
        gaps = gaps_between(states[is_inner], states)
        gaps[owners[is_inner, None] == owners] = np.inf
        predicted = shares[np.argsort(gaps, axis=1)[:, :_NEIGHBOURS]].mean(axis=1)
        if not (predicted.std() and shares[is_inner].std()):
            return 0.0
        return float(np.corrcoef(predicted, shares[is_inner])[0, 1])

    def come_to_rest(self, takes: Array) -> bool:
        """Whether they reach their ending early, and stay there."""
        gaps = self._gaps_to_ends(self._states, self._owners, takes)[0].min(axis=1)
        is_early = takes[self._owners] & (self._shares <= 0.25)
        if not (is_early.any() and np.isfinite(gaps).all() and self.end_tightly(takes)):
            return False
        return bool(np.median(gaps[is_early]) > _FAR_START * np.median(gaps))


def _groups(is_linked: Array) -> Array:
    """The connected components of a graph, each numbered by its first member."""
    groups = np.arange(len(is_linked))
    while True:
        joined = np.minimum(groups, np.where(is_linked, groups, len(groups)).min(axis=1))
        if np.array_equal(joined, groups):
            return groups
        groups = joined[joined]
