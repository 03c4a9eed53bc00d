"""Precision that training gives up for speed. Weights and gradients stay float32."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_MIN_BFLOAT16_VALUES = 2**16

_is_on = ContextVar[bool | None]("bfloat16", default=None)


def cpu_has_bfloat16() -> bool:
    """An older torch cannot tell."""
    can_tell = hasattr(torch.cpu, "get_capabilities")
    return can_tell and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def mixed_precision(is_wanted: bool = True) -> Iterator[None]:
    """Only where the CPU has such instructions, and no enclosing block has turned them off."""
    token = _is_on.set(is_wanted and _is_on.get() is not False and cpu_has_bfloat16())
    try:
        yield
    finally:
        _is_on.reset(token)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """In this thread, numbers under 1e-38 are 0.

    A confident policy's gradients get that small, and then slow a CPU's products up to 50 times.
    """
    was_on = not sys.float_info.min / 2
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)


def may_use_bfloat16(inputs: Tensor) -> bool:
    return bool(_is_on.get()) and inputs.is_cpu


def trains_in_bfloat16(features: Tensor) -> bool:
    """Whether a dense layer's product on these features is large enough to repay the casts."""
    is_large = features.numel() >= _MIN_BFLOAT16_VALUES
    return is_large and features.requires_grad and may_use_bfloat16(features)


def bfloat16() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
