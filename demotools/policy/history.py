"""Observation history: how the vector sensors have changed over the last few steps."""

import torch
from torch import Tensor, nn

from demotools.policy.onnx.graph import OnnxGraph

_LIMIT = 10.0
_CONSTANT_STD = 1e-6


class ObservationHistory(nn.Module):
    """Changes, and not the earlier values, whose small differences a network would barely see.

    Its state is a flag that the episode has begun, then the earlier vectors, newest first. Before
    an episode's start, its first vector stands in.
    """

    scale: Tensor

    def __init__(self, vector_size: int, steps: int) -> None:
        super().__init__()
        self.steps, self.output_size = steps, steps * vector_size
        self.state_size = 1 + self.output_size
        self.register_buffer("scale", torch.ones(self.output_size))

    def forward(self, vector: Tensor, earlier: Tensor) -> Tensor:
        """From raw values: [N, V], and [N, steps * V]."""
        return ((vector.repeat(1, self.steps) - earlier) * self.scale).clamp(-_LIMIT, _LIMIT)

    def step(self, vector: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The earlier vectors, and the next state."""
        has_begun = state[:, :1]
        earlier = state[:, 1:] + (1 - has_begun) * vector.repeat(1, self.steps)
        kept = earlier[:, : self.output_size - vector.shape[1]]
        return earlier, torch.cat([torch.ones_like(has_begun), vector, kept], dim=1)

    def to_onnx(self, graph: OnnxGraph, vector: str, state: str) -> tuple[str, str]:
        """The changes, and the next state."""
        op, repeated = graph.op, graph.concat([vector] * self.steps)
        has_begun = graph.columns(state, slice(0, 1))
        stand_in = op("Mul", repeated, op("Sub", 1, has_begun))
        earlier = op("Add", graph.columns(state, slice(1, self.state_size)), stand_in)
        changes = graph.clip(op("Mul", op("Sub", repeated, earlier), self.scale), -_LIMIT, _LIMIT)
        kept_size = self.output_size - self.output_size // self.steps
        kept = graph.columns(earlier, slice(0, kept_size)) if kept_size else ""
        return changes, graph.concat([op("Add", op("Mul", has_begun, 0), 1), vector, kept])

    @torch.no_grad()
    def fit(self, vectors: Tensor, earlier: Tensor) -> None:
        """Give each change a spread of 1."""
        rms = (vectors.repeat(1, self.steps) - earlier).square().mean(dim=0).sqrt()
        self.scale.copy_(torch.where(rms > _CONSTANT_STD, 1 / rms, 0))
