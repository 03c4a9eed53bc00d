"""Evaluation during training: the scores so far, and which of them is the best."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.envs.factory import EnvFactory
from demotools.policy.policy import Policy
from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.scoring import mean_return

_LEAST_INTERVAL, _EVALUATIONS, _EPISODES = 20_000, 10, 10


class Evaluation:
    """Plays episodes of its own if it is given a factory, and else scores those of training."""

    def __init__(
        self,
        settings: BehaviorSettings,
        factory: EnvFactory | None,
        seed: int,
        resumed: dict[str, Any],
    ) -> None:
        own, self._seed = settings.evaluation, seed
        self.interval = own.interval or max(settings.max_steps // _EVALUATIONS, _LEAST_INTERVAL)
        self._episodes = own.episodes or 0
        # Unasked, more copies are made only of an environment that is known to allow them.
        if own.episodes is None and factory and factory.copies > 1:
            self._episodes = _EPISODES * (settings.max_steps >= self.interval)
        self._runner, self._max_steps = None, 0
        if factory and self._episodes:
            copies = min(factory.copies, self._episodes)
            rounds = math.ceil(self._episodes / copies)
            copies = math.ceil(self._episodes / rounds)
            self._runner = EpisodeRunner(replace(factory, copies=copies), "random")
            self._max_steps = rounds * own.max_episode_steps
        self._is_ranked = settings.self_play is None  # Against itself, a return measures nothing.
        self.scores: list[dict[str, Any]] = list(resumed.get("scores", []))
        self.best: dict[str, Any] | None = resumed.get("best")
        self._total, self._count = 0.0, 0

    @property
    def plays_episodes(self) -> bool:
        return self._runner is not None

    def state(self) -> dict[str, Any]:
        return {"scores": self.scores, "best": self.best}

    def count_training_episodes(self, returns: Sequence[float]) -> None:
        self._total, self._count = self._total + sum(returns), self._count + len(returns)

    def begin_lesson(self) -> None:
        """Scores of an easier task must not keep a later policy from being the best."""
        self.best, self._total, self._count = None, 0.0, 0

    def evaluate(self, policy: Policy, steps: int) -> dict[str, Any] | None:
        """The new score, if there is one. It is `best` if no earlier one is higher."""
        if not self._is_ranked or (self.scores and self.scores[-1]["steps"] == steps):
            return None
        mean, episodes = self._play(policy) if self._runner else self._take_training_score()
        if mean is None or not math.isfinite(mean):
            return None
        score = {"steps": steps, "mean_return": mean, "episodes": episodes}
        self.scores.append(score)
        if self.best is None or mean >= self.best["mean_return"]:
            self.best = score
        return score

    def _play(self, policy: Policy) -> tuple[float | None, int]:
        assert self._runner is not None
        with self._runner.open(self._seed) as running:
            limits = self._episodes, self._seed, self._max_steps
            return mean_return(running, Snapshot.of(policy), *limits), self._episodes

    def _take_training_score(self) -> tuple[float | None, int]:
        """A few episodes wait for more, or luck would outrank an earlier mean of many."""
        total, count = self._total, self._count
        if count < (_EPISODES if self.scores else 1):
            return None, 0
        self._total, self._count = 0.0, 0
        return total / count, count
