"""Summaries at each `summary_freq`: on the console, and in TensorBoard."""

import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from demotools.config.behavior import BehaviorSettings
from demotools.files import writing
from demotools.training.run_files import EVENTS_PREFIX
from demotools.training.training import (
    ARRIVAL_RATE,
    EVALUATION_RETURN,
    GROUP_RETURN,
    RETURN,
    Training,
    TrainingCallback,
)

logger = logging.getLogger(__name__)

_BINS = 64


class Summaries(TrainingCallback):
    interval: int

    def __init__(self, interval: int) -> None:
        self.interval = interval

    def on_steps(self, training: Training, before: int) -> None:
        if training.has_passed(before, self.interval):
            training.summarize()

    def on_metrics(self, training: Training, metrics: Mapping[str, float], steps: int) -> None:
        place = f"{training.name}: step {steps:,}"
        signals = training.trainer.context.signals
        is_paid = metrics.get(RETURN) or metrics.get(EVALUATION_RETURN)
        if signals and not (signals.has_task_reward or is_paid):
            # The evaluation's measure says what there is to say.
            if RETURN in metrics and not signals.goal:
                logger.info(f"{place}, {training.seconds:.0f} s, no reward from the task")
            return
        if EVALUATION_RETURN in metrics:
            logger.info(f"{place}, evaluation: mean return {metrics[EVALUATION_RETURN]:.3f}")
        if RETURN in metrics:
            elo = f", Elo {metrics['Self-play/ELO']:.0f}" if "Self-play/ELO" in metrics else ""
            group = f", group's {metrics[GROUP_RETURN]:.3f}" if metrics.get(GROUP_RETURN) else ""
            logger.info(
                f"{place}, {training.seconds:.0f} s, mean return {metrics[RETURN]:.3f}{group}{elo}"
            )


class TensorBoard(TrainingCallback):
    """It writes in the caller's thread. `SummaryWriter`'s own would die unseen on a full disk."""

    def __init__(self, folder: Path, settings: BehaviorSettings, steps: int) -> None:
        # TensorBoard reads files in order of name, which tells their age only to the second.
        names = (path.name.removeprefix(EVENTS_PREFIX) for path in folder.glob(f"{EVENTS_PREFIX}*"))
        taken = [int(name[:10]) for name in names if name[:10].isdecimal()]
        second = max(int(time.time()), max(taken, default=0) + 1)
        self._path = folder / f"{EVENTS_PREFIX}{second}.demotools"
        events = [Event(file_version="brain.Event:2")]
        if steps:  # Hides what a crashed run logged after its last checkpoint.
            events.append(Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START)))
        text = summary.text("Hyperparameters", indent(settings.model_dump_json(indent=2), "    "))
        self._append([*events, Event(summary=text)])

    def on_metrics(self, training: Training, metrics: Mapping[str, float], steps: int) -> None:
        summaries: list[Summary] = []
        if metrics.keys().isdisjoint([EVALUATION_RETURN, ARRIVAL_RATE]):
            metrics = {"Is Training": not training.is_finished, **metrics}
            for tag, values in training.metrics.take_histograms().items():
                if finite := list(filter(math.isfinite, values)):
                    summaries.append(summary.histogram(f"{tag}_hist", np.array(finite), _BINS))
        summaries += [summary.scalar(tag, value) for tag, value in metrics.items()]
        self._append([Event(step=steps, summary=each) for each in summaries])

    def _append(self, events: list[Event]) -> None:
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                for event in events:
                    event.wall_time = time.time()
                    RecordWriter(file).write(event.SerializeToString())
