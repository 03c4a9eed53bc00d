"""Finds where the demonstrator did different things in the same situation.

Any policy has boundaries at which near states get different actions. There, a step's nearest
neighbour still tends to lie on its own side, and a plane parts the two. Neither holds where the
choice is arbitrary.
"""

from dataclasses import dataclass

import numpy as np

from demotools.data.assessment.digest import Digest
from demotools.data.assessment.states import Standardizer, nearest
from demotools.data.demonstrations import Demonstrations
from demotools.spec import Array

# "The same situation", in standard deviations: over all values, and for any one.
_MAX_MEAN_DISTANCE, _MAX_VALUE_DISTANCE = 0.15, 0.5
_MIN_DIFFERENCE = 0.25  # Of the range that a continuous action covers.
_LASTING_STEPS = 4
_MIN_CONFLICTS, _WIDESPREAD_SHARE = 6, 0.25
_NEIGHBOURHOOD, _LOCAL_SHARE, _MAX_CANDIDATES = 16, 0.25, 32
_MIN_EPISODES, _MAX_EPISODES, _MIN_ERROR = 12, 32, 0.25


@dataclass(frozen=True)
class Conflicts:
    comparable: int  # Steps whose situation occurs in another episode too.
    steps: Array  # Those of them that were played otherwise there, the plainest cases first.
    others: Array  # For each, that other step.


def find_conflicts(digest: Digest) -> Conflicts | None:
    """None unless they are common, overall or around some state."""
    demos, steps = digest.demos, digest.sampled
    if len(steps) < 2:
        return None
    points = Standardizer.fitted(demos.spec, digest.states)(digest.states)
    if not points.size:
        return None
    episodes = demos.episode_of_step[steps]
    order = np.random.default_rng(0).permutation(len(steps))  # Ties go to no episode in particular.
    found, distances = nearest(points, points[order], groups=(episodes, episodes[order]))
    twins, distances = order[found[:, 0]], distances[:, 0]
    is_close = (distances <= _MAX_MEAN_DISTANCE) & (
        np.abs(points - points[twins]).max(axis=1) <= _MAX_VALUE_DISTANCE
    )
    close = np.flatnonzero(is_close)
    differs, lasts = _differences(demos, steps[close], steps[twins[close]])
    if differs.sum() < _MIN_CONFLICTS:
        return None
    neighbours, _ = nearest(points[close], points[close], _NEIGHBOURHOOD)
    local_shares = lasts[neighbours].sum(axis=1) / _NEIGHBOURHOOD * lasts
    order = np.lexsort((distances[close], -local_shares))
    plainest = close[order[differs[order]]]
    if differs.mean() < _WIDESPREAD_SHARE:
        candidates = plainest[: min((local_shares >= _LOCAL_SHARE).sum(), _MAX_CANDIDATES)]
        is_arbitrary = np.zeros(len(plainest), bool)
        is_arbitrary[: len(candidates)] = [
            _is_arbitrary(demos, steps, points, row) for row in candidates
        ]
        if not is_arbitrary.any():
            return None
        plainest = plainest[np.argsort(~is_arbitrary, kind="stable")]
    return Conflicts(len(close), steps[plainest], steps[twins[plainest]])


def _is_arbitrary(demos: Demonstrations, steps: Array, points: Array, centre: int) -> bool:
    """Around one state, from each episode's nearest step, since an episode may linger there."""
    distances = np.sqrt(np.square(points - points[centre]).mean(axis=1))
    near = np.argsort(distances, kind="stable")[: (distances <= _MAX_MEAN_DISTANCE).sum()]
    _, firsts = np.unique(demos.episode_of_step[steps[near]], return_index=True)
    rows = near[np.sort(firsts)[:_MAX_EPISODES]]
    if len(rows) < _MIN_EPISODES:
        return False
    sides, _ = _differences(demos, np.full(len(rows), steps[centre]), steps[rows])
    indices = np.arange(len(rows))
    found, _ = nearest(points[rows], points[rows], groups=(indices, indices))
    inputs = np.column_stack([points[rows] - points[centre], np.ones(len(rows))])
    by_plane = inputs @ np.linalg.lstsq(inputs, 2.0 * sides - 1, rcond=1e-6)[0] > 0
    return bool(
        min((sides != each).mean() for each in (sides[found[:, 0]], by_plane)) >= _MIN_ERROR
    )


def _differences(demos: Demonstrations, steps: Array, others: Array) -> tuple[Array, Array]:
    """Per pair, whether the actions differ, and whether one keeps differing in the same way."""
    continuous = np.nan_to_num(demos.actions.continuous).clip(-1, 1)
    min_gap = _MIN_DIFFERENCE * np.maximum(np.ptp(continuous, axis=0), 1e-3)
    last_steps = (demos.first_steps + demos.lengths - 1)[demos.episode_of_step]
    recorded, other = (
        np.minimum(each[:, None] + np.arange(_LASTING_STEPS), last_steps[each, None])
        for each in (steps, others)
    )
    gaps, choices = continuous[recorded] - continuous[other], demos.actions.discrete
    differs = np.concatenate([np.abs(gaps) > min_gap, choices[recorded] != choices[other]], axis=2)
    is_steady = np.concatenate(
        [np.sign(gaps) == np.sign(gaps[:, :1]), choices[recorded] == choices[recorded[:, :1]]],
        axis=2,
    )
    lasts = (differs & is_steady).all(axis=1).any(axis=1)
    return np.asarray(differs[:, 0].any(axis=1)), lasts
