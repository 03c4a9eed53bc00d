"""Runs a worker in a subprocess, with requests on its stdin and responses on its stdout.

`multiprocessing` and `concurrent.futures` cannot serve: forking is unsafe beside gRPC, and
spawning reruns an unguarded script. loky 3.7 avoids both, but its workers outlive a killed parent,
a hanging call blocks the parent's exit, and Ctrl-C kills a worker that is still starting, before
an initializer can leave the terminal's process group.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from threading import Thread, Timer
from typing import IO

from demotools.errors import EnvironmentLostError
from demotools.interrupts import apart_from_ctrl_c, stop_event
from demotools.rollout.workers.host import WorkerHost

_CLOSE_TIMEOUT_S = 10
_WORKER_COMMAND = f"import sys; sys.path += sys.argv[1:]; {{}}from {__name__} import serve; serve()"
_ready: list["subprocess.Popen[bytes]"] = []


def _send(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _start(*preloaded: str) -> "subprocess.Popen[bytes]":
    imports = "".join(f"import {module}; " for module in preloaded)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _WORKER_COMMAND.format(imports), *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"OMP_NUM_THREADS": "1"} | dict(os.environ),
        **apart_from_ctrl_c(),
    )


@contextmanager
def one_worker_ready(module: str) -> Iterator[None]:
    """Starts a process that imports `module` while this one does, for the next worker to take."""
    _ready.append(_start(module))
    try:
        yield
    finally:
        while _ready:
            with _ready.pop() as unused:
                unused.kill()


class SubprocessHandle:
    """The parent's side. A thread does the blocking I/O, so that `call` returns at once."""

    def __init__(self, packed: bytes) -> None:
        self._process = _ready.pop() if _ready else _start()
        assert self._process.stdin and self._process.stdout
        self._requests, self._responses = self._process.stdin, self._process.stdout
        self._io_thread = ThreadPoolExecutor(1)
        self._io_thread.submit(_send, self._requests, packed)

    def call(self, request: bytes) -> Future[bytes]:
        return self._io_thread.submit(self._send_and_receive, request)

    def _send_and_receive(self, request: bytes) -> bytes:
        try:
            _send(self._requests, request)
            return pickle.load(self._responses)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            status = self._process.wait()
            raise EnvironmentLostError(f"A worker's process ended with status {status}.") from None

    def request_close(self) -> None:
        with suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.request_close()
        self._process.wait()
        self._io_thread.shutdown()
        self._responses.close()


def serve() -> None:
    """The worker's side. It ends when its stdin closes, as it does when the trainer dies."""
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # An environment's prints must not corrupt the responses.
    pending: SimpleQueue[bytes | None] = SimpleQueue()

    def read_requests() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                pending.put(pickle.load(requests))
        stop_event().set()
        pending.put(None)
        Timer(_CLOSE_TIMEOUT_S, os._exit, [1]).start()  # For an environment that hangs.

    Thread(target=read_requests, daemon=True).start()
    with closing(WorkerHost(pending.get() or b"")) as host, suppress(BrokenPipeError):
        while (request := pending.get()) is not None:
            _send(responses, host.call(request))
    sys.stdout.flush()
    os._exit(0)  # Unloading torch would take longer than all the rest.
