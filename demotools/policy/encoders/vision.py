"""The encoders of cameras and grids, in the sizes that ML-Agents gives their names."""

import math

from torch import nn

from demotools.errors import DemotoolsError
from demotools.policy.layers import Residual, initialize, linear

LEAST_SIDES = {"nature_cnn": 36, "simple": 20, "resnet": 15, "match3": 5, "fully_connected": 1}

# Channels, kernel and stride of each layer.
_CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}
_RESNET_CHANNELS = (16, 32, 32)
_RECTIFIER_GAIN = math.sqrt(2)


class ImageTooSmallError(DemotoolsError):
    """Whoever knows which section of the config chose the encoder adds that to the message."""


def encoders_that_fit(shape: tuple[int, ...]) -> list[str]:
    return [name for name, side in LEAST_SIDES.items() if min(shape[1:]) >= side]


def image_encoder(kind: str, shape: tuple[int, ...], outputs: int) -> nn.Sequential:
    if kind not in (fitting := encoders_that_fit(shape)):
        least = LEAST_SIDES[kind]
        raise ImageTooSmallError(
            f"network_settings.vis_encode_type: '{kind}' needs images of at least {least}x{least} "
            f"pixels, and one sensor has {shape[1]}x{shape[2]}. Use {' or '.join(fitting)}, or a "
            "larger image."
        )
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
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.LeakyReLU())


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
