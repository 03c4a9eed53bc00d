"""One behavior's trainer, with its summaries and checkpoints."""

import json
import logging
import shutil
import time
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from demotools.files import atomic_output
from demotools.nn.sampler import sampler_for
from demotools.rl.interfaces import Trainer
from demotools.training.checkpoint import save_checkpoint
from demotools.training.exporting import try_export, write_model
from demotools.training.run_folder import LATEST_NAME, REPORT_NAME, model_path, numbered_checkpoints

logger = logging.getLogger(__name__)

_RETURN = "Environment/Cumulative Reward"


class Session:
    def __init__(self, name: str, trainer: Trainer, folder: Path) -> None:
        self.name, self.trainer, self.folder = name, trainer, folder
        self.settings = trainer.context.settings
        self.sample = sampler_for(trainer.policy)
        self._is_exportable = try_export(trainer.policy, f"'{name}'")
        self.mean_return: float | None = None
        self._summarized_at = self._saved_at = self._first_step = trainer.steps
        self._began = time.perf_counter()
        # Hides what a crashed run logged after its last checkpoint.
        self._board = SummaryWriter(
            str(folder), purge_step=trainer.steps + 1 if trainer.steps else None
        )

    @property
    def is_finished(self) -> bool:
        return self.trainer.steps >= self.settings.max_steps

    def start_clock(self) -> None:
        self._began = time.perf_counter()

    def after_progress(self) -> None:
        """Write whichever of a summary and a checkpoint is due."""
        steps, settings = self.trainer.steps, self.settings
        if steps // settings.summary_freq > self._summarized_at // settings.summary_freq:
            self.summarize()
        if steps // settings.checkpoint_interval > self._saved_at // settings.checkpoint_interval:
            self.save()

    def summarize(self) -> None:
        steps, figures = self.trainer.steps, self.trainer.context.metrics.take()
        for tag, value in figures.items():
            self._board.add_scalar(tag, value, steps)
        self._summarized_at = steps
        if _RETURN in figures:
            self.mean_return = figures[_RETURN]
            seconds = time.perf_counter() - self._began
            logger.info(
                f"{self.name}: step {steps:,}, {seconds:.0f} s, mean return {self.mean_return:.3f}"
            )

    def save(self) -> None:
        self._saved_at = self.trainer.steps
        latest = self.folder / LATEST_NAME
        save_checkpoint(latest, self.name, self.trainer)
        if keep := self.settings.keep_checkpoints:
            with atomic_output(self.folder / f"checkpoint-{self._saved_at}.pt") as scratch:
                shutil.copyfile(latest, scratch)
            for old in numbered_checkpoints(self.folder)[:-keep]:
                old.unlink()

    def finish(self) -> dict[str, Any]:
        """Save everything, and return the behavior's report."""
        seconds = time.perf_counter() - self._began
        report: dict[str, Any] = {
            "steps": self.trainer.steps,
            "steps_per_second": (self.trainer.steps - self._first_step) / max(seconds, 1e-9),
        }
        try:
            self.save()
            self.summarize()
        finally:
            self._board.close()
        report |= {"mean_return": self.mean_return, "model": None, **self.trainer.report()}
        if self._is_exportable:
            write_model(self.trainer.policy, f"'{self.name}'", model_path(self.folder))
            report["model"] = str(model_path(self.folder))
        with atomic_output(self.folder / REPORT_NAME) as scratch:
            scratch.write_text(json.dumps(report, indent=2) + "\n")
        return report
