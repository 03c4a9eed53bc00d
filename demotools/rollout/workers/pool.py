"""A pool of identical workers that restarts those that crash."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from numpy.random import SeedSequence

from demotools.errors import DemotoolsError, EditorStoppedError, EnvironmentLostError, Stopped
from demotools.interrupts import stop_event
from demotools.rollout.workers.host import pack, unpack_response
from demotools.rollout.workers.process import SubprocessHandle
from demotools.rollout.workers.ray_actors import ray_launcher

logger = logging.getLogger(__name__)

# Takes the worker's index, and its number of restarts. The result has a `close()`.
MakeWorker = Callable[[int, int], Any]


@dataclass(frozen=True)
class RestartLimits:
    """How often each worker may be restarted. -1 means no limit."""

    max_lifetime_restarts: int = 10
    restarts_rate_limit_n: int = 1
    restarts_rate_limit_period_s: float = 60

    def exceeded_key(self, earlier_restarts: list[float]) -> str | None:
        since = time.monotonic() - self.restarts_rate_limit_period_s
        if 0 <= self.max_lifetime_restarts <= len(earlier_restarts):
            return "max_lifetime_restarts"
        if 0 <= self.restarts_rate_limit_n <= sum(at > since for at in earlier_restarts):
            return "restarts_rate_limit_n"
        return None


class WorkerHandle(Protocol):
    """The connection to a `WorkerHost` in a subprocess or a Ray actor."""

    def call(self, request: bytes) -> Future[bytes]: ...

    def request_close(self) -> None: ...

    def close(self) -> None: ...


class LocalWorker:
    """A worker in this process, so nothing is copied."""

    def __init__(self, make_worker: Callable[[], Any]) -> None:
        self._worker, self._thread = make_worker(), ThreadPoolExecutor(1)

    def submit(
        self, method: str, arguments: tuple[Any, ...], in_background: bool
    ) -> Callable[[], Any]:
        """It runs in a thread, or else when its result is asked for."""
        call = partial(getattr(self._worker, method), *arguments)
        return self._thread.submit(copy_context().run, call).result if in_background else call

    def request_close(self) -> None:
        pass

    def close(self) -> None:
        with closing(self._worker):
            self._thread.shutdown()


class RemoteWorker:
    """A worker in a subprocess or a Ray actor. Arguments and results are pickled."""

    def __init__(
        self, launch: Callable[[bytes], WorkerHandle], make_worker: Callable[[], Any]
    ) -> None:
        self._handle = launch(pack(make_worker))
        self.request_close, self.close = self._handle.request_close, self._handle.close

    def submit(
        self, method: str, arguments: tuple[Any, ...], in_background: bool
    ) -> Callable[[], Any]:
        response = self._handle.call(pickle.dumps((method, arguments)))

        def result() -> Any:
            while not wait([response], timeout=0.1).done:
                if stop_event().is_set():
                    raise Stopped
            return unpack_response(response.result())

        return result


class Pool:
    """Starts each worker on its first call. After a crash, restarts it and repeats the call."""

    def __init__(
        self,
        make_worker: MakeWorker,
        size: int,
        launch: Callable[[bytes], WorkerHandle] | None,
        limits: RestartLimits,
    ) -> None:
        self.size, self.is_remote = size, launch is not None
        self._make_worker, self._limits = make_worker, limits
        self._start = LocalWorker if launch is None else partial(RemoteWorker, launch)
        self._workers: dict[int, LocalWorker | RemoteWorker] = {}
        self._restart_times: list[list[float]] = [[] for _ in range(size)]
        self._restarts = [0] * size  # Also those that count against no limit.

    def submit(
        self, index: int, method: str, *arguments: Any, in_background: bool = False
    ) -> Callable[[], Any]:
        """Start a call. The function that is returned waits for its result.

        With `in_background`, even a worker in this process gets on with it meanwhile.
        """
        if index not in self._workers:
            restarts = self._restarts[index]
            self._workers[index] = self._start(partial(self._make_worker, index, restarts))
        pending = self._workers[index].submit(method, arguments, in_background)

        def result() -> Any:
            try:
                return pending()
            except EnvironmentLostError as error:
                self._handle_crash(index, error)
            return self.submit(index, method, *arguments)()

        return result

    def submit_all(
        self, method: str, *arguments: Any, in_background: bool = False
    ) -> Callable[[], list[Any]]:
        pending = [
            self.submit(index, method, *arguments, in_background=in_background)
            for index in range(self.size)
        ]
        return lambda: [result() for result in pending]

    def _handle_crash(self, index: int, error: EnvironmentLostError) -> None:
        self._workers.pop(index).close()
        self._restarts[index] += 1
        if isinstance(error, EditorStoppedError):
            logger.info("%s", error)
            return
        if key := self._limits.exceeded_key(self._restart_times[index]):
            raise DemotoolsError(
                f"{error} It is not restarted, since that would pass env_settings.{key} "
                f"({getattr(self._limits, key)}). Remove the cause, or raise that limit."
            )
        self._restart_times[index].append(time.monotonic())
        logger.warning("%s Starting another.", error)

    def close(self) -> None:
        with ExitStack() as exits:
            for worker in self._workers.values():
                exits.callback(worker.close)
                worker.request_close()


@contextmanager
def open_pool(
    make_worker: MakeWorker,
    size: int,
    ray: str | None,
    limits: RestartLimits,
    in_subprocess: bool = False,
) -> Iterator[Pool]:
    """Without `ray`, several workers run in subprocesses, and one does only if asked to."""
    if size < 1:
        raise DemotoolsError(f"There must be at least one environment, not {size}.")
    with ExitStack() as exits:
        launch: Callable[[bytes], WorkerHandle] | None = None
        if size > 1 or in_subprocess:
            launch = SubprocessHandle
        if ray:
            launch = exits.enter_context(ray_launcher(ray, size))
        yield exits.enter_context(closing(Pool(make_worker, size, launch, limits)))


def worker_seed(seed: int, index: int, restarts: int) -> int:
    """A different seed for each worker and restart. Worker 0 starts with `seed` itself."""
    return (
        int(SeedSequence([seed, index, restarts]).generate_state(1)[0])
        if index or restarts
        else seed
    )
