"""The playing half of DAgger: who acts on each step, and what is recorded of it."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from bc.teachers import NextAgent, Teacher
from demotools.envs.agent_env import ActionsByBehavior, DecisionSteps, StepsByBehavior
from demotools.episode import ActedBy
from demotools.errors import Stopped
from demotools.policy.agent_states import AgentStates
from demotools.policy.policy import Policy
from demotools.policy.state import PAST_SLICES, StateLayout
from demotools.rollout.actors import Actor, idle_actor
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.loop import StepCallback
from demotools.rollout.policy_actor import actor_for
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.seat import Seat
from demotools.spec import ActionBuffers, Array, split_team

_RECENT_STEPS = 500  # For the share that the window shows.


class StudentActor:
    """Acts with the student's latest policy, which may change in mid-episode."""

    def __init__(self, without_policy: Actor) -> None:
        self._actor, self._layout = without_policy, StateLayout({})
        self.states = AgentStates(0)

    def use(self, policy: Policy) -> None:
        """Each agent keeps what it has seen, and drops what it had planned."""
        actor, layout = actor_for(policy, deterministic=True), policy.state_layout
        if layout.slices == self._layout.slices and len(agents := self.states.agents):
            actor.states.set(agents, self._past_only(agents))
        self._actor, self._layout, self.states = actor, layout, actor.states

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        return self._actor.act(decisions)

    def drop_plans(self, agent_id: int) -> None:
        """The teacher acted in its place, so a queued chunk or a held correction is out of date."""
        agents = np.array([agent_id])
        self.states.set(agents, self._past_only(agents))

    def _past_only(self, agents: Array) -> Array:
        states = self.states.get(agents)
        for name, columns in self._layout.slices.items():
            states[:, columns] *= name in PAST_SLICES
        return states


class Collector(StepCallback):
    """Episodes run on from round to round."""

    def __init__(self, running: RunningEnv, recorder: Recorder, labels: int) -> None:
        """`labels` is their number from earlier sittings."""
        self._running, self._recorder, self.labels = running, recorder, labels
        self.steps = 0  # That were recorded in this sitting.
        self.steps_unaided = 0  # Since the teacher last acted.
        self._policy: Policy | None = None
        self._students: dict[str, StudentActor] = {}  # By behavior, with its team.
        self._log: EpisodeLog

    @property
    def has_ended(self) -> bool:
        """Whether any recorded episode has."""
        return bool(self._log.finished)

    def use(self, policy: Policy) -> None:
        self._policy = policy
        for student in self._students.values():
            student.use(policy)

    def run(self, until: Callable[[], object]) -> None:
        """Ctrl-C raises `Stopped`."""
        if not self._running.loop.run(self._act, until, [self]):
            raise Stopped

    def _act(self, steps: StepsByBehavior) -> ActionsByBehavior:
        raise NotImplementedError

    def _student_actions(self, steps: StepsByBehavior) -> ActionsByBehavior:
        actions = {}
        for behavior, team_steps in steps.items():
            if split_team(behavior)[0] != self._running.header.behavior:
                continue
            if behavior not in self._students:
                codec = self._running.env.action_codec(behavior)
                self._students[behavior] = StudentActor(idle_actor(codec))
                if self._policy:
                    self._students[behavior].use(self._policy)
            if team_steps.terminals:
                self._students[behavior].states.reset(team_steps.terminals.agent_ids)
            if team_steps.decisions:
                actions[behavior] = self._students[behavior].act(team_steps.decisions)
        return actions


class LabelCollector(Collector):
    """The teacher is a policy that labels each step of each agent. It acts until a student can."""

    def __init__(self, running: RunningEnv, recorder: Recorder, labels: int) -> None:
        super().__init__(running, recorder, labels)
        self._log, self._earlier = EpisodeLog(running.header.behavior, math.inf, recorder), labels

    def run(self, until: Callable[[], object]) -> None:
        """In the file, episodes are cut at each round's end, so that all labels can be read."""
        self._log.on_reset(self._running.loop.steps)
        try:
            super().run(until)
        finally:
            self._log.cut()

    def _act(self, steps: StepsByBehavior) -> ActionsByBehavior:
        labels = self._running.policies.act(steps)
        self._log.acted_by = ActedBy.LABEL if self._policy else ActedBy.DEMONSTRATOR
        self._log.on_action(steps, labels)
        return {**labels, **self._student_actions(steps)} if self._policy else labels

    def on_step(self, steps: StepsByBehavior) -> None:
        self._log.on_step(steps)
        self.steps, self.labels = self._log.steps, self._earlier + self._log.steps


class CorrectionCollector(Collector):
    """The teacher watches one agent, and acts on the steps at which it takes over."""

    def __init__(
        self, running: RunningEnv, recorder: Recorder, labels: int, teacher: Teacher, wanted: int
    ) -> None:
        super().__init__(running, recorder, labels)
        self._teacher, self._wanted, self.status = teacher, wanted, dict[str, str]()
        self._seat = Seat(name := running.header.behavior, running.loop.steps)
        self._log = EpisodeLog(name, math.inf, recorder, running.env, follows=self._seat.holds)
        self._recent: deque[bool] = deque(maxlen=_RECENT_STEPS)
        self.is_taken_over = False
        self._log.on_reset(running.loop.steps)

    def wait_for(self, learning: Future[Policy]) -> None:
        self._teacher.wait(learning.done)

    def _act(self, steps: StepsByBehavior) -> ActionsByBehavior:
        seat, name = self._seat, self._running.header.behavior
        others = {each: of for each, of in steps.items() if split_team(each)[0] != name}
        # The student acts on each step, so that its history has the teacher's steps too.
        actions: ActionsByBehavior = {
            **self._running.policies.act(others),
            **self._student_actions(steps),
        }
        self.steps_unaided += 1
        try:
            row = seat.row_in(steps)
            if seat.is_vacant:
                raise NextAgent
            if row is not None and self._recorder.is_recording(seat.agent):
                actions = self._corrected(actions, row)
        except NextAgent:
            self._log.cut()
            seat.move_on()
        self._log.on_action(steps, actions)
        return actions

    def _corrected(self, actions: ActionsByBehavior, row: int) -> ActionsByBehavior:
        behavior, agent_id = self._seat.agent
        share = sum(self._recent) / max(len(self._recent), 1)
        status = self._seat.describe() | {
            "corrections": f"{self.labels:,} of {self._wanted:,} steps",
            "you acted on": f"{share:.0%} of the last {len(self._recent)}",
        }
        proposed = actions[behavior][row : row + 1] if self._policy else None
        correction = self._teacher.correct(self._seat, row, proposed, status | self.status)
        self.is_taken_over = correction is not None
        self._log.acted_by = ActedBy.CORRECTION if self.is_taken_over else ActedBy.AGENT
        self._recent.append(self.is_taken_over)
        if correction is None:
            return actions
        self.steps_unaided = 0
        self._students[behavior].drop_plans(agent_id)
        return self._seat.with_action(actions, row, correction)

    def on_step(self, steps: StepsByBehavior) -> None:
        self._log.on_step(steps)
        if self._log.steps > self.steps:  # In Unity, an outcome comes only with the next decision.
            self.steps, self.labels = self._log.steps, self.labels + self.is_taken_over
            self._recorder.flush()
