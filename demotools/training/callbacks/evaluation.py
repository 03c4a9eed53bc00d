"""Evaluation during training, which keeps the policy that scored best."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.envs.factory import EnvFactory
from demotools.policy.archive import read_archive, write_archive
from demotools.policy.io import policy_content
from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.recording.recorder import StepSink
from demotools.rollout.scoring import mean_return
from demotools.training.export import export
from demotools.training.run_files import BEST_MODEL_NAME, BEST_POLICY_NAME
from demotools.training.training import EVALUATION_RETURN, Report, Training, TrainingCallback

_MIN_INTERVAL, _EVALUATIONS, _EPISODES = 20_000, 10, 10


class Evaluation(TrainingCallback):
    """With a factory it plays episodes of its own, and without one it scores those of training."""

    interval: int

    def __init__(
        self,
        settings: BehaviorSettings,
        factory: EnvFactory | None,
        seed: int,
        folder: Path,
        may_save: Callable[[bool], bool],
        resumed: Mapping[str, Any] | None,
    ) -> None:
        """`resumed` holds the extras of the checkpoint that the training resumes, if any.

        `may_save` is told whether the policy may take the place of an earlier run.
        """
        self._settings, self._seed = settings.evaluation, seed
        self._best_path, self._may_save = folder / BEST_POLICY_NAME, may_save
        usual_interval = max(settings.max_steps // _EVALUATIONS, _MIN_INTERVAL)
        self.interval = self._settings.interval or usual_interval
        self._episodes, self._runner = self._settings.episodes or 0, None
        # Unasked, more copies are made only of an environment that is known to allow them.
        if self._settings.episodes is None and factory and factory.copies > 1:
            self._episodes = _EPISODES * (settings.max_steps >= self.interval)
        if factory and self._episodes:
            rounds = math.ceil(self._episodes / min(factory.copies, self._episodes))
            copies = math.ceil(self._episodes / rounds)
            self._runner = EpisodeRunner(replace(factory, copies=copies), "random")
        self._is_ranked = settings.self_play is None  # Against itself, a return measures nothing.
        state = (resumed or {}).get("evaluation", {})
        self._scores: list[dict[str, Any]] = list(state.get("scores", []))
        self._best: dict[str, Any] | None = state.get("best")
        if resumed is not None and self._best_path.is_file():
            # A run that was killed may have found this policy after its last checkpoint.
            score = read_archive(self._best_path).get("score")
            self._best = score if score and score not in self._scores else self._best
        self._total, self._count = 0.0, 0
        self._unsaved: dict[str, Any] | None = None  # The best policy's file, while it must wait.

    def extras(self) -> dict[str, Any]:
        return {"evaluation": {"scores": self._scores, "best": self._best}}

    def on_start(self, training: Training) -> None:
        if training.is_trained and not training.steps:
            self.evaluate(training)

    def on_steps(self, training: Training, before: int) -> None:
        if training.has_passed(before, self.interval) or (
            training.is_finished and training.steps > before
        ):
            self.evaluate(training)

    def on_episodes(self, training: Training, returns: Sequence[float]) -> None:
        self._total, self._count = self._total + sum(returns), self._count + len(returns)

    def on_lesson(self, training: Training) -> None:
        """Scores of an easier task must not keep a later policy from being the best."""
        if self._best and self._best not in self._scores:
            self._scores.append(self._best)
        self._best, self._total, self._count = None, 0.0, 0

    def evaluate(self, training: Training) -> None:
        if not self._is_ranked or (self._scores and self._scores[-1]["steps"] == training.steps):
            return
        if score := self._score(training):
            self._rank({"steps": training.steps} | score, self._content(training))
            training.publish(self._metrics(score))

    def _score(self, training: Training) -> dict[str, Any] | None:
        mean, episodes = self._play(training) if self._runner else self._take_training_score()
        if mean is None or not math.isfinite(mean):
            return None
        return {"mean_return": mean, "episodes": episodes}

    def _metrics(self, score: dict[str, Any]) -> dict[str, float]:
        return {EVALUATION_RETURN: score["mean_return"]} if self._runner else {}

    def _beats_best(self, score: dict[str, Any], best: dict[str, Any]) -> bool:
        return bool(score["mean_return"] >= best["mean_return"])

    def _content(self, training: Training) -> dict[str, Any]:
        return deepcopy(
            policy_content(training.policy, training.name, training.settings.trainer_type)
        )

    def _rank(self, score: dict[str, Any], content: dict[str, Any]) -> None:
        self._scores.append(score)
        if self._best is None or self._beats_best(score, self._best):
            self._best, self._unsaved = score, content | {"score": score}
            self._save_best(may_replace=False)

    def _save_best(self, may_replace: bool) -> None:
        if self._unsaved and self._may_save(may_replace):
            write_archive(self._best_path, self._unsaved)
            self._unsaved = None

    def on_checkpoint(self, training: Training, extras: Mapping[str, Any]) -> None:
        self._save_best(may_replace=False)

    def _play(self, training: Training, sink: StepSink | None = None) -> tuple[float | None, int]:
        assert self._runner is not None
        with self._runner.open(self._seed) as running:
            limits = self._episodes, self._seed, self._settings.max_episode_steps
            return mean_return(running, Snapshot.of(training.policy), *limits, sink), self._episodes

    def _take_training_score(self) -> tuple[float | None, int]:
        """A few episodes wait for more, or luck would outrank an earlier mean of many."""
        total, count = self._total, self._count
        if count < (_EPISODES if self._scores else 1):
            return None, 0
        self._total, self._count = 0.0, 0
        return total / count, count

    def on_end(self, training: Training) -> Report:
        self._save_best(may_replace=True)  # The last checkpoint comes next.
        if self._unsaved or not (self._best and self._best_path.is_file()):
            return {}
        models = {"model": None}
        if training.is_exportable:
            models = export(self._best_path, self._best_path.with_name(BEST_MODEL_NAME), force=True)
            del models["checkpoint"], models["inspector"]
        best = self._best | {"policy": str(self._best_path), **models}
        return {"evaluations": self._scores, "best": best}
