"""One behavior in a run: its policy, and if it is trained, its summaries and checkpoints."""

import json
import logging
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from demotools.config.behavior import BehaviorSettings
from demotools.files import atomic_output
from demotools.interrupts import stop_event
from demotools.policy.paths import CHECKPOINT_NAME
from demotools.policy.policy import Policy
from demotools.progress import progress_bar
from demotools.rl.batch import Transitions
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.rl.metrics import MetricsLogger
from demotools.rollout.agent_processor import EpisodeStats
from demotools.training.checkpoint import save_checkpoint
from demotools.training.curves import Chart, Series
from demotools.training.export import is_exportable, write_model
from demotools.training.run_folder import REPORT_NAME, model_path, numbered_checkpoints

logger = logging.getLogger(__name__)

_RETURN = "Environment/Cumulative Reward"
_LOSSES = {"Losses/Pretraining Loss": "training", "Losses/Validation Loss": "held out"}


class BehaviorRun:
    """By itself it only plays, for `--inference`, and writes nothing."""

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
        self._mean_return: float | None = None
        self._began = time.perf_counter()

    @property
    def is_finished(self) -> bool:
        return self.steps >= self.settings.max_steps

    @property
    def policy_version(self) -> int:
        return 0

    @property
    def wants_each_step_at_once(self) -> bool:
        return False

    @property
    def steps_until_due(self) -> int:
        """Until something must happen, such as an update or a summary."""
        every = self.settings.summary_freq
        return min(self.settings.max_steps - self.steps, every - self.steps % every)

    def open(self) -> None:
        """From here on, it may write."""

    def prepare(self) -> None:
        """All that comes before the first step."""
        self._began = time.perf_counter()

    def learn(self, transitions: Transitions) -> None:
        self._advance_to(self.steps + len(transitions))

    def count_episodes(self, episodes: Sequence[EpisodeStats]) -> None:
        if episodes:
            totals, lengths, *_ = zip(*episodes, strict=True)
            sums = {_RETURN: sum(totals), "Environment/Episode Length": sum(lengths)}
            self.metrics.add(sums, len(episodes))

    def _advance_to(self, steps: int) -> None:
        self.steps = steps
        if steps // self.settings.summary_freq > self._summarized_at // self.settings.summary_freq:
            self._summarize()

    def _summarize(self) -> dict[str, float]:
        metrics, self._summarized_at = self.metrics.take(), self.steps
        if _RETURN in metrics:
            self._mean_return = metrics[_RETURN]
            seconds = time.perf_counter() - self._began
            elo = f", Elo {metrics['Self-play/ELO']:.0f}" if "Self-play/ELO" in metrics else ""
            logger.info(
                f"{self.name}: step {self.steps:,}, {seconds:.0f} s, mean return "
                f"{self._mean_return:.3f}{elo}"
            )
        return metrics

    def finish(self) -> dict[str, Any]:
        """The behavior's report."""
        rate = (self.steps - self._first_step) / max(time.perf_counter() - self._began, 1e-9)
        self._summarize()
        metrics = {"steps_per_second": rate, "mean_return": self._mean_return}
        return {"steps": self.steps, **metrics, "model": None}


class BehaviorTraining(BehaviorRun):
    def __init__(self, name: str, trainer: Trainer, folder: Path, resumed: dict[str, Any]) -> None:
        context = trainer.context
        super().__init__(name, context.settings, trainer.policy, context.metrics, trainer.steps)
        self.trainer, self.folder = trainer, folder
        self._saved_at, self.resumed = trainer.steps, resumed
        self._curves = {tag: Series(**own) for tag, own in resumed.get("curves", {}).items()}
        self.also_saves["curves"] = lambda: {tag: asdict(s) for tag, s in self._curves.items()}
        self._is_exportable = is_exportable(trainer.policy, f"'{name}'")

    @property
    def policy_version(self) -> int:
        return self.trainer.policy_version

    @property
    def _steps_until_update(self) -> int | None:
        return self.trainer.steps_until_update if isinstance(self.trainer, OnlineTrainer) else None

    @property
    def wants_each_step_at_once(self) -> bool:
        return self._steps_until_update is None

    @property
    def steps_until_due(self) -> int:
        every = self.settings.checkpoint_interval
        due = min(super().steps_until_due, every - self.steps % every)
        return min(due, self._steps_until_update or due)

    def open(self) -> None:
        # Hides what a crashed run logged after its last checkpoint.
        purge_step = self.steps + 1 if self.steps else None
        self._board = SummaryWriter(str(self.folder), purge_step=purge_step)

    def prepare(self) -> None:
        """Cloning, or the pretraining before RL."""
        super().prepare()
        trainer = self.trainer
        if not trainer.offline_updates_left:
            return
        with progress_bar(f"Cloning {self.name}", trainer.offline_updates_left, "update") as bar:
            while trainer.offline_updates_left and not stop_event().is_set():
                trainer.update_offline()
                self._advance_to(trainer.steps)
                bar.update()
        self._summarize()
        if isinstance(trainer, OnlineTrainer):
            super().prepare()

    def learn(self, transitions: Transitions) -> None:
        assert isinstance(self.trainer, OnlineTrainer)
        self.trainer.learn(transitions)
        self._advance_to(self.trainer.steps)

    def count_episodes(self, episodes: Sequence[EpisodeStats]) -> None:
        super().count_episodes(episodes)
        if episodes:
            self._plot(_RETURN, sum(episode.total for episode in episodes), len(episodes))

    def _plot(self, tag: str, total: float, count: int = 1) -> None:
        seconds = round(time.perf_counter() - self._began, 2)
        self._curves.setdefault(tag, Series()).add(self.steps, seconds, total, count)

    def chart(self) -> Chart:
        if not isinstance(self.trainer, OnlineTrainer):
            losses = {label: self._curves.get(tag, Series()) for tag, label in _LOSSES.items()}
            return Chart(self.name, "updates", "cloning loss", losses)
        returns = {"agent, while exploring": self._curves.get(_RETURN, Series())}
        paths = list(self.settings.demo_paths.values())
        demonstrator = self.trainer.context.demos(paths[0]).mean_return if paths else None
        return Chart(self.name, "steps", "mean return", returns, demonstrator)

    def _advance_to(self, steps: int) -> None:
        super()._advance_to(steps)
        every = self.settings.checkpoint_interval
        if steps // every > self._saved_at // every:
            self._save()

    def _summarize(self) -> dict[str, float]:
        for tag, value in (metrics := super()._summarize()).items():
            self._board.add_scalar(tag, value, self.steps)
            if tag in _LOSSES:
                self._plot(tag, value)
        for tag, values in self.metrics.take_histograms().items():
            if finite := list(filter(math.isfinite, values)):
                self._board.add_histogram(f"{tag}_hist", np.array(finite), self.steps)
        return metrics

    def _save(self) -> None:
        self._saved_at = self.trainer.steps
        latest = self.folder / CHECKPOINT_NAME
        extras = self.resumed | {key: state() for key, state in self.also_saves.items()}
        save_checkpoint(self.folder, self.name, self.trainer, extras)
        if keep := self.settings.keep_checkpoints:
            with atomic_output(self.folder / f"checkpoint-{self._saved_at}.pt") as scratch:
                shutil.copyfile(latest, scratch)
            for old in numbered_checkpoints(self.folder)[:-keep]:
                old.unlink()

    def finish(self) -> dict[str, Any]:
        try:
            report = super().finish() | self.trainer.report()
        finally:
            self._board.close()
            self._save()
        if self._is_exportable:
            write_model(self.policy, f"'{self.name}'", model_path(self.folder))
            report["model"] = str(model_path(self.folder))
        with atomic_output(self.folder / REPORT_NAME) as scratch:
            curve = {"curve": self._curves.get(_RETURN, Series()).points()}
            scratch.write_text(json.dumps(report | curve) + "\n")
        return report
