"""Keyboard, mouse and gamepads, as named inputs that are down or up, and axes."""

import re
from typing import Any

import pygame

_DEAD_ZONE, _AT_AN_END = 0.12, 0.9
_STICK_AXES = 2  # On every pad, the first two axes are a stick.
_HAT_SIDES = {"hat left": (0, -1), "hat right": (0, 1), "hat down": (1, -1), "hat up": (1, 1)}
CLOSE = "window close"


def is_input(name: str) -> bool:
    if re.fullmatch(r"(mouse|button) \d{1,2}", name) or name in _HAT_SIDES:
        return True
    try:
        return pygame.key.name(pygame.key.key_code(name)) == name
    except ValueError:
        return False


class Devices:
    def __init__(self) -> None:
        self.held: list[str] = []  # Oldest first.
        self.presses: list[str] = []  # Each stays until it is used, so that no tap is lost.
        self.picture_area = pygame.Rect(0, 0, 1, 1)
        self._axes: dict[str, float] = {}
        self._rests: dict[int, int] = {}  # By axis: -1 or 1 for a trigger, and 0 for a stick.
        self._gamepads: list[Any] = []  # They send events only while they are open.

    def poll(self) -> None:
        for event in pygame.event.get():
            match event.type:
                case pygame.QUIT:
                    self.presses.append(CLOSE)
                case pygame.KEYDOWN | pygame.KEYUP:
                    self._set(pygame.key.name(event.key), event.type == pygame.KEYDOWN)
                case pygame.MOUSEBUTTONDOWN | pygame.MOUSEBUTTONUP:
                    self._set(f"mouse {event.button}", event.type == pygame.MOUSEBUTTONDOWN)
                case pygame.JOYBUTTONDOWN | pygame.JOYBUTTONUP:
                    self._set(f"button {event.button}", event.type == pygame.JOYBUTTONDOWN)
                case pygame.JOYHATMOTION:
                    for name, (axis, side) in _HAT_SIDES.items():
                        self._set(name, event.value[axis] == side)
                case pygame.JOYAXISMOTION:
                    self._move(event.axis, event.value)
                case pygame.MOUSEMOTION:
                    area, (x, y) = self.picture_area, event.pos
                    self._axes["mouse x"] = 2 * (x - area.centerx) / area.width
                    self._axes["mouse y"] = 2 * (area.centery - y) / area.height
                case pygame.JOYDEVICEADDED:
                    self._plug_in(pygame.joystick.Joystick(event.device_index))
                case pygame.JOYDEVICEREMOVED:
                    self._unplug()

    def _plug_in(self, gamepad: Any) -> None:
        self._gamepads.append(gamepad)
        for axis in range(_STICK_AXES, gamepad.get_numaxes()):
            if abs(value := gamepad.get_axis(axis)) > _AT_AN_END:
                self._rests[axis] = round(value)

    def _unplug(self) -> None:
        """What was held at that moment would stay held for good."""
        self._rests.clear()
        self._axes = {name: value for name, value in self._axes.items() if "mouse" in name}
        self.held = [name for name in self.held if not name.startswith(("button", "hat"))]

    def _move(self, axis: int, value: float) -> None:
        """A trigger or a pedal rests at one end of its axis, and goes from 0 there to 1.

        SDL reports an axis's resting value first, so one that starts at its low end is a trigger.
        """
        rest = self._rests.setdefault(axis, -(axis >= _STICK_AXES and value < -_AT_AN_END))
        value = abs(value - rest) / 2 if rest else value
        beyond = max(abs(value) - _DEAD_ZONE, 0) / (1 - _DEAD_ZONE)
        self._axes[f"stick {axis}"] = beyond if value > 0 else -beyond

    def _set(self, name: str, is_down: bool) -> None:
        if is_down and name not in self.held:
            self.held.append(name)
            self.presses.append(name)
        elif not is_down and name in self.held:
            self.held.remove(name)

    def axis(self, name: str) -> float:
        """From -1 to 1. The mouse's is its place in the picture, with up positive."""
        value = min(max(self._axes.get(name.removeprefix("-"), 0), -1), 1)
        return -value if name.startswith("-") else value

    def take(self, names: list[str]) -> bool:
        """Whether any of them was pressed since it was last asked for."""
        was_pressed = any(name in names for name in self.presses)
        self.presses = [name for name in self.presses if name not in names]
        return was_pressed
