"""The time between the window's frames while `dagger` learns, with key events from a script."""

import itertools
import logging
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pygame

import demotools
from demotools.rollout.human.console import Console

GAME, FRAMES = "Salvage-v0", 1500


def main() -> None:
    present, numbers = Console.present, itertools.count()
    shown: list[tuple[float, bool]] = []

    def with_keys(console: Console, picture: Any, status: dict[str, str], wait: float) -> str:
        """It holds a key for 15 of every 100 frames, and skips the pauses between episodes."""
        number = next(numbers)
        if kind := {0: pygame.KEYDOWN, 15: pygame.KEYUP}.get(number % 100):
            pygame.event.post(pygame.event.Event(kind, key=pygame.K_UP))
        command = present(console, picture, status)
        shown.append((time.perf_counter(), status["learning"] == "now"))
        return "quit" if number == FRAMES else command

    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        demotools.record(GAME, "first.demo", "expert", 5, seed=0)
        demotools.clone("first.demo", "weak", seed=0, updates=500)
        Path("keys.yaml").write_text("fps: 60")
        with patch.object(Console, "present", with_keys):
            options: dict[str, Any] = {"initialize_from": "weak", "bindings": "keys.yaml"}
            demotools.dagger(GAME, "human", 10**6, "run", seed=0, updates=600, **options)
    times, are_learning = map(np.array, zip(*shown, strict=True))
    gaps, are_learning = 1000 * np.diff(times), are_learning[:-1]
    for label, part in {
        "learning": gaps[are_learning],
        "not learning": gaps[~are_learning],
    }.items():
        figures = "median {:.1f} ms, 99% within {:.1f}, longest {:.1f}"
        print(f"{label}, {len(part)} frames:", figures.format(*np.percentile(part, [50, 99, 100])))


if __name__ == "__main__":
    main()
