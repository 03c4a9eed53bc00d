"""Finds out whether recorded rewards are still those that the environment gives.

A game's reward is often changed after the recordings were made. So the agent's steps are matched
with recorded steps that are as near to them as those of two takes are to each other.
"""

import logging
from typing import NamedTuple

import numpy as np

from demotools.data.assessment.states import nearest
from demotools.rl.batch import Transitions
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import TrainingContext
from demotools.spec import Array

logger = logging.getLogger(__name__)

_MAX_RECORDED, _MAX_PLAYED, _MAX_VALUES = 5000, 2000, 256
_STEPS_IN_FULL = 8000
_NEAR = 2.0  # Times the median distance from a recorded step to another take's nearest.
_MIN_STEPS, _MIN_ENDINGS, _MIN_PAID_SHARE = 100, 5, 0.05
_MAX_RATIO, _MIN_CORRELATION, _MAX_SHIFT = 3.0, -0.2, 1.5
_MAX_MATCHES = 8  # Of one recorded step, or a place where the agent rests would decide it all.
_SLIGHT = 0.25  # Of a recorded step's usual reward. Less is noise, whatever its ratio.


class _Steps(NamedTuple):
    states: Array
    rewards: Array
    terminated: Array


class RewardCheck:
    def __init__(self, demos: DemoDataset) -> None:
        self._label, steps = demos.label, demos.steps
        is_last = steps == demos.segment_ends[1][steps]
        stride = -(-len(steps) // _MAX_RECORDED)
        steps = steps[(np.arange(len(steps)) % stride == 0) | is_last]
        recorded = demos.transitions(steps, with_next=False)
        values = _values(recorded)
        self._mean, self._spread = values.mean(axis=0), values.std(axis=0).clip(1e-6)
        self._recorded, self._takes = self._standardized(recorded), demos.episode_of_step[steps]
        self._played: list[_Steps] = []
        self._seen, self._rng = 0, np.random.default_rng(0)
        sizes = np.abs(self._recorded.rewards[~self._recorded.terminated])
        self._slight = _SLIGHT * float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0

    @staticmethod
    def of_demo_replay(context: TrainingContext) -> "RewardCheck | None":
        """None unless recorded steps are replayed with the task's reward."""
        replayed = context.settings.demo_replay
        if not (replayed and context.reward_signals.has_task_reward):
            return None
        played = context.demos(replayed.demo_path).as_played()
        return RewardCheck(played) if played else None

    def _standardized(self, steps: Transitions) -> _Steps:
        states = ((_values(steps) - self._mean) / self._spread).clip(-10, 10)
        return _Steps(states, np.nan_to_num(steps.rewards), steps.terminated)

    def finds_stale(self, new: Transitions) -> bool:
        """Takes the agent's newest steps, and compares whenever it has enough. Warns if so."""
        # A fault that showed everywhere would have been found, so ever fewer steps are compared.
        self._seen += len(new)
        is_kept = (self._rng.random(len(new)) < _STEPS_IN_FULL / self._seen) | new.terminated
        self._played.append(_Steps(*(each[is_kept] for each in self._standardized(new))))
        if sum(len(each.rewards) for each in self._played) < _MAX_PLAYED:
            return False
        played = _Steps(*map(np.concatenate, zip(*self._played, strict=True)))
        # Endings are rare, so they wait for the next comparison too.
        endings = np.flatnonzero(played.terminated)[-_MAX_PLAYED // 10 :]
        self._played = [_Steps(*(each[endings] for each in played))]
        for at_ending in (False, True):
            if difference := _difference(
                *self._matched(played, at_ending), at_ending, self._slight
            ):
                logger.warning(
                    f"{self._label}: the recorded rewards are not those that the environment gives "
                    f"now: {difference}. Training goes on without replaying the recordings."
                )
                return True
        return False

    def _matched(self, played: _Steps, at_ending: bool) -> tuple[Array, Array]:
        """The rewards of recorded steps, and of the agent's steps that are like them."""
        rows = np.flatnonzero(self._recorded.terminated == at_ending)
        played_rows, takes = np.flatnonzero(played.terminated == at_ending), self._takes[rows]
        if not len(played_rows) or len(set(takes)) < 2:
            return np.empty(0), np.empty(0)
        states, sample = self._recorded.states[rows], slice(None, None, len(rows) // 200 + 1)
        usual = np.median(nearest(states[sample], states, groups=(takes[sample], takes))[1])
        matches, distances = (each[:, 0] for each in nearest(played.states[played_rows], states))
        order = np.lexsort([distances, matches])
        ranks = np.arange(len(order)) - matches[order].searchsorted(matches[order])
        kept = order[(ranks < _MAX_MATCHES) & (distances[order] <= _NEAR * usual + 1e-6)]
        return self._recorded.rewards[rows[matches[kept]]], played.rewards[played_rows[kept]]


def _values(steps: Transitions) -> Array:
    parts = [each.reshape(len(each), -1) for each in steps.observations]
    parts = [each[:, :: each.shape[1] // _MAX_VALUES + 1] for each in parts]
    parts = [each / np.float32(255) if each.dtype == np.uint8 else each for each in parts]
    return np.nan_to_num(np.hstack([*parts, steps.continuous, steps.discrete], dtype=np.float32))


def _difference(recorded: Array, played: Array, at_ending: bool, slight: float) -> str | None:
    """Words for how two sides' rewards for like steps differ, if that is beyond doubt."""
    if len(recorded) < (_MIN_ENDINGS if at_ending else _MIN_STEPS):
        return None
    if np.abs(recorded - played).mean() <= slight:
        return None
    # Pair by pair: a side's own median jumps between the levels of a reward that has bonuses.
    middle = np.argsort(played - recorded)[len(played) // 2]
    was, now = float(recorded[middle]), float(played[middle])
    spread = max(float(each.std()) for each in (recorded, played))
    where = "an ending" if at_ending else "a step"
    if abs(was - now) > _MAX_SHIFT * spread + 0.05 * max(abs(was), abs(now)):
        return f"{where} that earned {was:.3g} earns {now:.3g}"
    sizes = np.abs([recorded, played])
    sizes = sizes[:, (sizes.min(axis=0) > 0) & (sizes.max(axis=0) > slight)]
    if at_ending or sizes.shape[1] < max(_MIN_PAID_SHARE * len(played), _MIN_STEPS / 2):
        return None
    if not 1 / _MAX_RATIO <= (ratio := np.median(sizes[1] / sizes[0])) <= _MAX_RATIO:
        return f"like steps earn {ratio:.2g} times as much"
    if recorded.std() and played.std() and np.corrcoef(recorded, played)[0, 1] < _MIN_CORRELATION:
        return "the steps that earned more now earn less"
    return None
