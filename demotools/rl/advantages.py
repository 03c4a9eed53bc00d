"""Generalized advantage estimation (GAE) over the interleaved steps of many agents."""

import numpy as np

from demotools.spec import Array


def generalized_advantages(
    time_horizon: int, errors: Array, episodes: Array, ended: Array, decays: Array
) -> Array:
    """Sum each step's TD errors [N, heads] along its agent's episode, decayed by gamma * lambda.

    The errors already bootstrap from the next observation, so a sum may stop anywhere: at an
    ending, at the agent's newest step, and every `time_horizon` steps.
    """
    order = np.argsort(episodes, kind="stable")
    index = np.arange(len(order))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(episodes[order]) != 0) | ended[order][:-1]
    depth = (index - np.maximum.accumulate(np.where(is_first, index, 0))) % time_horizon

    # All segments step back together, from the deepest level.
    sums = errors[order]
    levels = np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1])
    for rows in reversed(levels[1:]):
        sums[rows - 1] += decays * sums[rows]
    advantages = np.empty_like(sums)
    advantages[order] = sums
    return advantages
