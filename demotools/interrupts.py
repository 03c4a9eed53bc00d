"""Ctrl-C as a request to stop at the next safe point."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_UNWATCHED = threading.Event()
_current = ContextVar("stop", default=_UNWATCHED)


def stop_event() -> threading.Event:
    """That of the enclosing `stop_requests`, for waits that lie deep inside it."""
    return _current.get()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C, SIGTERM or Ctrl-Break sets. A second one interrupts at once."""
    requested = threading.Event()

    def request_stop(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    with ExitStack() as exits:
        exits.callback(_current.reset, _current.set(requested))
        if threading.current_thread() is threading.main_thread():  # No other may handle signals.
            for kind in (signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)):
                exits.callback(signal.signal, kind, signal.signal(kind, request_stop))
        yield requested


def apart_from_ctrl_c() -> dict[str, Any]:
    """Arguments of `Popen` for a child that Ctrl-C must not reach, so that we can save first."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}
