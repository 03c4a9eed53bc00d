"""Finds, starts and ends a player build."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from demotools.envs.unity.options import UnityOptions
from demotools.errors import DemotoolsError
from demotools.interrupts import apart_from_ctrl_c

PLAYER_SUFFIXES = (".x86_64", ".x86", ".exe", ".app")
_OWN_SUFFIX = {"win32": ".exe", "darwin": ".app"}.get(sys.platform, ".x86_64")


def find_player(path: Path) -> Path | None:
    """`path` is the program, its bundle or its folder. Any system's extension, or none, will do."""
    if not path.name:
        return None
    stem = path.with_suffix("") if path.suffix.lower() in PLAYER_SUFFIXES else path
    suffixes = (_OWN_SUFFIX, *PLAYER_SUFFIXES)
    candidates = [path, *(stem.with_name(stem.name + suffix) for suffix in suffixes)]
    if path.is_dir():
        candidates += [each for suffix in suffixes for each in sorted(path.glob(f"*{suffix}"))]
    for candidate in candidates:
        programs = [candidate]
        if candidate.suffix.lower() == ".app":
            inside = candidate / "Contents" / "MacOS"
            programs = [inside / candidate.stem, *sorted(inside.glob("*"))]
        for program in programs:
            if program.is_file() and not program.name.startswith("UnityCrashHandler"):
                return program.absolute()
    return None


class Player:
    def __init__(self, options: UnityOptions, worker: int) -> None:
        assert options.player is not None
        if not os.access(options.player, os.X_OK):
            raise DemotoolsError(f"{options.player} may not be run. Allow it with `chmod +x`.")
        part = options.env_args or []
        arguments = ["--mlagents-port", str(options.port(worker))]
        if not options.has_graphics(worker):
            arguments = ["-nographics", "-batchmode", *arguments]
        self.log: Path | None = None
        if options.log_folder and "-logfile" not in map(str.lower, part):
            options.log_folder.mkdir(parents=True, exist_ok=True)
            self.log = options.log_folder / f"Player-{worker}.log"
            arguments += ["-logFile", str(self.log)]
        watchdog = [sys.executable, "-I", "-S", str(Path(__file__).with_name("watchdog.py"))]
        self._watchdog = subprocess.Popen(
            [*watchdog, str(options.player), *arguments, *part],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **apart_from_ctrl_c(),
        )
        self._fate: str | None = None
        self._seconds_to_quit = options.timeout_wait

    def fate(self) -> str | None:
        """How it ended, or None while it runs."""
        if self._fate is None and self._watchdog.poll() is not None:
            self._fate = self._watchdog.communicate()[0].strip() or "was killed"
        return self._fate

    def close(self, was_told_to_quit: bool) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._watchdog.wait(self._seconds_to_quit if was_told_to_quit else 0)
        if self._fate is None:
            self._fate = self._watchdog.communicate()[0]
