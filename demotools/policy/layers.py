"""Building blocks that policies, critics and learned rewards share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from demotools.policy.onnx.graph import OnnxGraph
from demotools.policy.precision import bfloat16, trains_in_bfloat16

Activation = Literal["swish", "relu"]
M = TypeVar("M", bound=nn.Module)


def initialize(weight: Tensor, bias: Tensor, gain: float) -> None:
    """Normal weights, scaled by the number of inputs, and no bias."""
    if not weight.is_meta:  # There, it would only import torch's compiler, which takes seconds.
        nn.init.normal_(weight, std=gain / math.sqrt(max(weight.shape[1:].numel(), 1)))
        nn.init.zeros_(bias)


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    initialize(layer.weight, layer.bias, gain)
    return layer


def frozen_copy(module: M) -> M:
    return deepcopy(module).requires_grad_(False).eval()


class MLP(nn.Module):
    """Dense layers, each followed by the activation."""

    def __init__(
        self,
        inputs: int,
        hidden_units: int,
        num_layers: int,
        activation: Activation = "swish",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        sizes = [inputs, *[hidden_units] * num_layers]
        self.layers = nn.ModuleList(linear(size, hidden_units) for size in sizes[:-1])
        self.activation = _activation(activation, dropout)
        self.output_size = sizes[-1]
        # Not for a policy, whose probability ratios would take rounding for a change.
        self.may_train_in_bfloat16 = False

    def forward(self, features: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            # The first layer stays exact, so that inputs that differ little are told apart.
            if self.may_train_in_bfloat16 and index and trains_in_bfloat16(features):
                operands = (each.bfloat16() for each in (features, *layer.parameters()))
                features = self.activation(nn.functional.linear(*operands).float())
            else:
                features = self.activation(layer(features))
        return features

    def to_onnx(self, graph: OnnxGraph, features: str) -> str:
        for layer in self.layers:
            features = graph.layer(self.activation, graph.layer(layer, features))
        return features


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        is_rounded = self.training and features.ndim == 2 and trains_in_bfloat16(features)
        with bfloat16() if is_rounded else nullcontext():
            return features + super().forward(features)

    def to_onnx(self, graph: OnnxGraph, features: str) -> str:
        return graph.op("Add", features, graph.layer(nn.Sequential(*self), features))


class ResidualMLP(nn.Sequential):
    """A dense layer, then blocks of two more, each behind a layer norm."""

    def __init__(
        self, inputs: int, units: int, blocks: int, activation: Activation, dropout: float
    ) -> None:
        def block() -> Residual:
            first, second = linear(units, units, gain=0.6), linear(units, units, gain=0.6)
            return Residual(nn.LayerNorm(units), first, _activation(activation, dropout), second)

        super().__init__(linear(inputs, units, gain=0.6), *(block() for _ in range(blocks)))
        self.output_size = units


class Dropout(nn.Dropout):
    """From 16 random bits a value. On the CPU, torch's own draws cost as much as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape).float()
        is_kept = draws.sub_(round(self.p * 2**16) - 2**15 - 1).clamp_(0, 1)
        return input * is_kept.div_(1 - self.p).to(input.dtype)


def _activation(name: Activation, dropout: float) -> nn.Module:
    activation = nn.ReLU() if name == "relu" else nn.SiLU()
    return nn.Sequential(activation, Dropout(dropout)) if dropout else activation


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """In eval mode and without gradients."""
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for each, mode in modes.items():  # Target networks stay in eval mode.
            each.training = mode
