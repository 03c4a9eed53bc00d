"""Where and how torch runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import cpu_count, environ

import torch
from threadpoolctl import threadpool_limits

from demotools.errors import DemotoolsError

_MAX_CORES = 4


def choose_device(name: str | None) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name or "cpu")
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise DemotoolsError(f"'{name}' is no supported device. Use cpu, cuda, cuda:N or auto.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DemotoolsError(
            f"The device '{name}' is not available to torch {torch.__version__}. "
            "Use --device cpu, or install a CUDA build of torch."
        )
    if device.type == "cuda":
        torch.cuda.init()  # `seeded_torch` leaves CUDA alone until it is in use.
    return device


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch and give it and NumPy one thread, then leave them as the caller had them.

    Networks this small are slower on more threads, and results would vary with their number.
    """
    threads = torch.get_num_threads()
    limit = None if "OMP_NUM_THREADS" in environ else 1
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus), threadpool_limits(limit, "blas"), ExitStack() as exits:
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
            # cuDNN's defaults sum in any order, and round to fewer bits than an export does.
            exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            exits.enter_context(exact)
        torch.set_num_threads(limit or threads)
        exits.callback(torch.set_num_threads, threads)
        yield


def usable_cores() -> int:
    return min(cpu_count() or 1, _MAX_CORES)
