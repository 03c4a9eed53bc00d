"""A worker in a process of its own, spoken to through its stdin and stdout.

Not `multiprocessing`: forking is unsafe beside gRPC, and spawning reruns the user's script.
"""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from queue import SimpleQueue
from threading import Thread, Timer
from typing import IO

from demotools.errors import EnvironmentLostError
from demotools.interrupts import stop_event
from demotools.rollout.workers.host import Host

_SECONDS_TO_CLOSE = 10
_START = f"import sys; sys.path += sys.argv[1:]; from {__name__} import serve; serve()"


def _send(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


class ProcessHandle:
    def __init__(self, packed: bytes) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1"} | dict(os.environ),
            start_new_session=True,  # Ctrl-C must reach the trainer alone.
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._courier = ThreadPoolExecutor(1)
        self._courier.submit(_send, self._requests, packed)

    def call(self, request: bytes) -> Future[bytes]:
        return self._courier.submit(self._exchange, request)

    def _exchange(self, request: bytes) -> bytes:
        try:
            _send(self._requests, request)
            return pickle.load(self._answers)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            status = self._process.wait()
            raise EnvironmentLostError(f"A worker's process ended with status {status}.") from None

    def ask_to_close(self) -> None:
        with suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.ask_to_close()
        self._process.wait()
        self._courier.shutdown()
        self._answers.close()


def serve() -> None:
    """The worker's side. It ends when its stdin closes, as it does when the trainer dies."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # An environment's prints must not land among the answers.
    inbox: SimpleQueue[bytes | None] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(requests))
        stop_event().set()
        inbox.put(None)
        Timer(_SECONDS_TO_CLOSE, os._exit, [1]).start()  # For an environment that hangs.

    Thread(target=listen, daemon=True).start()
    with closing(Host(inbox.get() or b"")) as host, suppress(BrokenPipeError):
        while (request := inbox.get()) is not None:
            _send(answers, host.call(request))
    sys.stdout.flush()
    os._exit(0)  # Unloading torch would take longer than all the rest.
