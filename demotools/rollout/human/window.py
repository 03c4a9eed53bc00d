"""Draws the picture, with the status and the bindings beside it."""

import os

import pygame

from demotools.config.bindings import Bindings
from demotools.errors import DemotoolsError
from demotools.spec import Array

_PICTURE_SIDE, _PANEL_WIDTH, _MARGIN, _LINE = 640, 340, 16, 22
_SMALL_PICTURE = 260, 420
_BACKGROUND, _TEXT, _DIM, _LIT = "#161a24", "#e6eaf5", "#8590aa", "#3ddc97"

Line = tuple[str, list[str]]  # What it does, and the inputs that do it.


def legend(bindings: Bindings, commands: list[str]) -> list[Line]:
    lines: list[Line] = []
    for index, slider in sorted(bindings.continuous.items()):
        parts = {"-": slider.minus, "+": slider.plus, "axis": slider.axis}
        lines += [(f"continuous {index} {part}", names) for part, names in parts.items() if names]
    for index, switch in sorted(bindings.discrete.items()):
        lines += [(f"branch {index} = {n}", names) for n, names in switch.choices.items() if names]
    return lines + [(name.replace("_", " "), bindings.commands[name]) for name in commands]


class Window:
    def __init__(self, title: str, shows_game: bool) -> None:
        """Beside a game that has its own window, this one is small."""
        try:
            pygame.display.init()
            is_unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        except pygame.error:
            is_unseen = True
        if is_unseen and not (os.environ.get("SDL_VIDEODRIVER") and pygame.display.get_init()):
            pygame.display.quit()
            raise DemotoolsError(
                "There is no display to open a window on. Play on a desktop or through "
                "`ssh -X`, or name a scripted policy."
            )
        pygame.font.init()
        pygame.joystick.init()
        pygame.display.set_caption(title)
        width, height = (_PICTURE_SIDE, _PICTURE_SIDE) if shows_game else _SMALL_PICTURE
        pygame.display.set_mode((width + _PANEL_WIDTH, height), pygame.RESIZABLE)
        self._font, self._large_font = pygame.font.Font(size=22), pygame.font.Font(size=38)

    def draw(
        self,
        picture: Array | None,
        status: dict[str, str],
        lines: list[Line],
        held: list[str],
        notice: str,
        is_lit: bool,
    ) -> pygame.Rect:
        """Returns where the picture is."""
        screen = pygame.display.get_surface()
        assert screen is not None
        screen.fill(_BACKGROUND)
        room = pygame.Rect(0, 0, max(screen.width - _PANEL_WIDTH, 1), screen.height)
        area = room
        if picture is not None:
            image = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            area = image.get_rect().fit(room)
            screen.blit(pygame.transform.scale(image, area.size), area)

        rows = [(name, value, _TEXT) for name, value in status.items()] + [("", "", _TEXT)]
        rows += [
            (what, ", ".join(inputs), _LIT if set(inputs) & set(held) else _TEXT)
            for what, inputs in lines
        ]
        spacing = min(_LINE, (screen.height - 2 * _MARGIN) / len(rows))
        for row, (label, value, color) in enumerate(rows):
            left, top = room.right + _MARGIN, _MARGIN + row * spacing
            screen.blit(self._font.render(label, True, _DIM), (left, top))
            screen.blit(self._font.render(value, True, color), (left + 150, top))
        if notice:
            colors = (_BACKGROUND, _LIT) if is_lit else (_TEXT, _BACKGROUND)
            text = self._large_font.render(f" {notice} ", True, *colors)
            screen.blit(text, text.get_rect(midtop=(room.centerx, _MARGIN)))
        pygame.display.flip()
        return area

    def close(self) -> None:
        pygame.display.quit()
