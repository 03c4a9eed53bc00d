"""One trainer at work, and the callbacks that watch it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from demotools.envs.agent_env import Stat
from demotools.errors import Stopped
from demotools.interrupts import stop_event
from demotools.policy.precision import flushing_denormals
from demotools.progress import progress_bar
from demotools.rl.batch import Transitions, with_sensors_encoded
from demotools.rl.interfaces import OnlineTrainer, Trainer
from demotools.rollout.agent_processor import EpisodeStats
from demotools.training.export import is_exportable

RETURN = "Environment/Cumulative Reward"
GROUP_RETURN = "Environment/Group Cumulative Reward"
EVALUATION_RETURN = "Evaluation/Cumulative Reward"
ARRIVAL_RATE = "Evaluation/Arrival Rate"

Report = dict[str, Any]


class TrainingCallback:
    interval: int | None = None  # Rollouts end at its multiples, so that `on_steps` is on time.

    def on_start(self, training: "Training") -> None:
        """Any offline updates are over, and the first environment step comes next."""

    def on_steps(self, training: "Training", before: int) -> None:
        """The trainer has learned, and had `before` steps until then."""

    def on_episodes(self, training: "Training", returns: Sequence[float]) -> None:
        """Training episodes have ended."""

    def on_transitions(self, training: "Training", transitions: Transitions) -> None:
        """The trainer is about to learn from these steps."""

    def on_lesson(self, training: "Training") -> None:
        """The curriculum has changed the task."""

    def on_metrics(self, training: "Training", metrics: Mapping[str, float], steps: int) -> None:
        """A summary or an evaluation, by TensorBoard tag. An evaluation may come late."""

    def on_checkpoint(self, training: "Training", extras: Mapping[str, Any]) -> None:
        """A checkpoint with these extras has been written."""

    def on_end(self, training: "Training") -> Report:
        """Also called after a stop or an error. Returns entries for the training's report."""
        return {}

    def extras(self) -> dict[str, Any]:
        """What a checkpoint must hold for this callback to resume."""
        return {}


def offline_updates(count: int, title: str) -> Iterator[None]:
    """The one loop of cloning: the caller makes an update in each turn. Ctrl-C raises `Stopped`."""
    with progress_bar(title, count, "update", is_announced=True) as bar:
        for _ in range(count):
            if stop_event().is_set():
                raise Stopped
            yield
            bar.update()


class Training:
    def __init__(
        self,
        name: str,
        trainer: Trainer,
        callbacks: Sequence[TrainingCallback] = (),
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """`extras` are those of the checkpoint that it resumes, and go into its next ones."""
        self.name, self.trainer, self.callbacks = name, trainer, callbacks
        self.extras, self.policy = dict(extras or {}), trainer.policy
        self.settings, self.metrics = trainer.context.settings, trainer.context.metrics
        self.mean_return: float | None = None  # At the last summary that had an episode.
        self._first_step, self._began = trainer.steps, time.perf_counter()
        self._is_pretrained = trainer.context.policy_is_trained

    @property
    def steps(self) -> int:
        return self.trainer.steps

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def is_finished(self) -> bool:
        return self.steps + self.trainer.skipped_steps >= self.settings.max_steps

    @property
    def is_trained(self) -> bool:
        """Whether its policy has had any update, here or in an earlier run."""
        return self._is_pretrained or self.trainer.policy_version > 0

    @cached_property
    def is_exportable(self) -> bool:
        return is_exportable(self.policy, f"'{self.name}'")

    @property
    def online(self) -> OnlineTrainer:
        assert isinstance(self.trainer, OnlineTrainer)
        return self.trainer

    def has_passed(self, before: int, interval: int) -> bool:
        """Whether its steps have reached a multiple of `interval` since `before`."""
        return self.steps // interval > before // interval

    def train_offline(self) -> None:
        """Cloning, or the pretraining before RL."""
        if not (count := self.trainer.offline_updates_left):
            return
        for _ in offline_updates(count, f"Cloning {self.name}"):
            before = self.steps
            with flushing_denormals():
                self.trainer.update_offline()
            self._is_pretrained = True
            self._after_steps(before)
            if not self.trainer.offline_updates_left:
                break
        self.summarize()

    def start(self) -> None:
        for callback in self.callbacks:
            callback.on_start(self)
        self._began = time.perf_counter()

    def learn(self, transitions: Transitions) -> None:
        before, transitions = self.steps, with_sensors_encoded(transitions, self.policy.cameras)
        for callback in self.callbacks:
            callback.on_transitions(self, transitions)
        with flushing_denormals():
            self.online.learn(transitions)
        self._after_steps(before)

    def _after_steps(self, before: int) -> None:
        for callback in self.callbacks:
            callback.on_steps(self, before)

    def steps_until_due(self, unlearned: int = 0) -> int:
        """Until an update, a callback or the end, once it has learned `unlearned` more steps."""
        steps = self.steps + unlearned
        intervals = filter(None, (callback.interval for callback in self.callbacks))
        due = min([self.settings.max_steps - steps, *(each - steps % each for each in intervals)])
        until_update = (self.online.steps_until_update or 0) - unlearned
        return min(due, until_update) if until_update > 0 else due

    def logged_return(self, episode: EpisodeStats) -> float:
        """Under POCA it leaves out the group's reward, as ML-Agents' lesson thresholds expect."""
        return episode.total - episode.group_total * self.trainer.learns_from_groups

    def count_episodes(self, episodes: Sequence[EpisodeStats]) -> None:
        for episode in episodes:
            self.metrics.add_stat(Stat(RETURN, self.logged_return(episode), "histogram"))
            self.metrics.add({"Environment/Episode Length": episode.length})
            if self.trainer.learns_from_groups and not episode.left_mates:
                self.metrics.add({GROUP_RETURN: episode.group_total})
        for callback in self.callbacks if episodes else ():
            callback.on_episodes(self, [episode.total for episode in episodes])

    def begin_lesson(self) -> None:
        for callback in self.callbacks:
            callback.on_lesson(self)

    def summarize(self) -> None:
        """Publish the means of the metrics since the last summary."""
        metrics = self.metrics.take()
        self.mean_return = metrics.get(RETURN, self.mean_return)
        self.publish(metrics, self.steps)
        self.metrics.take_histograms()

    def publish(self, metrics: Mapping[str, float], steps: int) -> None:
        for callback in self.callbacks if metrics else ():
            callback.on_metrics(self, metrics, steps)

    def finish(self) -> Report:
        """Every callback ends, and so the checkpoint is saved, even if an earlier one raises."""
        rate = (self.steps - self._first_step) / max(self.seconds, 1e-9)
        report: Report = {"steps": self.steps, "steps_per_second": rate, "model": None}
        with ExitStack() as at_end:
            for callback in reversed(self.callbacks):
                at_end.callback(lambda each: report.update(each.on_end(self)), callback)
            self.summarize()
        return report | {"mean_return": self.mean_return} | self.trainer.report()


class Playback(OnlineTrainer):
    """For `--inference`: it counts steps, and learns nothing."""

    @property
    def policy_version(self) -> int:
        return 0

    @property
    def steps_until_update(self) -> int:
        return self.context.settings.max_steps

    def learn(self, transitions: Transitions) -> None:
        self.steps += len(transitions)
