"""Evaluation during training, which keeps the policy that scored best, and picks what ships."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demotools.config.behavior import BehaviorSettings
from demotools.envs.factory import EnvFactory
from demotools.errors import Stopped
from demotools.interrupts import stop_event
from demotools.policy.archive import read_archive, write_archive
from demotools.policy.io import load_policy_file, policy_content
from demotools.policy.paths import SHIPPED_NAME
from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import EpisodeRunner, RunningEnv
from demotools.rollout.scoring import play_snapshot
from demotools.training.callbacks.measures import Measure, Row, Score
from demotools.training.export import export
from demotools.training.run_files import BEST_MODEL_NAME, BEST_POLICY_NAME
from demotools.training.training import Report, Training, TrainingCallback

_MIN_INTERVAL, _EVALUATIONS, _EPISODES = 20_000, 10, 10
_PLAYOFF_ROUND, _PLAYOFF_EPISODES = 16, 96
_CLEAR = 2.5  # Standard errors.


class Evaluation(TrainingCallback):
    """With a factory it plays episodes of its own, and without one it scores those of training."""

    interval: int

    def __init__(
        self,
        settings: BehaviorSettings,
        measure: Measure,
        factory: EnvFactory | None,
        seed: int,
        folder: Path,
        may_save: Callable[[bool], bool],
        resumed: Mapping[str, Any] | None,
    ) -> None:
        """`resumed` holds the extras of the checkpoint that the training resumes, if any.

        `may_save` is told whether the policy may take the place of an earlier run.
        """
        self._settings, self._measure, self._seed = settings.evaluation, measure, seed
        self._best_path, self._may_save = folder / BEST_POLICY_NAME, may_save
        usual_interval = max(settings.max_steps // _EVALUATIONS, _MIN_INTERVAL)
        self.interval = self._settings.interval or usual_interval
        self._episodes, self._runner = self._settings.episodes or 0, None
        # Unasked, more copies are made only of an environment that is known to allow them.
        if self._settings.episodes is None and factory and factory.copies > 1:
            self._episodes = _EPISODES
        if factory and self._episodes:
            copies = min(factory.copies, self._episodes)
            self._runner = EpisodeRunner(replace(factory, copies=copies), "random")
        self._running: RunningEnv | None = None
        self._exits = ExitStack()
        self._is_ranked = settings.self_play is None  # Against itself, a return measures nothing.
        state = (resumed or {}).get("evaluation", {})
        self._scores: list[Score] = list(state.get("scores", []))
        self._best: Score | None = state.get("best")
        if resumed is not None and self._best_path.is_file():
            # A run that was killed may have found this policy after its last checkpoint.
            score = read_archive(self._best_path).get("score")
            self._best = score if score and score not in self._scores else self._best
        self._unsaved: dict[str, Any] | None = None  # The best policy's file, while it must wait.
        # Without episodes of its own, it scores the starting policy by the first ones of training.
        self._unscored_start: dict[str, Any] | None = None

    def extras(self) -> dict[str, Any]:
        return {"evaluation": {"scores": self._scores, "best": self._best}}

    def on_start(self, training: Training) -> None:
        self._measure.introduce(training.name)
        if training.is_trained and not training.steps:
            self._unscored_start = None if self._runner else self._content(training)
            self.evaluate(training)

    def on_steps(self, training: Training, before: int) -> None:
        if self._unscored_start and self._measure.training_episodes >= _EPISODES:
            score = self._measure.score_of(self._measure.take_training_rows())
            self._rank({"steps": 0} | score, lambda: self._unscored_start or {})
            self._unscored_start = None
        is_last = training.is_finished and training.steps > before
        if training.has_passed(before, self.interval) or is_last:
            self.evaluate(training)

    def on_transitions(self, training: Training, transitions: Any) -> None:
        if not self._runner:
            self._measure.add_transitions(transitions)

    def on_episodes(self, training: Training, returns: Sequence[float]) -> None:
        if not self._runner:
            self._measure.add_returns(returns)

    def on_lesson(self, training: Training) -> None:
        """Scores of an easier task must not keep a later policy from being the best."""
        if self._best and self._best not in self._scores:
            self._scores.append(self._best)
        self._best = self._unscored_start = None
        self._measure.take_training_rows()

    def evaluate(self, training: Training) -> None:
        if not self._is_ranked or (self._scores and self._scores[-1]["steps"] == training.steps):
            return
        rows: list[Row] = []
        if self._runner:
            rows = self._play(Snapshot.of(training.policy), self._episodes, self._seed)
        # A few episodes wait for more, or luck would outrank an earlier mean of many.
        elif self._measure.training_episodes >= (_EPISODES if self._scores else 1):
            rows = self._measure.take_training_rows()
        if rows and math.isfinite((score := self._measure.score_of(rows))["score"]):
            self._rank({"steps": training.steps} | score, lambda: self._content(training))
            self._measure.publish(training, score, is_played=bool(self._runner))

    def _content(self, training: Training) -> dict[str, Any]:
        return deepcopy(
            policy_content(training.policy, training.name, training.settings.trainer_type)
        )

    def _rank(self, score: Score, content: Callable[[], dict[str, Any]]) -> None:
        self._scores.append(score)
        if self._best is None or _value(score) >= _value(self._best):
            self._best, self._unsaved = score, content() | {"score": score}
            self._save_best(may_replace=False)

    def _save_best(self, may_replace: bool) -> None:
        if self._unsaved and self._may_save(may_replace):
            write_archive(self._best_path, self._unsaved)
            self._unsaved = None

    def on_checkpoint(self, training: Training, extras: Mapping[str, Any]) -> None:
        self._save_best(may_replace=False)

    def _play(self, snapshot: Snapshot, episodes: int, seed: int) -> list[Row]:
        """In the order of their seeds. None at all after Ctrl-C."""
        assert self._runner is not None
        if stop_event().is_set():
            return []
        try:
            self._running = self._running or self._exits.enter_context(self._runner.open(seed))
        except Stopped:
            return []
        limit, sink = self._settings.max_episode_steps, self._measure.sink()
        played = play_snapshot(self._running, snapshot, episodes, seed, limit, sink)
        return self._measure.rows_of(played, sink) if len(played) == episodes else []

    def on_end(self, training: Training) -> Report:
        with self._exits:
            self._save_best(may_replace=True)  # The last checkpoint comes next.
            shipped_path = self._best_path.with_name(SHIPPED_NAME)
            if self._unsaved or not (self._best and self._best_path.is_file()):
                if self._may_save(False):
                    shipped_path.unlink(missing_ok=True)
                return {}
            ships_best, shipped = self._choose(training, self._best)
        if ships_best:
            write_archive(shipped_path, read_archive(self._best_path))
        else:  # The folder then means its last policy.
            shipped_path.unlink(missing_ok=True)
        models = {"model": None}
        if training.is_exportable:
            models = export(self._best_path, self._best_path.with_name(BEST_MODEL_NAME), force=True)
            del models["checkpoint"], models["inspector"]
        best = self._best | {"policy": str(self._best_path), **models}
        report = {"evaluations": self._scores, "best": best, "shipped": shipped}
        return report | self._measure.report(self._scores, shipped)

    def _choose(self, training: Training, best: Score) -> tuple[bool, Score]:
        """Whether the best policy ships in place of the last, and the score of the one that does.

        The best of many scores is partly luck, so those two play again on new seeds. If they
        cannot, the last one ships unless it is clearly worse.
        """
        latest, source = (
            self._scores[-1],
            {"scored_on": "evaluation" if self._runner else "training"},
        )
        if best["steps"] == training.steps:
            return False, best | source
        if self._runner and (rows := self._playoff(training)):
            of_best, of_last = map(self._measure.score_of, rows)
            if of_best["score"] > of_last["score"]:
                return True, {"steps": best["steps"]} | of_best | source
            return False, {"steps": training.steps} | of_last | source
        error = math.hypot(*(each.get("standard_error") or 0 for each in (best, latest)))
        # Training must prove itself against the policy that it started from.
        if _value(best) - _value(latest) > _CLEAR * error * bool(best["steps"]):
            return True, best | source
        is_scored = latest["steps"] == training.steps
        return False, latest | source if is_scored else {"steps": training.steps}

    def _playoff(self, training: Training) -> tuple[list[Row], list[Row]] | None:
        policies = load_policy_file(self._best_path).policy, training.policy
        rows: tuple[list[Row], list[Row]] = [], []
        size = max(self._episodes, _PLAYOFF_ROUND)
        while len(rows[0]) < _PLAYOFF_EPISODES:
            seed = self._seed + 1 + len(rows[0])
            for own, policy in zip(rows, policies, strict=True):
                if not (played := self._play(Snapshot.of(policy), size, seed)):
                    return None
                own += played
            gaps = np.array([best.score - last.score for best, last in zip(*rows, strict=True)])
            if abs(gaps.mean()) >= _CLEAR * gaps.std(ddof=1) / math.sqrt(len(gaps)):
                break
        return rows


def _value(score: Score) -> float:
    """A checkpoint of version 2 has only the return."""
    return float(score["score" if "score" in score else "mean_return"])
