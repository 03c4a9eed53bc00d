"""Evaluation during training, which keeps the policy that scored best."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from demotools.envs.factory import EnvFactory
from demotools.policy.archive import read_archive, write_archive
from demotools.policy.io import load_policy_file, policy_content
from demotools.policy.paths import SHIPPED_NAME
from demotools.policy.policy import Policy
from demotools.rl.interfaces import OnlineTrainer
from demotools.training.callbacks.measures import Row, Score, measure_for, value_of
from demotools.training.callbacks.players import Players, at_hand
from demotools.training.callbacks.shipping import Candidate, Shipping
from demotools.training.export import export
from demotools.training.run_files import BEST_MODEL_NAME, BEST_POLICY_NAME
from demotools.training.training import Report, Training, TrainingCallback

_MIN_INTERVAL, _EVALUATIONS, _EPISODES = 20_000, 10, 10
_PLAYOFF_ROUND = 16
_MIN_EPISODES_FOR_PROCESS = 100  # Fewer take less time than a process takes to start.
_START_SHARE = 1 / 3  # Of the first interval, whose training episodes score the starting policy.


class _Pending(NamedTuple):
    steps: int
    content: dict[str, Any]  # The policy's file.
    rows: Future[list[Row]]


def _content(training: Training, policy: Policy) -> dict[str, Any]:
    return deepcopy(policy_content(policy, training.name, training.settings.trainer_type))


class Evaluation(TrainingCallback):
    """With a factory it plays episodes of its own, and without one it scores those of training."""

    interval: int

    def __init__(
        self,
        trainer: OnlineTrainer,
        factory: EnvFactory | None,
        seed: int,
        folder: Path,
        may_save: Callable[[bool], bool],
        resumed: Mapping[str, Any] | None,
        may_lag: bool,
    ) -> None:
        """`resumed` holds the extras of the checkpoint that the training resumes, if any.

        `may_save` is told whether the policy may take the place of an earlier run. With
        `may_lag`, the trainer goes on while a policy plays.
        """
        settings, measure = trainer.context.settings, measure_for(trainer)
        self._settings, self._measure, self._seed = settings.evaluation, measure, seed
        self._best_path, self._may_save = folder / BEST_POLICY_NAME, may_save
        usual_interval = max(settings.max_steps // _EVALUATIONS, _MIN_INTERVAL)
        self.interval = self._settings.interval or usual_interval
        self._episodes, self._players = self._settings.episodes or 0, None
        # Unasked, more copies are made only of an environment that is known to allow them.
        if self._settings.episodes is None and factory and factory.copies > 1:
            self._episodes = _EPISODES
        if factory and self._episodes:
            in_all = self._episodes * (settings.max_steps // self.interval)
            # During pretraining the second core is idle, so a process starts at no cost.
            pays = in_all >= _MIN_EPISODES_FOR_PROCESS or trainer.offline_updates_left > 0
            has_process = may_lag and pays and bool(settings.threaded) and factory.is_importable
            limits = self._episodes, self._settings.max_episode_steps
            self._players = Players(factory, measure, *limits, seed, has_process)
        self._pending: _Pending | None = None
        self._is_ranked = settings.self_play is None  # Against itself, a return measures nothing.
        state = (resumed or {}).get("evaluation", {})
        self._scores: list[Score] = list(state.get("scores", []))
        self._best: Score | None = state.get("best")
        self._start: Score | None = state.get("start")  # That of a policy that came trained.
        self._is_start_due: bool = state.get("is_start_due", False)  # A stop came before its score.
        if resumed is not None and self._best_path.is_file():
            # A run that was killed may have found this policy after its last checkpoint.
            score = read_archive(self._best_path).get("score")
            self._best = score if score and score not in self._scores else self._best
        self._unsaved: dict[str, Any] | None = None  # The best policy's file, while it must wait.
        # Without episodes of its own, it scores the starting policy by the first ones of training.
        self._unscored_start: dict[str, Any] | None = None

    def extras(self) -> dict[str, Any]:
        scores = {"scores": self._scores, "best": self._best, "start": self._start}
        return {"evaluation": scores | {"is_start_due": self._is_start_due}}

    def on_start(self, training: Training) -> None:
        self._measure.introduce(training.name)
        if training.is_trained and not training.steps:
            self._unscored_start = None if self._players else _content(training, training.policy)
            self._is_start_due = bool(self._players)
            self.evaluate(training)
        elif self._is_start_due and (policy := training.online.starting_policy):
            self._begin(training, policy, 0)
            self._settle(training)

    def on_steps(self, training: Training, before: int) -> None:
        # The first episodes to end are the shortest, so it waits for more, while little changes.
        share = training.steps / max(min(self.interval, training.settings.max_steps), 1)
        has_enough = share >= _START_SHARE and self._measure.training_episodes >= _EPISODES
        if self._unscored_start and has_enough:
            score = self._measure.score_of(self._measure.take_training_rows())
            self._rank({"steps": 0} | score, self._unscored_start)
            self._unscored_start = None
        is_last = training.is_finished and training.steps > before
        is_due = training.has_passed(before, self.interval) or is_last
        if is_due or (self._pending and self._pending.rows.done()):
            self._settle(training)
        if is_due:
            self.evaluate(training)

    def on_transitions(self, training: Training, transitions: Any) -> None:
        if not self._players:
            self._measure.add_transitions(transitions)

    def on_episodes(self, training: Training, returns: Sequence[float]) -> None:
        if not self._players:
            self._measure.add_returns(returns)

    def on_lesson(self, training: Training) -> None:
        """Scores of an easier task must not keep a later policy from being the best."""
        if self._best and self._best not in self._scores:
            self._scores.append(self._best)
        self._best = self._start = self._unscored_start = None
        self._measure.take_training_rows()

    def evaluate(self, training: Training) -> None:
        if not self._is_ranked or (self._scores and self._scores[-1]["steps"] == training.steps):
            return
        self._begin(training, training.policy, training.steps)
        if self._pending and (training.is_finished or self._pending.rows.done()):
            self._settle(training)

    def _begin(self, training: Training, policy: Policy, steps: int) -> None:
        if self._players:
            rows = self._players.start(policy, self._episodes, self._seed)
        # A few episodes wait for more, or luck would outrank an earlier mean of many.
        elif self._measure.training_episodes >= (_EPISODES if self._scores else 1):
            rows = at_hand(self._measure.take_training_rows())
        else:
            return
        self._pending = _Pending(steps, _content(training, policy), rows)

    def _settle(self, training: Training) -> None:
        """Waits for the score. Training does not depend on it, so timing changes no result."""
        pending, self._pending = self._pending, None
        if not (pending and (rows := pending.rows.result())):
            return
        self._is_start_due &= pending.steps > 0
        score = {"steps": pending.steps} | self._measure.score_of(rows)
        if math.isfinite(score["score"]):
            self._rank(score, pending.content)
            self._measure.publish(training, score, is_played=bool(self._players))

    def _rank(self, score: Score, content: dict[str, Any]) -> None:
        self._scores.append(score)
        self._start = self._start if score["steps"] else score
        if self._best is None or value_of(score) >= value_of(self._best):
            self._best, self._unsaved = score, content | {"score": score}
            self._save_best(may_replace=False)

    def _save_best(self, may_replace: bool) -> None:
        if self._unsaved and self._may_save(may_replace):
            write_archive(self._best_path, self._unsaved)
            self._unsaved = None

    def on_checkpoint(self, training: Training, extras: Mapping[str, Any]) -> None:
        self._save_best(may_replace=False)

    def on_end(self, training: Training) -> Report:
        with closing(self._players) if self._players else nullcontext():
            self._settle(training)
            if not self._players and self._start:
                self.evaluate(training)  # After a stop, the last policy still needs a score.
            self._save_best(may_replace=True)  # The last checkpoint comes next.
            shipped_path = self._best_path.with_name(SHIPPED_NAME)
            if self._unsaved or not (self._best and self._best_path.is_file()):
                if self._may_save(False):
                    shipped_path.unlink(missing_ok=True)
                return {}
            chosen = self._choose(training, self._best)
        shipped: Score = {"steps": chosen.steps}
        if chosen.is_scored:
            shipped = chosen.score | {"scored_on": "evaluation" if self._players else "training"}
        if chosen.policy is training.policy:  # The folder then means its last policy.
            shipped_path.unlink(missing_ok=True)
        else:
            content = policy_content(chosen.policy, training.name, training.settings.trainer_type)
            write_archive(shipped_path, content | {"score": chosen.score})
        models = {"model": None}
        if training.is_exportable:
            models = export(self._best_path, self._best_path.with_name(BEST_MODEL_NAME), force=True)
            del models["checkpoint"], models["inspector"]
        best = self._best | {"policy": str(self._best_path), **models}
        report = {"evaluations": self._scores, "best": best, "shipped": shipped}
        return report | self._measure.report(self._scores, shipped)

    def _choose(self, training: Training, best_score: Score) -> Candidate:
        best = Candidate(load_policy_file(self._best_path).policy, best_score["steps"], best_score)
        last = Candidate(training.policy, training.steps, self._scores[-1])
        start = None if best.steps else best
        if best.steps and self._start and (policy := training.online.starting_policy):
            start = Candidate(policy, 0, self._start)

        def play(pair: list[Policy], offset: int) -> list[list[Row]]:
            if not self._players:
                return [[], []]
            episodes = max(self._episodes, _PLAYOFF_ROUND)
            return self._players.play_pair(pair, episodes, self._seed + offset)

        return Shipping(self._measure, play).choose(start, best, last)
