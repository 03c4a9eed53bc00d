"""Frozen camera encoders, which turn each frame into a vector before anything else sees it.

Training then costs what it costs from states, and history and action chunks work alike.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from demotools.config.networks import FrozenCamera
from demotools.errors import DemotoolsError
from demotools.policy.encoders.color_moments import ColorMoments
from demotools.policy.encoders.vision import image_encoder
from demotools.policy.normalizer import as_floats
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import Array, BehaviorSpec, ObservationSpec, SensorKind

MIN_CAMERA_SIDE = 32  # In a smaller image, such as a grid sensor's, each pixel is a place.
CNN_FEATURES = 32
_MAX_SIDE, _MIN_POOLED_SIDE = 128, 36
_VALUES_AT_ONCE = 2**19


def cameras_of(spec: BehaviorSpec) -> dict[int, ObservationSpec]:
    images = spec.sensors_of(SensorKind.IMAGE).items()
    return {index: image for index, image in images if min(image.shape[1:]) >= MIN_CAMERA_SIDE}


def pooling_of(shape: Sequence[int]) -> int:
    """The side of the squares of pixels that are averaged, so that large frames cost no more."""
    sides = shape[1:]
    return max(min(math.ceil(max(sides) / _MAX_SIDE), min(sides) // _MIN_POOLED_SIDE), 1)


def pooled_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return shape[0], *(side // pooling_of(shape) for side in shape[1:])


def pooled(frames: Tensor) -> Tensor:
    """As floats."""
    side = pooling_of(frames.shape[1:])
    return nn.functional.avg_pool2d(as_floats(frames), side) if side > 1 else as_floats(frames)


class FrozenCameraEncoder(nn.Module):
    def __init__(self, settings: FrozenCamera, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._pooling, shape = pooling_of(shape), pooled_shape(shape)
        self.moments = ColorMoments(shape, settings.colors)
        self.cnn = image_encoder(settings.cnn, shape, CNN_FEATURES) if settings.cnn else None
        self.output_size = self.moments.output_size + CNN_FEATURES * bool(self.cnn)

    def forward(self, frames: Tensor) -> Tensor:
        frames = pooled(frames)
        return torch.cat([part(frames) for part in (self.moments, self.cnn) if part], dim=1)

    def to_onnx(self, graph: OnnxGraph, frames: str) -> str:
        if self._pooling > 1:
            window = [self._pooling] * 2
            frames = graph.op("AveragePool", frames, kernel_shape=window, strides=window)
        parts = filter(None, (self.moments, self.cnn))
        return graph.concat([graph.layer(part, frames) for part in parts])


class FrozenCameras(nn.Module):
    """The encoded sensors are the agent's other sensors, then one vector for each camera."""

    def __init__(self, spec: BehaviorSpec, settings: Sequence[FrozenCamera]) -> None:
        super().__init__()
        self.settings, self.sensors = list(settings), [each.sensor for each in settings]
        images, specs = spec.sensors_of(SensorKind.IMAGE), spec.observation_specs
        if len(images.keys() & self.sensors) < len(self.sensors):
            raise DemotoolsError(
                f"policy.frozen_cameras has the sensors {self.sensors}, but the agent's images "
                f"are the sensors {list(images)}. Name each once, and count from 0."
            )
        self.others = [index for index in range(len(specs)) if index not in self.sensors]
        self.encoders = nn.ModuleList(
            FrozenCameraEncoder(each, specs[each.sensor].shape) for each in settings
        )
        vectors = [
            ObservationSpec((encoder.output_size,), specs[index].name, specs[index].is_goal)
            for index, encoder in self.items()
        ]
        encoded = (*(specs[index] for index in self.others), *vectors)
        self.encoded_spec = replace(spec, observation_specs=encoded)
        self.requires_grad_(False)

    def __len__(self) -> int:
        return len(self.sensors)

    def items(self) -> list[tuple[int, FrozenCameraEncoder]]:
        """Each encoder, with the index of its sensor."""
        return list(zip(self.sensors, self.encoders, strict=True))  # type: ignore[arg-type]

    def forward(self, sensors: Sequence[Tensor]) -> list[Tensor]:
        features = [encoder(sensors[index]) for index, encoder in self.items()]
        return [*(sensors[index] for index in self.others), *features]

    def to_onnx(self, graph: OnnxGraph, sensors: Sequence[str]) -> list[str]:
        features = [graph.layer(encoder, sensors[index]) for index, encoder in self.items()]
        return [*(sensors[index] for index in self.others), *features]

    def encode(self, sensors: Sequence[Array]) -> list[Array]:
        """The same as `forward`, for arrays."""
        features = [encode_frames(encoder, sensors[index]) for index, encoder in self.items()]
        return [*(sensors[index] for index in self.others), *features]


@torch.no_grad()
def encode_frames(encoder: nn.Module, frames: Array) -> Array:
    """A few at a time, which stay in the CPU's cache."""
    device = next(encoder.parameters()).device
    blocks = torch.from_numpy(frames).split(_VALUES_AT_ONCE // math.prod(frames.shape[1:]) + 1)
    return torch.cat([encoder(block.to(device)) for block in blocks]).cpu().numpy()
