"""Progress on stderr: a bar in a terminal, and elsewhere a line of the log now and then."""

import io
import logging
import sys
from typing import Any

from tqdm import tqdm

logger = logging.getLogger(__name__)

_LINE_INTERVAL_S = 10
# tqdm forgets its own total once the count passes it, as a run's last rollout may.
_LINE = "{desc}: {n:,} of %s {unit}s [{elapsed}<{remaining}]"


class _Log(io.TextIOBase):
    def write(self, text: str) -> int:
        if line := text.strip():
            logger.info("%s", line)
        return len(text)


def progress_bar(
    label: str, total: int, unit: str, initial: int = 0, is_announced: bool = False
) -> "tqdm[Any]":
    """With `is_announced`, the log also gets a line at the start."""
    options: dict[str, Any] = {"total": total, "unit": unit, "initial": initial, "leave": False}
    if not (sys.stderr and sys.stderr.isatty()):
        delay = 0 if is_announced else _LINE_INTERVAL_S
        line = _LINE % f"{total:,}" if total else "{desc}: {n:,} {unit}s"
        options |= {"file": _Log(), "bar_format": line, "delay": delay, "position": 0}
        options |= dict.fromkeys(["mininterval", "maxinterval"], _LINE_INTERVAL_S)
    return tqdm(desc=label, **options)
