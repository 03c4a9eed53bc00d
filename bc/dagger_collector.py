"""The playing half of DAgger: who acts on each step, and what its label is."""

import logging
import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from demotools.envs.agent_env import Steps
from demotools.errors import Stopped
from demotools.interrupts import stop_event
from demotools.rollout.episode_runner import Scene
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.human.play import FIRST_WAIT, LATER_WAIT
from demotools.rollout.policy_map import PolicyMap
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.screen import current_picture
from demotools.spec import ActionBuffers, split_team

if TYPE_CHECKING:
    from demotools.rollout.human.console import Console

logger = logging.getLogger("demotools.dagger")

News = Mapping[str, Steps]
Actions = dict[str, ActionBuffers]


class PolicyTeacher:
    """It labels every step. Until there is a student, it also acts."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def teach(
        self, news: News, student: PolicyMap | None, labels: int
    ) -> tuple[Actions, Actions | None]:
        """What is played, and the labels if this step has them."""
        own, name = self._scene.cast.act(news), self._scene.header.behavior
        followed = {each: steps for each, steps in news.items() if split_team(each)[0] == name}
        return own | (student.act(followed) if student else {}), own

    def announce(self, notice: str) -> None:
        pass


class HumanTeacher:
    """The person watches, and both acts and labels while taking over."""

    def __init__(self, scene: Scene, console: "Console", wanted: int) -> None:
        self._scene, self._console, self._wanted = scene, console, wanted
        self._picture, self._wait = current_picture(scene.env, scene.news), FIRST_WAIT
        self._status: dict[str, str] = {}

    def teach(
        self, news: News, student: PolicyMap | None, labels: int
    ) -> tuple[Actions, Actions | None]:
        lead, console = self._scene.lead, self._console
        self._picture = current_picture(self._scene.env, news)
        assert self._picture is not None
        player = "you" if console.is_taking_over else "the student" if student else "nobody"
        self._status = {"labels": f"{labels:,} of {self._wanted:,}", "playing": player}
        wait, self._wait = self._wait or LATER_WAIT * bool(news[lead].endings), 0
        if console.present(self._picture, self._status, wait) == "quit":
            raise Stopped
        is_labelled = console.is_taking_over
        own = {lead: console.take_action(news[lead].decisions.action_masks[0])}
        played = student.act(news) if student else own
        return (own, own) if is_labelled else (played, None)

    def announce(self, notice: str) -> None:
        assert self._picture is not None
        self._console.show(self._picture, self._status, notice)
        self._wait = self._wait or LATER_WAIT


class Lesson:
    """Episodes run on from round to round. In the file they are cut, so that all can be read."""

    def __init__(
        self, scene: Scene, teacher: PolicyTeacher | HumanTeacher, recorder: Recorder
    ) -> None:
        self._env, self._news, self._teacher = scene.env, scene.news, teacher
        self._log = EpisodeLog(scene.header.behavior, math.inf, recorder)
        self.has_ended = False  # Any episode.

    @property
    def labels(self) -> int:
        return self._log.steps

    def run(self, student: PolicyMap | None, goal: int) -> None:
        """Play until there are `goal` labels in all."""
        log = self._log
        with ExitStack() as exits:
            exits.callback(log.cut)
            if student:
                exits.callback(student.close)
            for behavior, steps in self._news.items():
                log.follow(behavior, steps.decisions)
            while log.steps < goal:
                if stop_event().is_set():
                    raise Stopped
                played, labels = self._teacher.teach(self._news, student, log.steps)
                if labels is None:
                    log.cut()
                for behavior, own in (labels or {}).items():
                    log.note(behavior, self._news[behavior].decisions, own)
                self._news = self._env.step(played)
                self.has_ended |= bool(list(log.observe(self._news)))
        logger.info(f"{log.steps:,} labels")
