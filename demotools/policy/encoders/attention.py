"""Buffer sensors: lists of entities, in any order, padded with rows of zeros."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from demotools.policy.layers import linear
from demotools.policy.onnx.graph import FLOAT, OnnxGraph

_HEADS = 4
_ABSENT_SCORE = -1e4
_MAX_HEAD_UNITS = 32


class MultiHeadAttention(nn.Module):
    """In ONNX, the entities of all agents are the rows of one matrix, since Gemm takes no more."""

    def __init__(self, units: int, score_divisor: float) -> None:
        super().__init__()
        self._units, self._score_divisor = units, score_divisor
        self.query, self.key, self.value, self.mix = (linear(units, units) for _ in range(4))

    def attend(self, entities: Tensor, present: Tensor) -> Tensor:
        query, key, value = (
            part(entities).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        scores = query @ key.transpose(2, 3) / self._score_divisor
        weights = (scores + _ABSENT_SCORE * (1 - present)[:, None, None]).softmax(dim=3)
        return self.mix((weights @ value).transpose(1, 2).flatten(2))

    def attend_to_onnx(self, graph: OnnxGraph, entities: str, present: str, count: int) -> str:
        """`present` is [batch, count, 1]."""
        op = graph.op

        def per_head(part: nn.Module, order: list[int]) -> str:
            split = graph.reshape(graph.layer(part, entities), count, _HEADS, self._units // _HEADS)
            return op("Transpose", split, perm=order)

        query, value = (per_head(part, [0, 2, 1, 3]) for part in (self.query, self.value))
        scores = op("MatMul", query, per_head(self.key, [0, 2, 3, 1]))
        scores = op("Div", scores, self._score_divisor)
        penalty = graph.reshape(op("Mul", op("Sub", 1, present), _ABSENT_SCORE), 1, 1, count)
        weights = op("Softmax", op("Add", scores, penalty), axis=3)
        mixed = op("Transpose", op("MatMul", weights, value), perm=[0, 2, 1, 3])
        return graph.layer(self.mix, graph.reshape(mixed, self._units))

    def mean_to_onnx(
        self, graph: OnnxGraph, entities: str, present: str, count: int
    ) -> tuple[str, str]:
        """Of those present, and their number."""
        op = graph.op
        kept = op("Mul", graph.reshape(entities, count, self._units), present)
        total, number = (op("ReduceSum", each, axes=[1], keepdims=0) for each in (kept, present))
        return op("Div", total, graph.clip(number, 1, count)), number


class EntityAttention(MultiHeadAttention):
    """The entities of all buffers attend to each other, and are then averaged.

    Each is first embedded together with what the agent's other sensors say. The last output is
    the share of rows in use, which an average would lose.
    """

    def __init__(
        self, shapes: Sequence[tuple[int, ...]], context_size: int, hidden_units: int
    ) -> None:
        head_units = min(math.ceil(hidden_units / _HEADS), _MAX_HEAD_UNITS)
        super().__init__(units := _HEADS * head_units, math.sqrt(head_units))
        self.embeddings = nn.ModuleList(linear(size, units, gain=2.0) for _, size in shapes)
        self.context = linear(context_size, units) if context_size else None
        self._shapes, self.output_size = shapes, units + 1

    def forward(self, buffers: Sequence[Tensor], context: Tensor) -> Tensor:
        present = torch.cat([(rows != 0).any(dim=2) for rows in buffers], dim=1).float()
        pairs = zip(self.embeddings, buffers, strict=True)
        entities = torch.cat([embed(rows) for embed, rows in pairs], dim=1)
        if self.context is not None:
            entities = entities + self.context(context)[:, None]
        entities = silu(entities)
        entities = silu(entities + self.attend(entities, present))

        count = present.sum(dim=1, keepdim=True)
        mean = (entities * present[:, :, None]).sum(dim=1) / count.clamp_min(1)
        return torch.cat([mean, count / present.shape[1]], dim=1)

    def to_onnx(self, graph: OnnxGraph, buffers: Sequence[str], context: str) -> str:
        op, units, count = graph.op, self._units, sum(rows for rows, _ in self._shapes)
        largest = graph.concat([op("ReduceMax", op("Abs", rows), axes=[2]) for rows in buffers])
        present = op("Cast", op("Greater", largest, 0), to=FLOAT)  # [batch, count, 1]
        embedded = [
            graph.reshape(graph.layer(embed, graph.reshape(name, size)), rows, units)
            for embed, name, (rows, size) in zip(
                self.embeddings, buffers, self._shapes, strict=True
            )
        ]
        entities = graph.concat(embedded)
        if self.context is not None:
            part = graph.layer(self.context, context)
            entities = op("Add", entities, graph.reshape(part, 1, units))
        entities = graph.reshape(graph.swish(entities), units)
        mixed = self.attend_to_onnx(graph, entities, present, count)
        entities = graph.swish(op("Add", entities, mixed))
        mean, number = self.mean_to_onnx(graph, entities, present, count)
        return graph.concat([mean, op("Div", number, count)])
