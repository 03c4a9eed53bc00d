"""The training loop: request rollouts from the workers, and learn from them."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from demotools.fitting import require_fit
from demotools.interrupts import stop_event
from demotools.policy.onnx.acting import samples_in_graph
from demotools.policy.snapshot import Snapshot
from demotools.progress import progress_bar
from demotools.rl.interfaces import OnlineTrainer
from demotools.rollout.loop import require_progress
from demotools.rollout.rollout_worker import BehaviorInfo, Rollout, RolloutRequest
from demotools.rollout.workers.pool import Pool
from demotools.spec import split_team
from demotools.training.curriculum import Curriculum
from demotools.training.self_play import SelfPlay
from demotools.training.training import Training

# Steps in one worker's rollout: as a rule, and when a trainer or a lesson is waiting for them.
_LONG_ROLLOUT, _SHORT_ROLLOUT = 1024, 128
_MAX_WHILE_UPDATING = 4096


class TrainingLoop:
    """Workers act in rounds, so a seed gives one result however fast each of them is."""

    def __init__(
        self,
        pool: Pool,
        curriculum: Curriculum,
        self_play: SelfPlay | None,  # None when nothing learns.
        is_unity: bool,
    ) -> None:
        self._pool, self._is_unity = pool, is_unity
        self._curriculum, self._self_play = curriculum, self_play
        self._trainings: dict[str, Training] = {}  # By name.
        self._found: dict[str, BehaviorInfo] = {}  # By behavior, with its team.
        self._playing: dict[str, Training] = {}  # The same.
        self._resets = self._idle_steps = 0

    @property
    def behavior_names(self) -> set[str]:
        return {split_team(behavior)[0] for behavior in self._found}

    def new_behaviors(self) -> dict[str, BehaviorInfo]:
        """Those that have no training yet, by name. It waits for the first to appear."""
        while not (self._found or stop_event().is_set()):
            self._learn_round(self._play_round())
        named = {split_team(behavior)[0]: info for behavior, info in self._found.items()}
        new = {name: info for name, info in named.items() if name not in self._trainings}
        return {} if stop_event().is_set() else new

    def train(self, new: Mapping[str, Training]) -> None:
        """Until all have their steps, or a behavior appears that has no training.

        One that has its steps goes on acting for the others.
        """
        self._trainings |= new
        trainings, played_ahead = self._trainings.values(), None
        title = "Training" if self._self_play else "Playing"
        with progress_bar(title, sum(each.settings.max_steps for each in trainings), "step") as bar:
            bar.n = bar.last_print_n = sum(each.steps for each in trainings)
            while self.behavior_names <= self._trainings.keys():
                self._add_teams()
                if stop_event().is_set() or all(each.is_finished for each in trainings):
                    return
                rollouts = (played_ahead or self._play_round)()
                played_ahead = self._play_ahead(rollouts)
                self._learn_round(rollouts)
                if self._self_play:
                    self._resets += self._self_play.advance() | self._advance_curriculum()
                bar.update(sum(each.steps for each in trainings) - bar.n)

    def state_of(self, training: Training) -> dict[str, Any]:
        """What the training's checkpoints hold of the lessons and of self-play."""
        of_self_play = self._self_play.state_of(training) if self._self_play else {}
        return {"lessons": dict(self._curriculum.lessons), **of_self_play}

    def _play_round(self) -> list[Rollout]:
        return self._pool.submit_all("collect", self._request(self._quota))()

    def _play_ahead(self, unlearned: list[Rollout]) -> Callable[[], list[Rollout]] | None:
        """Starts the next round with the present weights, before these rollouts are learned."""
        # A new lesson or opponent must apply from the step after the one that brought it.
        if not self._self_play or self._self_play.is_on or self._curriculum.open_criteria:
            return None
        if any(each.new_behaviors for each in unlearned) or not all(
            map(self._is_threaded, self._trainings.values())
        ):
            return None
        counts = Counter[Training]()
        for rollout in unlearned:
            for behavior, transitions in rollout.transitions.items():
                counts[self._playing[behavior]] += len(transitions)
        while_updating = {
            training: _steps_while_updating(training.online, count)
            for training, count in counts.items()
        }
        limits = [training.steps_until_due(count) for training, count in counts.items()]
        limits += [steps for steps in while_updating.values() if steps is not None]
        if min(limits, default=0) <= 0:
            return None

        def quota(behavior: str, training: Training) -> int:
            if (steps := while_updating.get(training)) is None:
                return self._quota(behavior, training, counts[training])
            due = min(steps, training.steps_until_due(counts[training]))
            return min(_MAX_WHILE_UPDATING, -(-due // self._pool.size))

        return self._pool.submit_all("collect", self._request(quota), in_background=True)

    def _is_threaded(self, training: Training) -> bool:
        if training.settings.threaded is not None:
            return training.settings.threaded
        return self._is_unity and (self._pool.is_remote or samples_in_graph(training.policy))

    def _advance_curriculum(self) -> bool:
        lessons = dict(self._curriculum.lessons)
        needs_reset = self._curriculum.advance(self._trainings)
        if self._curriculum.lessons != lessons:
            for training in self._trainings.values():
                training.begin_lesson()
        return needs_reset

    def _request(self, quota: Callable[[str, Training], int]) -> RolloutRequest:
        latest = {
            training: Snapshot.of(training.policy, training.trainer.policy_version)
            for training in self._trainings.values()
        }
        policies, learners, quotas = {}, set(), {}
        for behavior, training in self._playing.items():
            opponent = self._self_play and self._self_play.opponent(behavior)
            policies[behavior] = opponent or latest[training]
            if not (opponent or training.is_finished):
                learners.add(behavior)
                quotas[split_team(behavior)[0]] = quota(behavior, training)
        deterministic = {
            behavior
            for behavior, training in self._playing.items()
            if training.settings.network_settings.deterministic and not self._self_play
        }
        parameters = self._curriculum.distributions
        in_groups = frozenset(
            b for b, training in self._playing.items() if training.trainer.learns_from_groups
        )
        return RolloutRequest(
            policies, learners, quotas, deterministic, parameters, self._resets, in_groups
        )

    def _quota(self, behavior: str, training: Training, unlearned: int = 0) -> int:
        limit = _LONG_ROLLOUT
        if training.online.steps_until_update is None:  # It learns all the time.
            wanted = training.online.max_stale_steps
            limit = _SHORT_ROLLOUT if self._pool.is_remote else min(wanted, _SHORT_ROLLOUT)
        elif self._curriculum.open_criteria or (self._self_play and self._self_play.is_on):
            limit = _SHORT_ROLLOUT
        due = training.steps_until_due(unlearned)
        due = min(due, (self._self_play and self._self_play.steps_until_due(behavior)) or due)
        return min(limit, -(-due // self._pool.size))

    def _learn_round(self, rollouts: list[Rollout]) -> None:
        for rollout in rollouts:
            self._learn(rollout)
        is_idle = not any(each.transitions or each.new_behaviors for each in rollouts)
        self._idle_steps = self._idle_steps + rollouts[0].env_steps if is_idle else 0
        waiting = (each.name for each in self._trainings.values() if not each.is_finished)
        require_progress(self._idle_steps, waiting)

    def _learn(self, rollout: Rollout) -> None:
        self._found |= rollout.new_behaviors
        if self._self_play:
            self._self_play.observe(rollout)
        for training in self._trainings.values():
            for stat in (*rollout.stats, *self._curriculum.stats):
                training.metrics.add_stat(stat)
        for behavior, transitions in sorted(rollout.transitions.items()):
            training, episodes = self._playing[behavior], rollout.episodes[behavior]
            training.count_episodes(episodes)
            self._curriculum.observe(training, map(training.logged_return, episodes))
            training.learn(transitions)

    def _add_teams(self) -> None:
        for behavior, info in self._found.items():
            if behavior not in self._playing:
                name = split_team(behavior)[0]
                training = self._playing[behavior] = self._trainings[name]
                remedy = "Give agents with other sensors or actions another behavior name."
                require_fit(
                    info.spec, behavior, training.policy.spec, f"the rest of {name}", remedy
                )
                if self._self_play:
                    self._self_play.add_behavior(behavior, training)


def _steps_while_updating(trainer: OnlineTrainer, unlearned: int) -> int | None:
    """How many steps may be taken while it learns `unlearned`. None: as many as at any time."""
    if (until_update := trainer.steps_until_update) is None or unlearned < until_update:
        return None
    return trainer.max_stale_steps - (unlearned - until_update)
