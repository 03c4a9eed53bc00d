"""Who watches the student play one agent, and takes the controls: a person, or a function."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from demotools.errors import Stopped
from demotools.rollout.actors import native_observations
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.human.play import FIRST_WAIT, LATER_WAIT, picture_for
from demotools.rollout.seat import Seat
from demotools.spec import ActionBuffers

if TYPE_CHECKING:
    from demotools.rollout.human.console import Console

COMMANDS = ["take_over", "pause", "quit"]
_REACTION_SECONDS = 0.25
_UNITY_DECISIONS_A_SECOND = 10  # At its default fixed time step and decision period.


class NextAgent(Exception):
    """The teacher wants to watch another agent."""


class Teacher(Protocol):
    @property
    def reaction_steps(self) -> int:
        """How many steps pass between a mistake and the take-over that answers it."""

    def correct(
        self, seat: Seat, row: int, proposed: ActionBuffers | None, status: dict[str, str]
    ) -> ActionBuffers | None:
        """The action to play in place of the student's, if any. There may be no student yet."""

    def wait(self, until: Callable[[], bool]) -> None:
        """The first student is being trained."""


class FunctionTeacher:
    """Its function maps an observation and the student's action to an action, or to None."""

    def __init__(self, running: RunningEnv, function: Callable[..., Any]) -> None:
        self._running, self._function = running, function
        self.reaction_steps = int(getattr(function, "reaction_steps", 0))

    def correct(
        self, seat: Seat, row: int, proposed: ActionBuffers | None, status: dict[str, str]
    ) -> ActionBuffers | None:
        behavior = seat.agent[0]
        codec = self._running.env.action_codec(behavior)
        seen = native_observations(self._running.loop.steps[behavior].decisions)[row]
        action = self._function(seen, None if proposed is None else codec.decode(proposed)[0])
        return None if action is None else codec.encode([action])

    def wait(self, until: Callable[[], bool]) -> None:
        pass


class Person:
    def __init__(self, running: RunningEnv, console: "Console") -> None:
        self._running, self._console, self._wait = running, console, FIRST_WAIT
        self._is_in_control = False
        rate = console.frame_rate or _UNITY_DECISIONS_A_SECOND
        self.reaction_steps = int(_REACTION_SECONDS * rate + 0.5)

    def correct(
        self, seat: Seat, row: int, proposed: ActionBuffers | None, status: dict[str, str]
    ) -> ActionBuffers | None:
        console, steps = self._console, self._running.loop.steps[seat.agent[0]]
        has_ended = bool(steps.terminals and seat.agent[1] in steps.terminals.agent_ids)
        wait, self._wait = self._wait or LATER_WAIT * has_ended, 0
        student = "Nobody plays" if proposed is None else "The agent plays"
        console.banner = "You play" if self._is_in_control else student
        console.is_banner_lit = self._is_in_control
        command = console.present(picture_for(self._running, seat, row), status, wait)
        if command == "quit":
            raise Stopped
        if command == "next_agent":
            raise NextAgent
        self._is_in_control = console.is_taking_over
        action = console.take_action(steps.decisions.action_masks[row])
        return action if self._is_in_control else None

    def wait(self, until: Callable[[], bool]) -> None:
        if not self._console.wait(until, "Learning"):
            raise Stopped
