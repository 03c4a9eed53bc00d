"""How to reach Unity. Names and defaults are those of ML-Agents' flags."""

from dataclasses import dataclass
from pathlib import Path

EDITOR_PORT, FIRST_PLAYER_PORT = 5004, 5005
FLAGS = (
    "no_graphics",
    "time_scale",
    "base_port",
    "timeout_wait",
    "env_args",
    "num_areas",
    "listen",
)


@dataclass(frozen=True)
class UnityOptions:
    player: Path | None  # None: the Editor.
    listen: str = "127.0.0.1"
    base_port: int | None = None
    timeout_wait: float = 60
    env_args: list[str] | None = None
    num_areas: int = 1
    seed: int | None = None  # Each player gets this plus its number. None: the first reset's.
    listens_again: bool = False  # For an Editor that was stopped.
    log_folder: Path | None = None
    no_graphics: bool = False
    no_graphics_monitor: bool = False  # Only the first player has graphics.
    width: int = 84
    height: int = 84
    quality_level: int = 5
    time_scale: float = 20.0
    target_frame_rate: int = -1
    capture_frame_rate: int = 60

    def has_graphics(self, worker: int) -> bool:
        """As far as we can tell. Only a player can be started without."""
        is_off = self.no_graphics or (self.no_graphics_monitor and worker > 0)
        is_off |= "-nographics" in map(str.lower, self.env_args or [])
        return not (self.player and is_off)

    def port(self, worker: int) -> int:
        return (self.base_port or (FIRST_PLAYER_PORT if self.player else EDITOR_PORT)) + worker
