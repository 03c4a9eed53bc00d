"""Turns an agent's sensors into an encoder's inputs."""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import BehaviorSpec, SensorKind

NORMALIZED_LIMIT = 5.0
_CONSTANT_STD = 1e-6
_COVERED_SHARE, _WIDENED_PEAK = 0.8, 3.0

Value = TypeVar("Value", Tensor, str)  # A tensor, or its name in an ONNX graph.


class EncoderInputs(NamedTuple, Generic[Value]):
    vector: Value  # [N, values]: all vector sensors, joined. Without any, "" in ONNX.
    images: list[Value]  # Each [N, C, H, W], in [0, 1].
    buffers: list[Value]  # Each [N, entities, values], padded with rows of zeros.


class Normalizer(nn.Module):
    """With `normalize`, running statistics standardize the vector.

    Nothing here is trained, so a policy and its critics share one of these.
    """

    count: Tensor
    new_count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(
        self,
        spec: BehaviorSpec,
        normalize: bool,
        keeps_bytes: bool = False,
        new_values: Sequence[int] = (),
    ) -> None:
        """`keeps_bytes` leaves uint8 images as they are, for an encoder that takes those.

        `new_values` joined the vector later, so they have a count of their own.
        """
        super().__init__()
        self._keeps_bytes = keeps_bytes
        self._shapes = spec.observation_shapes
        self._vectors, self._images, self._entities = (list(spec.sensors_of(k)) for k in SensorKind)
        self.normalize = normalize and bool(self._vectors)
        self.size = size = spec.vector_size
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self._new_values = sorted(set(new_values).intersection(range(size)))
        if self._new_values:
            self.register_buffer("new_count", torch.zeros((), dtype=torch.float64))

    @property
    def lacks_statistics(self) -> bool:
        return self.normalize and not (self.new_count if self._new_values else self.count)

    def forward(self, observations: Sequence[Tensor]) -> EncoderInputs[Tensor]:
        vector = self.joined_vectors(observations)
        if self.normalize:
            vector = ((vector - self.shift) * self.scale).clamp(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)
        images = [observations[index] for index in self._images]
        images = [
            each if self._keeps_bytes and each.dtype == torch.uint8 else as_floats(each)
            for each in images
        ]
        return EncoderInputs(vector, images, [observations[index] for index in self._entities])

    def to_onnx(self, graph: OnnxGraph, observations: Sequence[str]) -> EncoderInputs[str]:
        vector = self.joined_vectors_to_onnx(graph, observations)
        if self.normalize:
            scaled = graph.op("Mul", graph.op("Sub", vector, self.shift), self.scale)
            vector = graph.clip(scaled, -NORMALIZED_LIMIT, NORMALIZED_LIMIT)
        images = [observations[index] for index in self._images]
        return EncoderInputs(vector, images, [observations[index] for index in self._entities])

    def joined_vectors(self, observations: Sequence[Tensor]) -> Tensor:
        if len(self._vectors) == 1:
            return observations[self._vectors[0]].flatten(1)
        if not self._vectors:
            return self.shift.expand(len(observations[0]), 0)
        return torch.cat([observations[index].flatten(1) for index in self._vectors], dim=1)

    def joined_vectors_to_onnx(self, graph: OnnxGraph, observations: Sequence[str]) -> str:
        named = ((observations[index], self._shapes[index]) for index in self._vectors)
        sized = ((name, len(shape), math.prod(shape)) for name, shape in named)
        return graph.concat(
            [name if rank == 1 else graph.reshape(name, size) for name, rank, size in sized if size]
        )

    def widen_for(self, vectors: Tensor) -> None:
        """Scale down each value that these rows often push past the limit."""
        sizes = ((vectors - self.shift) * self.scale).abs().nan_to_num(posinf=0)
        usual_peak = sizes.kthvalue(math.ceil(_COVERED_SHARE * len(sizes)), dim=0).values
        is_clipped = (usual_peak > NORMALIZED_LIMIT) & self.normalize
        self.scale /= torch.where(is_clipped, usual_peak / _WIDENED_PEAK, 1)
        self.variance.copy_(torch.where(is_clipped, self.scale.double() ** -2, self.variance))

    @torch.no_grad()
    def update(
        self, observations: Sequence[Tensor], weight: float = 1.0, only_new_values: bool = False
    ) -> None:
        """Add rows to the statistics, each counting as `weight` observations."""
        if not self.normalize or (only_new_values and not self._new_values):
            return
        rows, new = self.joined_vectors(observations).double(), self._new_values
        mean, added = rows.mean(dim=0), weight * len(rows)
        share, offset = torch.zeros_like(mean), mean - self.mean
        if not only_new_values:
            self.count += added
            share += added / self.count
        if new:
            self.new_count += added
            share[new] = added / self.new_count
        self.variance.lerp_((rows - mean).square().mean(dim=0) + (1 - share) * offset**2, share)
        self.mean += share * offset
        std, changed = self.variance.sqrt(), new if only_new_values else slice(None)
        self.shift[changed] = self.mean[changed].float()
        # A value that has never changed keeps its scale, or its first change would saturate.
        self.scale[changed] = torch.where(std > _CONSTANT_STD, 1 / std, 1)[changed].float()


def as_floats(images: Tensor) -> Tensor:
    images = images.contiguous(memory_format=torch.channels_last)  # Convolutions run faster so.
    return images.float().div_(255) if images.dtype == torch.uint8 else images
