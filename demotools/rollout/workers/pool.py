"""A number of like workers, each of which is replaced if it dies."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from numpy.random import SeedSequence

from demotools.errors import DemotoolsError, EnvironmentLostError, Stopped
from demotools.interrupts import stop_event
from demotools.rollout.workers.host import pack, unpack_answer
from demotools.rollout.workers.process import ProcessHandle
from demotools.rollout.workers.ray_actors import ray_launcher

logger = logging.getLogger(__name__)

# Takes the worker's index, and how often it has been replaced. The result has a `close()`.
MakeWorker = Callable[[int, int], Any]


@dataclass(frozen=True)
class RestartLimits:
    """For each worker. -1 means no limit."""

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


class Handle(Protocol):
    def call(self, request: bytes) -> Future[bytes]: ...

    def ask_to_close(self) -> None: ...

    def close(self) -> None: ...


class LocalWorker:
    """A worker in this process. It runs when its result is asked for, and nothing is copied."""

    def __init__(self, make_worker: Callable[[], Any]) -> None:
        self._worker = make_worker()

    def submit(self, method: str, arguments: tuple[Any, ...]) -> Callable[[], Any]:
        return partial(getattr(self._worker, method), *arguments)

    def ask_to_close(self) -> None:
        pass

    def close(self) -> None:
        self._worker.close()


class RemoteWorker:
    def __init__(self, launch: Callable[[bytes], Handle], make_worker: Callable[[], Any]) -> None:
        self._handle = launch(pack(make_worker))
        self.ask_to_close, self.close = self._handle.ask_to_close, self._handle.close

    def submit(self, method: str, arguments: tuple[Any, ...]) -> Callable[[], Any]:
        answer = self._handle.call(pickle.dumps((method, arguments)))

        def result() -> Any:
            while not wait([answer], timeout=0.1).done:
                if stop_event().is_set():
                    raise Stopped
            return unpack_answer(answer.result())

        return result


class Pool:
    def __init__(
        self,
        make_worker: MakeWorker,
        size: int,
        launch: Callable[[bytes], Handle] | None,
        limits: RestartLimits,
    ) -> None:
        self.size, self.is_remote = size, launch is not None
        self._make_worker, self._limits = make_worker, limits
        self._start = LocalWorker if launch is None else partial(RemoteWorker, launch)
        self._workers: dict[int, LocalWorker | RemoteWorker] = {}
        self._restarts: list[list[float]] = [[] for _ in range(size)]

    def submit(self, index: int, method: str, *arguments: Any) -> Callable[[], Any]:
        """Start a call. The function that is returned waits for its result."""
        if index not in self._workers:
            life = len(self._restarts[index])
            self._workers[index] = self._start(partial(self._make_worker, index, life))
        pending = self._workers[index].submit(method, arguments)

        def result() -> Any:
            try:
                return pending()
            except EnvironmentLostError as loss:
                self._retire(index, loss)
            return self.submit(index, method, *arguments)()

        return result

    def each(self, method: str, *arguments: Any) -> list[Any]:
        pending = [self.submit(index, method, *arguments) for index in range(self.size)]
        return [result() for result in pending]

    def _retire(self, index: int, loss: EnvironmentLostError) -> None:
        self._workers.pop(index).close()
        if key := self._limits.exceeded_key(self._restarts[index]):
            raise DemotoolsError(
                f"{loss} It is not restarted, since that would pass env_settings.{key} "
                f"({getattr(self._limits, key)}). Remove the cause, or raise that limit."
            )
        self._restarts[index].append(time.monotonic())
        logger.warning("%s Starting another.", loss)

    def close(self) -> None:
        with ExitStack() as exits:
            for worker in self._workers.values():
                exits.callback(worker.close)
                worker.ask_to_close()


@contextmanager
def open_pool(
    make_worker: MakeWorker, size: int, ray: str | None, limits: RestartLimits
) -> Iterator[Pool]:
    """One worker runs in this process, unless it is on Ray."""
    if size < 1:
        raise DemotoolsError(f"There must be at least one environment, not {size}.")
    with ExitStack() as exits:
        launch: Callable[[bytes], Handle] | None = ProcessHandle if size > 1 else None
        if ray:
            launch = exits.enter_context(ray_launcher(ray, size))
        yield exits.enter_context(closing(Pool(make_worker, size, launch, limits)))


def worker_seed(seed: int, index: int, life: int) -> int:
    """The first worker's is the seed itself."""
    return int(SeedSequence([seed, index, life]).generate_state(1)[0]) if index or life else seed
