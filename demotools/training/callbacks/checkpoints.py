"""Checkpoints: at each `checkpoint_interval`, and at the end."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from demotools.files import atomic_output
from demotools.policy.paths import CHECKPOINT_NAME
from demotools.training.checkpoint import require_finite_weights, save_checkpoint
from demotools.training.run_files import checkpoint_model, numbered_checkpoint, numbered_checkpoints
from demotools.training.training import Report, Training, TrainingCallback


class Checkpoints(TrainingCallback):
    interval: int

    def __init__(
        self,
        folder: Path,
        interval: int,
        keep: int,
        may_save: Callable[[], bool],
        shared_state: Callable[[Training], dict[str, Any]],
    ) -> None:
        """`may_save` is the run folder's word. `shared_state` gives the lessons and self-play."""
        self._folder, self.interval, self._keep = folder, interval, keep
        self._may_save, self._shared_state = may_save, shared_state

    def on_steps(self, training: Training, before: int) -> None:
        if training.has_passed(before, self.interval):
            self._save(training)

    def on_end(self, training: Training) -> Report:
        self._save(training)
        return {}

    def _save(self, training: Training) -> None:
        require_finite_weights(training.name, training.policy)
        if not self._may_save():
            return
        extras = training.extras | self._shared_state(training)
        for callback in training.callbacks:
            extras |= callback.extras()
        save_checkpoint(self._folder, training.name, training.trainer, extras)
        if self._keep:
            with atomic_output(numbered_checkpoint(self._folder, training.steps)) as scratch:
                shutil.copyfile(self._folder / CHECKPOINT_NAME, scratch)
            for old in numbered_checkpoints(self._folder)[: -self._keep]:
                old.unlink()
                checkpoint_model(old).unlink(missing_ok=True)
        for callback in training.callbacks:
            callback.on_checkpoint(training, extras)
