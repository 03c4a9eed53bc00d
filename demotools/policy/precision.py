"""bfloat16 for the few layers that gain from it. Weights and gradients stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_is_on = ContextVar("bfloat16", default=False)


def cpu_has_bfloat16() -> bool:
    """An older torch cannot tell."""
    can_tell = hasattr(torch.cpu, "get_capabilities")
    return can_tell and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def mixed_precision(is_wanted: bool) -> Iterator[None]:
    """Only where the CPU has such instructions. Elsewhere they are emulated, which is slower."""
    token = _is_on.set(is_wanted and cpu_has_bfloat16())
    try:
        yield
    finally:
        _is_on.reset(token)


def may_use_bfloat16(inputs: Tensor) -> bool:
    return _is_on.get() and inputs.is_cpu


def bfloat16() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
