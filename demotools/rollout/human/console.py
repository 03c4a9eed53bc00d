"""Shows each frame for its time, and answers with what the person did meanwhile."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from demotools.config.bindings import load_bindings
from demotools.envs.spaces import ActionCodec
from demotools.errors import DemotoolsError
from demotools.interrupts import stop_event
from demotools.rollout.human.controls import Controls
from demotools.rollout.human.devices import CLOSE, Devices, is_input
from demotools.rollout.human.window import Window, legend
from demotools.spec import ActionBuffers, Array

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.002
_REDRAW_SECONDS = 0.1


class Console:
    def __init__(
        self,
        title: str,
        codec: ActionCodec,
        frame_rate: float,
        bindings: Path | None,
        commands: list[str],
        shows_game: bool = True,
    ) -> None:
        """With an infinite `frame_rate`, the game sets the pace."""
        self._bindings = chosen = load_bindings(codec.spec, bindings)
        self._window, self._devices = Window(f"demotools: {title}", shows_game), Devices()
        self._legend, self._commands = legend(chosen, commands), commands
        for name in (
            *chosen.action_inputs(),
            *(n for names in chosen.commands.values() for n in names),
        ):
            if not is_input(name):
                self.close()
                raise DemotoolsError(
                    f"{bindings}: '{name}' is no input. Use pygame's name of a key (a, space, left "
                    "shift), mouse N, button N, or hat left, right, up or down."
                )
        self._controls = Controls(chosen, codec, self._devices)
        self._period = 1 / (chosen.fps or frame_rate)
        self._frame_ends, self._is_paused = 0.0, False
        self.banner, self.is_banner_lit = "", False  # Shown whenever there is no notice.
        for what, names in self._legend:
            logger.info("%-18s %s", what, ", ".join(names))
        unbound = [i for i, slider in chosen.continuous.items() if not (slider.plus or slider.axis)]
        if unbound or any(not n for s in chosen.discrete.values() for n in s.choices.values()):
            logger.warning("Some actions have no input. Give them one with --bindings.")

    @property
    def is_taking_over(self) -> bool:
        """Whether the person uses an action's input, or holds the key for doing nothing."""
        pressed = [*self._devices.held, *self._devices.presses]
        return self._controls.is_in_use or not set(self._bindings.take_over).isdisjoint(pressed)

    @property
    def frame_rate(self) -> float | None:
        return 1 / self._period if self._period else None

    def show(self, picture: Array | None, status: dict[str, str], notice: str = "") -> None:
        heading = notice or self.banner, self.is_banner_lit and not notice
        self._devices.picture_area = self._window.draw(
            picture, status, self._legend, self._devices.held, *heading
        )

    def present(
        self, picture: Array | None, status: dict[str, str], seconds_to_get_ready: float = 0
    ) -> str:
        """Hold this frame for its time, and for as long as the game is paused.

        Returns "step", or the command that the person gave.
        """
        devices, bindings, now = self._devices, self._bindings, time.monotonic()
        # From the last frame's end, so that the time spent stepping does not slow the game.
        self._frame_ends = max(self._frame_ends + self._period, now + self._period / 2)
        ready_at, drawn_at = now + seconds_to_get_ready, 0.0
        if seconds_to_get_ready:  # What is left of the last episode's taps.
            devices.presses = [name for name in devices.presses if name == CLOSE]
        while True:
            if (now := time.monotonic()) - drawn_at > _REDRAW_SECONDS:
                self.show(
                    picture, status, "Paused" if self._is_paused else "Get ready" * (now < ready_at)
                )
                drawn_at = now
            devices.poll()
            if devices.take([*bindings.quit, CLOSE]) or stop_event().is_set():
                return "quit"
            if "discard" in self._commands and devices.take(bindings.discard):
                self._is_paused = False
                return "discard"
            for command in ("mark_good", "mark_bad", "next_agent"):
                if command in self._commands and devices.take(bindings.commands[command]):
                    return command
            if devices.take(bindings.pause):
                self._is_paused, ready_at, drawn_at = not self._is_paused, 0, 0
                self._frame_ends = now + self._period
            if self._is_paused:
                devices.presses.clear()
            elif now >= self._frame_ends and (now >= ready_at or self._controls.is_touched):
                return "step"
            time.sleep(_POLL_SECONDS)

    def wait(self, until: Callable[[], bool], notice: str) -> bool:
        """Keep the window answering before play begins. False if the person quits."""
        while not until():
            self.show(None, {}, notice)
            self._devices.poll()
            if self._devices.take([*self._bindings.quit, CLOSE]) or stop_event().is_set():
                return False
            time.sleep(_REDRAW_SECONDS / 4)
        return True

    def take_action(self, mask: Array) -> ActionBuffers:
        return self._controls.take_action(mask)

    def close(self) -> None:
        self._window.close()
