"""bfloat16 for the few layers that gain from it. Weights and gradients stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_is_on = ContextVar("bfloat16", default=False)


@contextmanager
def mixed_precision(is_wanted: bool) -> Iterator[None]:
    """Only where the CPU has such instructions. Elsewhere they are emulated, which is slower."""
    token = _is_on.set(is_wanted and torch.cpu._is_avx512_bf16_supported())
    try:
        yield
    finally:
        _is_on.reset(token)


def may_use_bfloat16(inputs: Tensor) -> bool:
    return _is_on.get() and inputs.is_cpu


def bfloat16() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
