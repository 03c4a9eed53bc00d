"""One behavior in a run: its policy, its steps and its summaries."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.envs.agent_env import Stat
from demotools.policy.policy import Policy
from demotools.rl.batch import Transitions
from demotools.rl.metrics import MetricsLogger
from demotools.rollout.agent_processor import EpisodeStats
from demotools.training.callbacks import Callback, Progress

logger = logging.getLogger(__name__)

RETURN = "Environment/Cumulative Reward"
_GROUP_RETURN = "Environment/Group Cumulative Reward"


class BehaviorRun:
    """By itself it only plays, for `--inference`, and writes nothing."""

    learns_from_groups = False

    def __init__(
        self,
        name: str,
        settings: BehaviorSettings,
        policy: Policy,
        metrics: MetricsLogger,
        steps: int = 0,
    ) -> None:
        self.name, self.settings, self.policy, self.metrics = name, settings, policy, metrics
        self.steps = self._summarized_at = self._first_step = steps
        # State beside the trainer's: what the checkpoint had, and what the next gets.
        self.resumed: dict[str, Any] = {}
        self.also_saves: dict[str, Callable[[], Any]] = {}
        self.callbacks: Sequence[Callback] = ()
        self.mean_return: float | None = None
        self._began = time.perf_counter()

    @property
    def is_finished(self) -> bool:
        return self.steps >= self.settings.max_steps

    @property
    def policy_version(self) -> int:
        return 0

    @property
    def rollout_steps(self) -> int | None:
        """If it learns all the time, how many steps it wants at once."""
        return None

    def steps_until_due(self, unlearned: int = 0) -> int:
        """After so many more: until something must happen, such as an update or a summary."""
        steps, every = self.steps + unlearned, self.settings.summary_freq
        return min(self.settings.max_steps - steps, every - steps % every)

    def steps_while_updating(self, unlearned: int) -> int | None:
        """How many may be played while it learns so many. None: as many as at any other time."""
        return None

    def open(self) -> None:
        """From here on, it may write."""

    def prepare(self) -> None:
        """All that comes before the first step."""
        self._began = time.perf_counter()

    def learn(self, transitions: Transitions) -> None:
        self._advance_to(self.steps + len(transitions))

    def logged_return(self, episode: EpisodeStats) -> float:
        """Under POCA it leaves out the group's reward, as ML-Agents' lesson thresholds expect."""
        return episode.total - episode.group_total * self.learns_from_groups

    def count_episodes(self, episodes: Sequence[EpisodeStats]) -> None:
        for episode in episodes:
            self.metrics.add_stat(Stat(RETURN, self.logged_return(episode), "histogram"))
            self.metrics.add({"Environment/Episode Length": episode.length})
            if self.learns_from_groups and not episode.left_mates:
                self.metrics.add({_GROUP_RETURN: episode.group_total})

    def begin_lesson(self) -> None:
        """The curriculum changed the task."""

    def _advance_to(self, steps: int) -> None:
        self.steps = steps
        if steps // self.settings.summary_freq > self._summarized_at // self.settings.summary_freq:
            self._summarize()

    def _summarize(self) -> dict[str, float]:
        metrics, self._summarized_at = self.metrics.take(), self.steps
        self._log_histograms(self.metrics.take_histograms())
        if RETURN in metrics:
            self.mean_return = metrics[RETURN]
            seconds = time.perf_counter() - self._began
            elo = f", Elo {metrics['Self-play/ELO']:.0f}" if "Self-play/ELO" in metrics else ""
            group = f", group's {own:.3f}" if (own := metrics.get(_GROUP_RETURN)) else ""
            logger.info(
                f"{self.name}: step {self.steps:,}, {seconds:.0f} s, mean return "
                f"{self.mean_return:.3f}{group}{elo}"
            )
        self._call_back(self.steps, metrics)
        return metrics

    def _log_histograms(self, histograms: dict[str, list[float]]) -> None:
        """Only a run that writes has a place for them."""

    def _call_back(self, steps: int, metrics: dict[str, float]) -> None:
        for callback in self.callbacks if metrics else ():
            callback(Progress(self.name, steps, dict(metrics), self.policy))

    def finish(self) -> dict[str, Any]:
        """The behavior's report."""
        rate = (self.steps - self._first_step) / max(time.perf_counter() - self._began, 1e-9)
        self._summarize()
        metrics = {"steps_per_second": rate, "mean_return": self.mean_return}
        return {"steps": self.steps, **metrics, "model": None}
