"""The playing half of DAgger: who acts on each step, and what its label is."""

import logging
import math
from contextlib import ExitStack
from typing import TYPE_CHECKING

from demotools.envs.agent_env import ActionsByBehavior, StepsByBehavior
from demotools.errors import Stopped
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.human.play import FIRST_WAIT, LATER_WAIT
from demotools.rollout.loop import StepCallback
from demotools.rollout.policy_map import PolicyMap
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.screen import current_picture
from demotools.spec import split_team

if TYPE_CHECKING:
    from demotools.rollout.human.console import Console

logger = logging.getLogger("demotools.dagger")

# What is played, and the labels if this step has them.
PlayedAndLabels = tuple[ActionsByBehavior, ActionsByBehavior | None]


class PolicyTeacher:
    """It labels every step. Until there is a student, it also acts."""

    def __init__(self, running: RunningEnv) -> None:
        self._running = running

    def teach(self, steps: StepsByBehavior, student: PolicyMap | None, _: int) -> PlayedAndLabels:
        labels, name = self._running.policies.act(steps), self._running.header.behavior
        followed = {
            each: team_steps for each, team_steps in steps.items() if split_team(each)[0] == name
        }
        return labels | (student.act(followed) if student else {}), labels

    def announce(self, notice: str) -> None:
        pass


class HumanTeacher:
    """The person watches, and both acts and labels while taking over."""

    def __init__(self, running: RunningEnv, console: "Console", wanted: int) -> None:
        self._running, self._console, self._wanted = running, console, wanted
        self._picture, self._wait = current_picture(running.env, running.loop.steps), FIRST_WAIT
        self._status: dict[str, str] = {}

    def teach(
        self, steps: StepsByBehavior, student: PolicyMap | None, labels: int
    ) -> PlayedAndLabels:
        behavior, console = self._running.behavior, self._console
        self._picture = current_picture(self._running.env, steps)
        assert self._picture is not None
        player = "you" if console.is_taking_over else "the student" if student else "nobody"
        self._status = {"labels": f"{labels:,} of {self._wanted:,}", "playing": player}
        wait, self._wait = self._wait or LATER_WAIT * bool(steps[behavior].terminals), 0
        if console.present(self._picture, self._status, wait) == "quit":
            raise Stopped
        is_labelled = console.is_taking_over
        taken = {behavior: console.take_action(steps[behavior].decisions.action_masks[0])}
        played = student.act(steps) if student else taken
        return (taken, taken) if is_labelled else (played, None)

    def announce(self, notice: str) -> None:
        assert self._picture is not None
        self._console.show(self._picture, self._status, notice)
        self._wait = self._wait or LATER_WAIT


class DaggerCollector(StepCallback):
    """Episodes run on from round to round. In the file they are cut, so that all can be read."""

    def __init__(
        self, running: RunningEnv, teacher: PolicyTeacher | HumanTeacher, recorder: Recorder
    ) -> None:
        self._loop, self._teacher = running.loop, teacher
        self._log = EpisodeLog(running.header.behavior, math.inf, recorder)

    @property
    def labels(self) -> int:
        return self._log.steps

    @property
    def has_ended(self) -> bool:
        """Whether any labelled episode has."""
        return bool(self._log.finished)

    def on_step(self, steps: StepsByBehavior) -> None:
        self._log.on_step(steps)

    def run(self, student: PolicyMap | None, goal: int) -> None:
        """Play until there are `goal` labels in all."""
        log = self._log

        def act(steps: StepsByBehavior) -> ActionsByBehavior:
            played, labels = self._teacher.teach(steps, student, log.steps)
            if labels is None:
                log.cut()
            else:
                log.on_action(steps, labels)
            return played

        with ExitStack() as exits:
            exits.callback(log.cut)
            if student:
                exits.callback(student.close)
            log.on_reset(self._loop.steps)
            if not self._loop.run(act, lambda: log.steps >= goal, [self]):
                raise Stopped
        logger.info(f"{log.steps:,} labels")
