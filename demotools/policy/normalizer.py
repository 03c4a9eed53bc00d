"""Observations as a network takes them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from demotools.spec import BehaviorSpec, SensorKind

NORMALIZED_LIMIT = 5.0
_CONSTANT_STD = 1e-6


class Inputs(nn.Module):
    """Gives all vector sensors as one tensor, then each image in [0, 1], then each buffer.

    With `normalize`, running statistics standardize the vector. Nothing here is trained, so a
    policy and its critics share one of these.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, spec: BehaviorSpec, normalize: bool) -> None:
        super().__init__()
        vectors = spec.sensors_of(SensorKind.VECTOR)
        self.vectors = list(vectors)
        self.images = list(spec.sensors_of(SensorKind.IMAGE))
        self.entity_lists = list(spec.sensors_of(SensorKind.BUFFER))
        self.normalize = normalize and bool(vectors)
        width = sum(sensor.size for sensor in vectors.values())
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, observations: Sequence[Tensor]) -> list[Tensor]:
        vector = self._joined(observations)
        if self.normalize:
            vector = (vector - self.shift).mul_(self.scale)
            vector.clamp_(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)
        images = [_as_floats(observations[index]) for index in self.images]
        return [vector, *images, *(observations[index] for index in self.entity_lists)]

    @torch.no_grad()
    def observe(self, observations: Sequence[Tensor], weight: float = 1.0) -> None:
        """Add rows to the statistics, each counting as `weight` observations."""
        if not self.normalize:
            return
        rows = self._joined(observations).double()
        mean = rows.mean(dim=0)
        self.count += weight * len(rows)
        share, offset = weight * len(rows) / self.count, mean - self.mean
        self.variance.lerp_((rows - mean).square().mean(dim=0) + (1 - share) * offset**2, share)
        self.mean += share * offset
        std = self.variance.sqrt()
        self.shift.copy_(self.mean)
        # A value that has never changed keeps its scale, or its first change would saturate.
        self.scale.copy_(torch.where(std > _CONSTANT_STD, 1 / std, 1))

    def _joined(self, observations: Sequence[Tensor]) -> Tensor:
        if len(self.vectors) == 1:
            return observations[self.vectors[0]].flatten(1)
        if not self.vectors:
            return self.shift.expand(len(observations[0]), 0)
        return torch.cat([observations[index].flatten(1) for index in self.vectors], dim=1)


def _as_floats(images: Tensor) -> Tensor:
    images = images.contiguous(memory_format=torch.channels_last)  # Convolutions run faster so.
    return images.float().div_(255) if images.dtype == torch.uint8 else images
