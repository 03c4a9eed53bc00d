"""A behavior that is trained: its updates, evaluations, curves and checkpoints."""

import json
import logging
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from demotools.files import atomic_output
from demotools.interrupts import stop_event
from demotools.policy.archive import write_archive
from demotools.policy.io import policy_content
from demotools.policy.paths import CHECKPOINT_NAME
from demotools.policy.precision import flushing_denormals
from demotools.progress import progress_bar
from demotools.rl.batch import Transitions
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.rollout.agent_processor import EpisodeStats
from demotools.training.behavior_run import RETURN, BehaviorRun
from demotools.training.checkpoint import save_checkpoint
from demotools.training.curves import Chart, Series
from demotools.training.evaluation import Evaluation
from demotools.training.export import export, is_exportable, write_models
from demotools.training.run_folder import (
    BEST_MODEL_NAME,
    BEST_POLICY_NAME,
    REPORT_NAME,
    checkpoint_model,
    model_path,
    numbered_checkpoint,
    numbered_checkpoints,
)

logger = logging.getLogger(__name__)

_EVALUATION = "Evaluation/Cumulative Reward"
_LOSSES = {"Losses/Pretraining Loss": "training", "Losses/Validation Loss": "held out"}

CheckpointCallback = Callable[["BehaviorTraining", Mapping[str, Any]], None]  # With its extras.


class BehaviorTraining(BehaviorRun):
    def __init__(
        self,
        name: str,
        trainer: Trainer,
        folder: Path,
        resumed: dict[str, Any],
        evaluation: Evaluation,
    ) -> None:
        context = trainer.context
        super().__init__(name, context.settings, trainer.policy, context.metrics, trainer.steps)
        self.trainer, self.folder = trainer, folder
        self.on_checkpoint: CheckpointCallback = lambda *_: None
        self.learns_from_groups = trainer.learns_from_groups
        self._saved_at, self.resumed = trainer.steps, resumed
        self._curves = {tag: Series(**own) for tag, own in resumed.get("curves", {}).items()}
        self.also_saves["curves"] = lambda: {tag: asdict(s) for tag, s in self._curves.items()}
        self._evaluation, self.also_saves["evaluation"] = evaluation, evaluation.state
        self.is_exportable = is_exportable(trainer.policy, f"'{name}'")

    @property
    def policy_version(self) -> int:
        return self.trainer.policy_version

    @property
    def _online(self) -> OnlineTrainer:
        assert isinstance(self.trainer, OnlineTrainer)
        return self.trainer

    @property
    def rollout_steps(self) -> int | None:
        return self._online.max_stale_steps if self._online.steps_until_update is None else None

    def steps_until_due(self, unlearned: int = 0) -> int:
        steps = self.steps + unlearned
        intervals = self.settings.checkpoint_interval, self._evaluation.interval
        due = min(super().steps_until_due(unlearned), *(each - steps % each for each in intervals))
        until_update = (self._online.steps_until_update or 0) - unlearned
        return min(due, until_update) if until_update > 0 else due

    def steps_while_updating(self, unlearned: int) -> int | None:
        if (until_update := self._online.steps_until_update) is None or unlearned < until_update:
            return None
        return self._online.max_stale_steps - (unlearned - until_update)

    def open(self) -> None:
        # TensorBoard reads files in order of name, which tells their age only to the second.
        while any(self.folder.glob(f"events.out.tfevents.{int(time.time())}.*")):
            time.sleep(0.05)
        # Hides what a crashed run logged after its last checkpoint.
        purge_step = self.steps + 1 if self.steps else None
        self._board = SummaryWriter(str(self.folder), purge_step=purge_step)
        self._board.add_text(
            "Hyperparameters", indent(self.settings.model_dump_json(indent=2), "    ")
        )

    def prepare(self) -> None:
        """Cloning, or the pretraining before RL."""
        super().prepare()
        trainer = self.trainer
        is_trained = trainer.context.policy_is_trained or trainer.offline_updates_left
        if trainer.offline_updates_left:
            self._train_offline()
        if isinstance(trainer, OnlineTrainer):
            if is_trained and not self.steps:
                self._evaluate()
            super().prepare()

    def _train_offline(self) -> None:
        trainer = self.trainer
        with progress_bar(f"Cloning {self.name}", trainer.offline_updates_left, "update") as bar:
            while trainer.offline_updates_left and not stop_event().is_set():
                with flushing_denormals():
                    trainer.update_offline()
                self._advance_to(trainer.steps)
                bar.update()
        self._summarize()

    def learn(self, transitions: Transitions) -> None:
        with flushing_denormals():
            self._online.learn(transitions)
        steps, every = self.trainer.steps, self._evaluation.interval
        if steps // every > self.steps // every or steps >= self.settings.max_steps:
            self._evaluate()
        self._advance_to(steps)

    def count_episodes(self, episodes: Sequence[EpisodeStats]) -> None:
        super().count_episodes(episodes)
        if returns := [episode.total for episode in episodes]:
            self._plot(RETURN, sum(returns), len(returns))
            self._evaluation.count_training_episodes(returns)

    def begin_lesson(self) -> None:
        self._evaluation.begin_lesson()

    def _evaluate(self) -> None:
        if not (score := self._evaluation.evaluate(self.policy, self.trainer.steps)):
            return
        if self._evaluation.plays_episodes:
            steps, mean = score["steps"], score["mean_return"]
            logger.info(f"{self.name}: step {steps:,}, evaluation: mean return {mean:.3f}")
            self._board.add_scalar(_EVALUATION, mean, steps)
            self._curves.setdefault(_EVALUATION, Series()).add(steps, 0, mean)
            self._call_back(steps, {_EVALUATION: mean})
        if score is self._evaluation.best:
            content = policy_content(self.policy, self.name, self.settings.trainer_type)
            write_archive(self.folder / BEST_POLICY_NAME, content)

    def _plot(self, tag: str, total: float, count: int = 1) -> None:
        seconds = round(time.perf_counter() - self._began, 2)
        self._curves.setdefault(tag, Series()).add(self.steps, seconds, total, count)

    def chart(self) -> Chart:
        if not isinstance(self.trainer, OnlineTrainer):
            losses = {label: self._curves.get(tag, Series()) for tag, label in _LOSSES.items()}
            return Chart(self.name, "updates", "cloning loss", losses)
        returns = {"agent, while exploring": self._curves.get(RETURN, Series())}
        if _EVALUATION in self._curves:
            returns["agent, in evaluation"] = self._curves[_EVALUATION]
        paths = list(self.settings.demo_paths.values())
        demos = self.trainer.context.demos(paths[0]) if paths else None
        demonstrator = demos.mean_return if demos and demos.has_rewards else None
        return Chart(self.name, "steps", "mean return", returns, demonstrator)

    def _advance_to(self, steps: int) -> None:
        super()._advance_to(steps)
        every = self.settings.checkpoint_interval
        if steps // every > self._saved_at // every:
            self._save()

    def _summarize(self) -> dict[str, float]:
        if metrics := super()._summarize():
            self._board.add_scalar("Is Training", not self.is_finished, self.steps)
        for tag, value in metrics.items():
            self._board.add_scalar(tag, value, self.steps)
            if tag in _LOSSES:
                self._plot(tag, value)
        return metrics

    def _log_histograms(self, histograms: dict[str, list[float]]) -> None:
        for tag, values in histograms.items():
            if finite := list(filter(math.isfinite, values)):
                self._board.add_histogram(f"{tag}_hist", np.array(finite), self.steps)

    def _save(self) -> None:
        self._saved_at = self.trainer.steps
        latest = self.folder / CHECKPOINT_NAME
        extras = self.resumed | {key: state() for key, state in self.also_saves.items()}
        save_checkpoint(self.folder, self.name, self.trainer, extras)
        if keep := self.settings.keep_checkpoints:
            with atomic_output(numbered_checkpoint(self.folder, self._saved_at)) as scratch:
                shutil.copyfile(latest, scratch)
            for old in numbered_checkpoints(self.folder)[:-keep]:
                old.unlink()
                checkpoint_model(old).unlink(missing_ok=True)
        self.on_checkpoint(self, extras)

    def finish(self) -> dict[str, Any]:
        try:
            report = super().finish() | self.trainer.report()
        finally:
            self._board.close()
            self._save()
        if self.is_exportable:
            label = f"'{self.name}'"
            report |= write_models(self.policy, self.name, label, model_path(self.folder))
        report |= self._best_report()
        with atomic_output(self.folder / REPORT_NAME) as scratch:
            curve = {"curve": self._curves.get(RETURN, Series()).points()}
            scratch.write_text(json.dumps(report | curve) + "\n")
        return report

    def _best_report(self) -> dict[str, Any]:
        policy, models = self.folder / BEST_POLICY_NAME, {"model": None}
        if not (self._evaluation.best and policy.is_file()):
            return {}
        if self.is_exportable:
            models = export(policy, self.folder / BEST_MODEL_NAME, force=True)
            del models["checkpoint"], models["inspector"]
        best = self._evaluation.best | {"policy": str(policy), **models}
        return {"evaluations": self._evaluation.scores, "best": best}
