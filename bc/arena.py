"""Trains and plays clones for `clone --env`, in a process for each core where that can be done."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bc.choosing import ClonePlan
from bc.trials import trial_trainer
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError, Stopped
from demotools.fitting import require_fit
from demotools.interrupts import stop_event
from demotools.policy.precision import is_mixed_precision, mixed_precision
from demotools.policy.runtime import usable_cores
from demotools.policy.snapshot import Snapshot
from demotools.progress import progress_bar
from demotools.rl.demonstrations import DemoDataset
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.scoring import Player
from demotools.rollout.significance import standard_error
from demotools.rollout.workers.host import pack
from demotools.rollout.workers.pool import Pool, RestartLimits, open_pool
from demotools.spec import Array, BehaviorSpec

_STEPS_PER_SCORE, _EPISODES = 6000, (4, 30)
_USUAL_MINUTES = 10  # A smaller budget plays fewer episodes.
_MIN_STEP_LIMIT = 2000
# Starting a process takes seconds, which only pays if the clones take longer than that.
_MIN_UPDATES_FOR_PROCESSES = 1000


class Candidate(NamedTuple):
    snapshot: Snapshot
    verdict: dict[str, Any]


class _TrainingPlayer(Player):
    def train(
        self, plan: ClonePlan, spec: BehaviorSpec, encoded: DemoDataset, seed: int, bfloat16: bool
    ) -> Candidate:
        with mixed_precision(bfloat16), trial_trainer(plan, spec, encoded, seed) as trainer:
            while trainer.offline_updates_left:
                if stop_event().is_set():
                    raise Stopped
                trainer.update_offline()
        snapshot = Snapshot.of(trainer.policy, trainer.steps)
        return Candidate(snapshot, trainer.report().get("verdict", {}))

    def returns(self, snapshot: Snapshot, seeds: range, max_episode_steps: int) -> list[float]:
        spec, remedy = self.running.header.spec, "Correct --env."
        require_fit(snapshot.spec, "the clone", spec, "the environment", remedy)
        # Unity takes a seed only when it starts, and its scenes play many episodes at once.
        episodes, seeds = (len(seeds), seeds[:1]) if self._runner.factory.unity else (1, seeds)
        rounds = (self.play(snapshot, episodes, seed, max_episode_steps) for seed in seeds)
        return [total for played in rounds for total, _ in played]


class Arena:
    def __init__(self, pool: Pool, demos: DemoDataset, minutes: float | None) -> None:
        self._pool, self._demos, lengths = pool, demos, demos.demos.lengths
        self.workers = pool.size
        steps = _STEPS_PER_SCORE * min((minutes or _USUAL_MINUTES) / _USUAL_MINUTES, 1)
        self.episodes = int(np.clip(steps / lengths.mean(), *_EPISODES))
        self._max_episode_steps = max(_MIN_STEP_LIMIT, 2 * int(lengths.max()))

    def train(self, plans: Sequence[ClonePlan], seed: int) -> Iterator[Candidate]:
        demos, spec = self._demos, self._demos.demos.spec
        bfloat16 = is_mixed_precision()  # Another process does not inherit this choice.
        jobs = [(plan, spec, demos.encoded(plan.cameras), seed, bfloat16) for plan in plans]
        return self._run("train", jobs, "Training candidates", "clone")

    def play(self, snapshots: Sequence[Snapshot], first_seed: int) -> Array:
        """Returns, [snapshots, episodes]. Each column's episodes begin with the same seed."""
        size = -(-self.episodes // self.workers)
        seeds = range(first_seed, first_seed + self.episodes)
        parts = [seeds[first : first + size] for first in range(0, len(seeds), size)]
        jobs = [(each, part, self._max_episode_steps) for each in snapshots for part in parts]
        returns = np.concatenate(list(self._run("returns", jobs, "Playing", "round")))
        return np.nan_to_num(returns.reshape(len(snapshots), -1))

    def _run(
        self, method: str, jobs: Sequence[tuple[Any, ...]], title: str, unit: str
    ) -> Iterator[Any]:
        pending = [self._pool.submit(i % self.workers, method, *job) for i, job in enumerate(jobs)]
        with progress_bar(title, len(jobs), unit, is_announced=True) as bar:
            for result in pending:
                yield result()
                bar.update()


def spec_of(factory: EnvFactory, behavior: str | None, seed: int) -> BehaviorSpec | None:
    """Asked before training, so that a wrong environment costs no time.

    None for the Editor, in which the user should have to press Play only once.
    """
    if factory.unity and not factory.unity.player:
        return None
    with EpisodeRunner(factory, "random", behavior).open(seed) as running:
        return running.header.spec


@contextmanager
def open_arena(
    factory: EnvFactory,
    behavior: str | None,
    demos: DemoDataset,
    seed: int,
    updates: int | None,
    minutes: float | None,
) -> Iterator[Arena]:
    """`updates` and `minutes` are the budget that the user gave, if any."""
    make_player = partial(_TrainingPlayer, EpisodeRunner(factory, "random", behavior), seed)
    is_long = updates is None or updates >= _MIN_UPDATES_FOR_PROCESSES
    workers = usable_cores() if is_long and demos.device.type == "cpu" else 1
    try:
        factory.require_repeatable()
        pack(partial(make_player, 0, 0))
    except DemotoolsError:
        workers = 1
    with open_pool(make_player, workers, None, RestartLimits()) as pool:
        yield Arena(pool, demos, minutes)


def beats(returns: Array, incumbent: Array) -> bool:
    """Whether its mean return is higher by more than luck usually gives, on the same seeds."""
    return bool((returns - incumbent).mean() > standard_error(returns - incumbent))
