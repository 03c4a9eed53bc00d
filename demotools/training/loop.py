"""The training loop: give the workers request, and learn from the blocks that they return."""

from collections.abc import Callable, Mapping

from demotools.interrupts import stop_event
from demotools.policy.policy import Policy
from demotools.policy.snapshot import Snapshot
from demotools.progress import progress_bar
from demotools.rollout.rollout_worker import Rollout, RolloutRequest
from demotools.rollout.workers.pool import Pool
from demotools.spec import BehaviorSpec, require_fit, split_team
from demotools.training.curriculum import Curriculum
from demotools.training.self_play import SelfPlay
from demotools.training.session import Session

# Steps in one worker's block: at most, and when each step is wanted at once but must travel.
_LARGEST_BLOCK, _PROMPT_BLOCK = 1024, 128

# Given new behaviors' specs by name, gives their sessions.
OpenSessions = Callable[[Mapping[str, BehaviorSpec]], Mapping[str, Session]]


class Loop:
    """Workers play in rounds, so a seed gives one result however fast each of them is."""

    def __init__(
        self,
        pool: Pool,
        open_sessions: OpenSessions,
        curriculum: Curriculum,
        self_play: SelfPlay | None,  # None when nothing learns.
    ) -> None:
        self._pool, self._open_sessions = pool, open_sessions
        self._curriculum, self._self_play = curriculum, self_play
        self._sessions: dict[str, Session] = {}  # By name.
        self._playing: dict[str, Session] = {}  # By behavior, with its team.
        self._resets = 0

    def run(self) -> None:
        """Until every behavior has its steps. One that has them goes on acting for the others."""
        sessions = self._sessions.values()
        with progress_bar("Training" if self._self_play else "Playing", 0, "step") as bar:
            while not (
                stop_event().is_set() or (sessions and all(s.is_finished for s in sessions))
            ):
                blocks = self._pool.each("collect", self._request())
                for block in blocks:
                    self._learn(block)
                    if block.specs.keys() - self._playing.keys():
                        self._admit(block.specs)
                        bar.reset(sum(session.settings.max_steps for session in sessions))
                        bar.n = bar.last_print_n = sum(session.steps for session in sessions)
                if self._self_play:
                    self._resets += self._self_play.advance() | self._curriculum.advance(
                        self._sessions
                    )
                bar.update(sum(session.steps for session in sessions) - bar.n)

    def _request(self) -> RolloutRequest:
        own: dict[Session, Policy | Snapshot] = {
            session: Snapshot.of(session.policy) if self._pool.is_remote else session.policy
            for session in self._sessions.values()
        }
        policies, learners, quotas = {}, set(), {}
        for behavior, session in self._playing.items():
            opponent = self._self_play and self._self_play.opponent(behavior)
            policies[behavior] = opponent or own[session]
            if not (opponent or session.is_finished):
                learners.add(behavior)
                quotas[split_team(behavior)[0]] = self._quota(behavior, session)
        deterministic = {
            behavior
            for behavior, session in self._playing.items()
            if session.settings.network_settings.deterministic and not self._self_play
        }
        parameters = self._curriculum.distributions
        return RolloutRequest(policies, learners, quotas, deterministic, parameters, self._resets)

    def _quota(self, behavior: str, session: Session) -> int:
        most = _LARGEST_BLOCK
        if session.wants_each_step_at_once:
            most = _PROMPT_BLOCK if self._pool.is_remote else 1
        elif self._curriculum.open_criteria or (self._self_play and self._self_play.is_on):
            most = _PROMPT_BLOCK
        due = session.steps_until_due
        due = min(due, (self._self_play and self._self_play.steps_until_due(behavior)) or due)
        return min(most, -(-due // self._pool.size))

    def _learn(self, block: Rollout) -> None:
        if self._self_play:
            self._self_play.observe(block)
        for session in self._sessions.values():
            for stat in (*block.stats, *self._curriculum.stats):
                session.metrics.add_stat(stat)
        for behavior, transitions in sorted(block.transitions.items()):
            session, outcomes = self._playing[behavior], block.outcomes[behavior]
            session.count_episodes(outcomes)
            self._curriculum.observe(session, (outcome.total for outcome in outcomes))
            session.learn(transitions)

    def _admit(self, specs: Mapping[str, BehaviorSpec]) -> None:
        named = {split_team(behavior)[0]: spec for behavior, spec in specs.items()}
        opened = self._open_sessions(
            {n: spec for n, spec in named.items() if n not in self._sessions}
        )
        self._sessions.update(opened)
        for behavior, spec in specs.items():
            name = split_team(behavior)[0]
            remedy = "Give agents with other sensors or actions another behavior name."
            require_fit(
                spec, behavior, self._sessions[name].policy.spec, f"the rest of {name}", remedy
            )
        for session in opened.values():
            session.also_saves["lessons"] = lambda: dict(self._curriculum.lessons)
            session.prepare()
        for behavior in [each for each in specs if each not in self._playing]:
            session = self._playing[behavior] = self._sessions[split_team(behavior)[0]]
            if self._self_play:
                self._self_play.admit(behavior, session)
