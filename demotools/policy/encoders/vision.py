"""The encoders of cameras and grids, in the sizes that ML-Agents gives their names."""

import math
from functools import cache

import torch
from torch import Tensor, nn

from demotools.errors import DemotoolsError
from demotools.policy.layers import Residual, initialize, linear
from demotools.policy.normalizer import as_floats
from demotools.policy.precision import bfloat16, may_use_bfloat16

MIN_SIDES = {"nature_cnn": 36, "simple": 20, "resnet": 15, "match3": 5, "fully_connected": 1}

# Channels, kernel and stride of each layer.
_CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}
_RESNET_CHANNELS = (16, 32, 32)
_RECTIFIER_GAIN = math.sqrt(2)
_MIN_BFLOAT16_PIXELS, _PATCH = 1024, 4


class ImageTooSmallError(DemotoolsError):
    """Whoever knows which section of the config chose the encoder adds that to the message."""


class CameraEncoder(nn.Sequential):
    """Takes floats in [0, 1], or bytes."""

    def forward(self, images: Tensor) -> Tensor:
        if images.dtype != torch.uint8:
            return super().forward(images)
        if not may_use_bfloat16(images) or images.shape[2:].numel() < _MIN_BFLOAT16_PIXELS:
            return super().forward(as_floats(images))
        first, *others = self
        with bfloat16():
            if isinstance(first, nn.Conv2d) and first.stride == (_PATCH, _PATCH):
                hidden = _convolved_in_patches(first, images)
            else:
                hidden = first(as_floats(images))
            for layer in others:
                # Or the activation before it would get a gradient in another layout, which is slow.
                if isinstance(layer, nn.Flatten) and hidden.requires_grad:
                    hidden.register_hook(_channels_last)
                hidden = layer(hidden)
        return hidden.float()


def _channels_last(gradient: Tensor) -> Tensor:
    return gradient.contiguous(memory_format=torch.channels_last)


def _convolved_in_patches(layer: nn.Conv2d, images: Tensor) -> Tensor:
    """The same, with each 4x4 patch as channels: on three channels, the CPU's kernels are slow."""
    count, channels = images.shape[:2]
    rows, columns = (side // _PATCH for side in images.shape[2:])
    cropped = images[:, :, : rows * _PATCH, : columns * _PATCH].contiguous()
    words = cropped.view(count, -1).view(torch.float32)  # Each row of a patch moves as one.
    patches = words.index_select(1, _patch_order(channels, rows, columns)).view(torch.uint8)
    patches = patches.view(count, rows, columns, -1)
    weight = nn.functional.pixel_unshuffle(layer.weight / 255, _PATCH)
    return nn.functional.conv2d(patches.bfloat16().permute(0, 3, 1, 2), weight, layer.bias)


@cache
def _patch_order(channels: int, rows: int, columns: int) -> Tensor:
    places = torch.arange(channels * rows * _PATCH * columns).view(channels, rows, _PATCH, columns)
    return places.permute(1, 3, 0, 2).flatten()


def encoders_that_fit(shape: tuple[int, ...]) -> list[str]:
    return [name for name, side in MIN_SIDES.items() if min(shape[1:]) >= side]


def require_large_enough(kind: str, shape: tuple[int, ...]) -> None:
    if kind not in (fitting := encoders_that_fit(shape)):
        side = MIN_SIDES[kind]
        raise ImageTooSmallError(
            f"network_settings.vis_encode_type: '{kind}' needs images of at least {side}x{side} "
            f"pixels, and one sensor has {shape[1]}x{shape[2]}. Use {' or '.join(fitting)}, or a "
            "larger image."
        )


def image_encoder(kind: str, shape: tuple[int, ...], outputs: int) -> nn.Sequential:
    require_large_enough(kind, shape)
    channels, *sides = shape
    layers: list[nn.Module] = []
    if kind == "resnet":
        for width in _RESNET_CHANNELS:
            layers += [_convolution(channels, width, 3, padding=1, gain=1), nn.MaxPool2d(3, 2)]
            layers += [_residual_block(width), _residual_block(width)]
            channels, sides = width, [(side - 3) // 2 + 1 for side in sides]
        layers.append(nn.SiLU())
    for width, kernel, stride in _CONVOLUTIONS.get(kind, []):
        layers += [_convolution(channels, width, kernel, stride), nn.LeakyReLU()]
        channels, sides = width, [(side - kernel) // stride + 1 for side in sides]
    dense = linear(channels * math.prod(sides), outputs, _RECTIFIER_GAIN)
    return CameraEncoder(*layers, nn.Flatten(), dense, nn.LeakyReLU())


def _residual_block(channels: int) -> Residual:
    first = _convolution(channels, channels, 3, padding=1)
    second = _convolution(channels, channels, 3, padding=1, gain=0.3)  # Starts near the identity.
    return Residual(nn.SiLU(), first, nn.SiLU(), second)


def _convolution(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    padding: int = 0,
    gain: float = _RECTIFIER_GAIN,
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding)
    assert layer.bias is not None
    initialize(layer.weight, layer.bias, gain)
    return layer
