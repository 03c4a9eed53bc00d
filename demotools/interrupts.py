"""Ctrl-C as a request to stop at the next safe point."""

import os
import signal
import stat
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


@contextmanager
def stopping_at_hangup() -> Iterator[None]:
    """For a command: a closed terminal or a lost SSH link counts as one SIGTERM."""
    if (
        sys.platform == "win32"
        or threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGHUP) != signal.SIG_DFL  # Under nohup, it is to run on.
    ):
        yield
        return

    def hang_up(*_: object) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The shell and the kernel each send one.
        for stream in (1, 2):
            if not stat.S_ISREG(os.fstat(stream).st_mode):  # A write would fail, and end the save.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        if not stop_event().is_set():
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGHUP, hang_up)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


def apart_from_ctrl_c() -> dict[str, Any]:
    """Arguments of `Popen` for a child that Ctrl-C must not reach, so that we can save first."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}
