"""A worker as a Ray actor."""

import itertools
import logging
import os
import signal
import site
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from demotools.errors import DemotoolsError, EnvironmentLostError
from demotools.extras import needing_extra
from demotools.rollout.workers.host import WorkerHost

logger = logging.getLogger(__name__)

LOCAL = "local"
_CLOSE_TIMEOUT_S = 5
_PLACEMENT_RETRIES = 3
_HOME_VARIABLES = ("HOME", "USERPROFILE")


@contextmanager
def ray_launcher(address: str, workers: int) -> Iterator[Callable[[bytes], "RayHandle"]]:
    """Joins a cluster or starts a local one, unless this program already has."""
    with ExitStack() as exits:
        # Ray reads this on import, and then keeps to loopback on every system.
        loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if address == LOCAL else {}
        exits.enter_context(_environment(loopback | {"RAY_USAGE_STATS_ENABLED": "0"}))
        with needing_extra("ray", "--ray"):
            import ray
        if not ray.is_initialized():
            scratch = exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            exits.callback(ray.shutdown)
            # Ray takes over SIGTERM, and would exit without our checkpoint.
            handler = signal.getsignal(signal.SIGTERM)
            _start_local(ray, workers, scratch) if address == LOCAL else _join(ray, address)
            if signal.getsignal(signal.SIGTERM) is not handler:
                signal.signal(signal.SIGTERM, handler)
        if (cpus := ray.cluster_resources().get("CPU", 0)) < workers:
            logger.warning(
                f"The Ray cluster has {cpus:g} CPUs, and each of the {workers} workers waits for "
                "one. Add nodes, or lower --num-envs."
            )
        home = {name: os.environ[name] for name in _HOME_VARIABLES if name in os.environ}
        variables = home if address == LOCAL else {}
        actor, launches = ray.remote(num_cpus=1)(_RayHost), itertools.count(1)

        def launch(packed: bytes) -> RayHandle:
            if next(launches) <= workers:
                return RayHandle(ray, actor.remote(packed, variables))
            # A replacement claims no CPU, or it would wait for a node that may never come back.
            replacement = actor.options(num_cpus=0, scheduling_strategy="SPREAD")
            return RayHandle(ray, _started(ray, lambda: replacement.remote(packed, variables)))

        yield launch


class _RayHost(WorkerHost):
    def __init__(self, packed: bytes, variables: dict[str, str]) -> None:
        super().__init__(packed)
        os.environ.update(variables)

    def ping(self) -> None:
        pass


def _started(ray: Any, create: Callable[[], Any]) -> Any:
    """For some seconds Ray still places actors on a dead node, and that is no second crash."""
    for _ in range(_PLACEMENT_RETRIES):
        actor = create()
        try:
            ray.get(actor.ping.remote())
            return actor
        except ray.exceptions.RayActorError:
            ray.kill(actor)
    return create()


def _start_local(ray: Any, workers: int, scratch: str) -> None:
    # Even with its statistics off, Ray asks the clouds' metadata addresses where it runs, unless
    # the home folder has this file. So its daemons get a home that does, and actors the real one.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
    variables = dict.fromkeys(_HOME_VARIABLES, scratch) | {"PYTHONUSERBASE": site.getuserbase()}
    with _environment(variables):
        ray.init(
            address=LOCAL,
            num_cpus=workers,
            num_gpus=0,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


def _join(ray: Any, address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DemotoolsError(
            f"The Ray cluster at '{address}' cannot be joined ({error}). Start one with "
            "`ray start --head`, or pass `--ray local`."
        ) from None


class RayHandle:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor
        self._closing: Any = None

    def call(self, request: bytes) -> Future[bytes]:
        response: Future[bytes] = Future()

        def forward(done: Future[bytes]) -> None:
            if error := done.exception():  # The host itself raises nothing.
                cause = type(error).__name__
                response.set_exception(EnvironmentLostError(f"A Ray actor was lost ({cause})."))
            else:
                response.set_result(done.result())

        self._actor.call.remote(request).future().add_done_callback(forward)
        return response

    def request_close(self) -> None:
        self._closing = self._closing or self._actor.close.remote()

    def close(self) -> None:
        self.request_close()
        with suppress(self._ray.exceptions.RayError):
            self._ray.get(self._closing, timeout=_CLOSE_TIMEOUT_S)
        self._ray.kill(self._actor)
