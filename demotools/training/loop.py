"""The training loop: request rollouts from the workers, and learn from them."""

from collections import Counter
from collections.abc import Callable, Mapping

from demotools.fitting import require_fit
from demotools.interrupts import stop_event
from demotools.policy.snapshot import Snapshot
from demotools.progress import progress_bar
from demotools.rollout.policy_actor import samples_in_graph
from demotools.rollout.rollout_worker import BehaviorInfo, Rollout, RolloutRequest
from demotools.rollout.workers.pool import Pool
from demotools.spec import split_team
from demotools.training.behavior_run import BehaviorRun
from demotools.training.curriculum import Curriculum
from demotools.training.self_play import SelfPlay

# Steps in one worker's rollout: at most, and when a trainer or a lesson is waiting for them.
_LONG_ROLLOUT, _SHORT_ROLLOUT = 1024, 128
_MOST_WHILE_UPDATING = 4096

NewBehaviors = Mapping[str, BehaviorInfo]


class TrainingLoop:
    """Workers play in rounds, so a seed gives one result however fast each of them is."""

    def __init__(
        self,
        pool: Pool,
        open_runs: Callable[[NewBehaviors], Mapping[str, BehaviorRun]],
        curriculum: Curriculum,
        self_play: SelfPlay | None,  # None when nothing learns.
        is_unity: bool,
    ) -> None:
        self._pool, self._open_runs, self._is_unity = pool, open_runs, is_unity
        self._curriculum, self._self_play = curriculum, self_play
        self._runs: dict[str, BehaviorRun] = {}  # By name.
        self._playing: dict[str, BehaviorRun] = {}  # By behavior, with its team.
        self._resets = 0

    def run(self) -> None:
        """Until every behavior has its steps. One that has them goes on acting for the others."""
        runs, played_ahead = self._runs.values(), None
        with progress_bar("Training" if self._self_play else "Playing", 0, "step") as bar:
            while not (stop_event().is_set() or (runs and all(run.is_finished for run in runs))):
                rollouts = (played_ahead or self._play_round)()
                played_ahead = self._play_ahead(rollouts)
                for rollout in rollouts:
                    self._learn(rollout)
                    if rollout.new_behaviors.keys() - self._playing.keys():
                        self._add_behaviors(rollout.new_behaviors)
                        bar.reset(sum(run.settings.max_steps for run in runs))
                        bar.n = bar.last_print_n = sum(run.steps for run in runs)
                if self._self_play:
                    self._resets += self._self_play.advance() | self._advance_curriculum()
                bar.update(sum(run.steps for run in runs) - bar.n)

    def _play_round(self) -> list[Rollout]:
        return self._pool.submit_all("collect", self._request(self._quota))()

    def _play_ahead(self, unlearned: list[Rollout]) -> Callable[[], list[Rollout]] | None:
        """Starts the next round with the present weights, before these rollouts are learned."""
        # A new lesson or opponent must apply from the step after the one that brought it.
        if not self._self_play or self._self_play.is_on or self._curriculum.open_criteria:
            return None
        if any(each.new_behaviors for each in unlearned) or not all(
            map(self._is_threaded, self._runs.values())
        ):
            return None
        counts = Counter[BehaviorRun]()
        for rollout in unlearned:
            for behavior, transitions in rollout.transitions.items():
                counts[self._playing[behavior]] += len(transitions)
        most = {run: run.steps_while_updating(count) for run, count in counts.items()}
        limits = [run.steps_until_due(count) for run, count in counts.items()]
        limits += [steps for steps in most.values() if steps is not None]
        if min(limits, default=0) <= 0:
            return None

        def quota(behavior: str, run: BehaviorRun) -> int:
            if (steps := most.get(run)) is None:
                return self._quota(behavior, run, counts[run])
            due = min(steps, run.steps_until_due(counts[run]))
            return min(_MOST_WHILE_UPDATING, -(-due // self._pool.size))

        return self._pool.submit_all("collect", self._request(quota), in_background=True)

    def _is_threaded(self, run: BehaviorRun) -> bool:
        if run.settings.threaded is not None:
            return run.settings.threaded
        return self._is_unity and (self._pool.is_remote or samples_in_graph(run.policy))

    def _advance_curriculum(self) -> bool:
        lessons = dict(self._curriculum.lessons)
        needs_reset = self._curriculum.advance(self._runs)
        if self._curriculum.lessons != lessons:
            for run in self._runs.values():
                run.begin_lesson()
        return needs_reset

    def _request(self, quota: Callable[[str, BehaviorRun], int]) -> RolloutRequest:
        latest = {run: Snapshot.of(run.policy, run.policy_version) for run in self._runs.values()}
        policies, learners, quotas = {}, set(), {}
        for behavior, run in self._playing.items():
            opponent = self._self_play and self._self_play.opponent(behavior)
            policies[behavior] = opponent or latest[run]
            if not (opponent or run.is_finished):
                learners.add(behavior)
                quotas[split_team(behavior)[0]] = quota(behavior, run)
        deterministic = {
            behavior
            for behavior, run in self._playing.items()
            if run.settings.network_settings.deterministic and not self._self_play
        }
        parameters = self._curriculum.distributions
        in_groups = frozenset(b for b, run in self._playing.items() if run.learns_from_groups)
        return RolloutRequest(
            policies, learners, quotas, deterministic, parameters, self._resets, in_groups
        )

    def _quota(self, behavior: str, run: BehaviorRun, unlearned: int = 0) -> int:
        most = _LONG_ROLLOUT
        if wanted := run.rollout_steps:
            most = _SHORT_ROLLOUT if self._pool.is_remote else min(wanted, _SHORT_ROLLOUT)
        elif self._curriculum.open_criteria or (self._self_play and self._self_play.is_on):
            most = _SHORT_ROLLOUT
        due = run.steps_until_due(unlearned)
        due = min(due, (self._self_play and self._self_play.steps_until_due(behavior)) or due)
        return min(most, -(-due // self._pool.size))

    def _learn(self, rollout: Rollout) -> None:
        if self._self_play:
            self._self_play.observe(rollout)
        for run in self._runs.values():
            for stat in (*rollout.stats, *self._curriculum.stats):
                run.metrics.add_stat(stat)
        for behavior, transitions in sorted(rollout.transitions.items()):
            run, episodes = self._playing[behavior], rollout.episodes[behavior]
            run.count_episodes(episodes)
            self._curriculum.observe(run, map(run.logged_return, episodes))
            run.learn(transitions)

    def _add_behaviors(self, behaviors: NewBehaviors) -> None:
        named = {split_team(behavior)[0]: own for behavior, own in behaviors.items()}
        opened = self._open_runs({n: own for n, own in named.items() if n not in self._runs})
        self._runs.update(opened)
        for behavior, (spec, *_) in behaviors.items():
            name = split_team(behavior)[0]
            remedy = "Give agents with other sensors or actions another behavior name."
            require_fit(spec, behavior, self._runs[name].policy.spec, f"the rest of {name}", remedy)
        for run in opened.values():
            run.also_saves["lessons"] = lambda: dict(self._curriculum.lessons)
            run.prepare()
        for behavior in [each for each in behaviors if each not in self._playing]:
            run = self._playing[behavior] = self._runs[split_team(behavior)[0]]
            if self._self_play:
                self._self_play.add_behavior(behavior, run)
