"""Finds the episodes that went much worse than the others."""

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import Ending
from demotools.spec import Array

_MIN_EPISODES = 3
_OUTLIER_SPREADS = 4
_MAX_ODD_SHARE = 0.25


def low_returns(demos: Demonstrations) -> Array:
    """Episodes beyond a gap wider than the range of all better ones, and far outliers."""
    episodes = np.flatnonzero(demos.is_whole & np.isfinite(demos.returns))
    returns = demos.returns[episodes]
    if len(returns) < _MIN_EPISODES:
        return episodes[:0]
    ranked = np.sort(returns)[::-1]
    gaps, counts = -np.diff(ranked), np.arange(1, len(ranked))
    is_split = (
        (counts >= max(len(ranked) / 4, 2))
        & (gaps > ranked[0] - ranked[:-1])
        & (gaps > _least_loss(ranked[counts // 2]))
    )
    median, high = np.percentile(returns, [50, 84])
    spread = max(high - median, (ranked[0] - median) / 2)
    least = median - max(_OUTLIER_SPREADS * spread, float(_least_loss(median)))
    if is_split.any():
        least = max(least, ranked[np.where(is_split, gaps, 0).argmax()])
    endings = np.array(demos.endings)[episodes]
    is_usual = endings == endings[returns.argmax()]
    if is_usual.mean() >= 0.5 and returns[~is_usual].max(initial=-np.inf) < returns[is_usual].min():
        least = max(least, returns[is_usual].min())  # Those that end otherwise are the worst.
    return episodes[returns < least]


def _least_loss(typical: Array) -> Array:
    """What counts as much worse: half the typical gain, or twice the typical cost."""
    return np.where(typical > 0, typical / 2, -typical)


def odd_endings(demos: Demonstrations) -> tuple[Array, Ending]:
    """For recordings without rewards: the few episodes that end otherwise than the rest."""
    timed_out, ended = (
        np.flatnonzero([each is ending for each in demos.endings])
        for ending in (Ending.TRUNCATED, Ending.TERMINATED)
    )
    few, ending = min((timed_out, Ending.TRUNCATED), (ended, Ending.TERMINATED), key=_count)
    return (few if len(few) <= _MAX_ODD_SHARE * (len(timed_out) + len(ended)) else few[:0]), ending


def _count(group: tuple[Array, Ending]) -> int:
    return len(group[0])
