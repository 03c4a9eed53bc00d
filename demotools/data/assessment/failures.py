"""Finds the episodes that went much worse than the others, and those that are copies."""

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import Ending, Mark
from demotools.spec import Array

_MIN_EPISODES = 3
_OUTLIER_SPREADS = 4
_MAX_ODD_SHARE = 0.25
# Fewer than a quarter count as the only good ones if the gap below is so many times their range.
_CLEAR_GAP, _MIN_GOOD_SHARE = 3, 0.08


def failed_takes(demos: Demonstrations) -> Array:
    """Per episode, whether it is marked bad, or unmarked and went much worse than the others."""
    marks, is_failed = np.array(demos.marks), np.zeros(len(demos), bool)
    if not demos.total_rewards.any():
        is_failed[odd_endings(demos)[0]] = True
    # Once the worst are left out, others may stand out. They are named now, and not next time.
    while demos.total_rewards.any() and len(low := _low_returns(demos, ~is_failed)):
        is_failed[low] = True
    return np.asarray((is_failed & (marks == Mark.NONE) & ~demos.is_assisted) | (marks == Mark.BAD))


def _low_returns(demos: Demonstrations, is_left: Array) -> Array:
    """Episodes beyond a gap wider than the range of all better ones, and far outliers."""
    returns = demos.returns
    episodes = np.flatnonzero(is_left & demos.is_whole & np.isfinite(returns) & ~demos.is_assisted)
    returns = returns[episodes]
    if len(returns) < _MIN_EPISODES:
        return episodes[:0]
    ranked = np.sort(returns)[::-1]
    gaps, counts = -np.diff(ranked), np.arange(1, len(ranked))
    better_range = ranked[0] - ranked[:-1]
    # A lone best has no range, so the others must be alike.
    clear_range = np.where(counts == 1, ranked[1] - ranked[-1], better_range)
    # A cost often depends on the start, so a few cheap takes set no standard for the rest.
    typical = np.where(ranked[counts // 2] > 0, ranked[counts // 2], np.median(returns).clip(max=0))
    is_split = (gaps > _min_loss(typical)) & (
        ((counts >= max(len(ranked) / 4, 2)) & (gaps > better_range))
        | ((counts >= _MIN_GOOD_SHARE * len(ranked)) & (gaps > _CLEAR_GAP * clear_range))
    )
    median, high = np.percentile(returns, [50, 84])
    spread = max(high - median, (ranked[0] - median) / 2)
    threshold = median - max(_OUTLIER_SPREADS * spread, float(_min_loss(median)))
    if is_split.any():
        threshold = max(threshold, ranked[np.where(is_split, gaps, 0).argmax()])
    endings = np.array(demos.endings)[episodes]
    is_usual = endings == endings[returns.argmax()]
    # A few takes that the game ends well stand against any number that run out of time.
    is_telling = is_usual.mean() >= 0.5 or endings[returns.argmax()] == Ending.TERMINATED
    if is_telling and returns[~is_usual].max(initial=-np.inf) < returns[is_usual].min():
        # Those that end otherwise are the worst.
        threshold = max(threshold, returns[is_usual].min())
    return episodes[returns < threshold]


def _min_loss(typical: Array) -> Array:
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


def originals(checksums: Array) -> Array:
    """For each episode, the first one that has its checksum."""
    _, firsts, groups = np.unique(checksums, return_index=True, return_inverse=True)
    return firsts[groups]
