"""Precision that training gives up for speed. Weights and gradients stay float32."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor, nn

_MIN_BFLOAT16_VALUES = 2**16
_MIN_ONEDNN_MULTIPLICATIONS = 2**21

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


def is_mixed_precision() -> bool:
    return bool(_is_on.get())


def has_large_products(network: nn.Module, rows: int) -> bool:
    """Whether its matrix products on so many rows repay oneDNN's cost for each call."""
    sizes = [each.numel() for each in network.parameters() if each.ndim > 1 and each.shape[-2] > 1]
    return rows * sum(sizes) >= _MIN_ONEDNN_MULTIPLICATIONS * max(len(sizes), 1)


def quick_products(is_wanted: bool) -> AbstractContextManager[None]:
    """Sends float32 matrix products to oneDNN, which on AMD's CPUs is twice as fast as MKL."""
    return _through_onednn() if is_wanted and _is_onednn_exact() else nullcontext()


@contextmanager
def _through_onednn() -> Iterator[None]:
    """torch gives oneDNN these products only together with leave to round them to bfloat16."""
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = before


@cache
def _is_onednn_exact() -> bool:
    """It uses that leave on some CPUs, such as those with AMX, so a trial product decides."""
    if not cpu_has_bfloat16():
        return False
    values = torch.full((256, 256), 1 + 2**-20)
    with _through_onednn():
        return torch.equal(values @ torch.eye(256), values)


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
    return is_mixed_precision() and inputs.is_cpu


def trains_in_bfloat16(features: Tensor) -> bool:
    """Whether a dense layer's product on these features is large enough to repay the casts."""
    is_large = features.numel() >= _MIN_BFLOAT16_VALUES
    return is_large and features.requires_grad and may_use_bfloat16(features)


def bfloat16() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
