"""Finds the few colors that a camera's frames are made of."""

import torch
from torch import Tensor, nn

_LEVELS = 32  # Of each channel, when pixels are counted.
# A color's count weighs so little in choosing the palette that a small object gets its own.
_COUNT_EXPONENT = 0.25
_MIN_DISTANCE = 0.1  # Between two colors of the palette, as a share of the values' range.
_ITERATIONS = 10
_SOLID_SHARE = 0.15  # Of a color's pixels, those that begin a square of four.


def find_palette(frames: Tensor, max_colors: int) -> tuple[Tensor, float]:
    """By k-means from a farthest-point start. Returns [colors, channels], and the values' range."""
    pixels = frames.permute(0, 2, 3, 1).flatten(0, 2).nan_to_num(0, 0, 0)
    value_range = float(pixels.max() - pixels.min()) or 1.0
    colors, counts = _histogram(pixels, value_range)
    palette = colors[counts.argmax(), None]
    while len(palette) < max_colors:
        distances = torch.cdist(colors, palette).amin(dim=1)
        gains = distances.square() * counts**_COUNT_EXPONENT
        gains[distances < _MIN_DISTANCE * value_range] = 0
        if not gains.any():
            break
        palette = torch.cat([palette, colors[gains.argmax(), None]])
    for _ in range(_ITERATIONS):
        nearest = torch.cdist(colors, palette).argmin(dim=1)
        weights = nn.functional.one_hot(nearest, len(palette)).T * counts
        totals = weights.sum(dim=1, keepdim=True)
        palette = torch.where(totals > 0, weights @ colors / totals, palette)
    return _without_blends(palette, frames.nan_to_num(0, 0, 0), value_range), value_range


def _without_blends(palette: Tensor, frames: Tensor, value_range: float) -> Tensor:
    """Smoothed edges mix two colors in a thin line, whose moments would only flicker."""
    labels = torch.stack([torch.cdist(each.permute(1, 2, 0), palette).argmin(2) for each in frames])
    corners = labels[:, :-1, :-1]
    is_solid = (corners == labels[:, 1:, :-1]) & (corners == labels[:, :-1, 1:])
    is_solid &= corners == labels[:, 1:, 1:]
    solid, counts = (
        each.flatten().bincount(minlength=len(palette)) for each in (corners[is_solid], corners)
    )
    kept = list(range(len(palette)))
    for index in (solid / counts.clamp_min(1)).argsort().tolist():
        others = palette[[each for each in kept if each != index]]
        is_thin = solid[index] < _SOLID_SHARE * counts[index]
        if is_thin and _distance_to_mixes(palette[index], others) < _MIN_DISTANCE * value_range:
            kept.remove(index)
    return palette[kept]


def _distance_to_mixes(color: Tensor, others: Tensor) -> float:
    if not len(others):
        return torch.inf
    starts, ways = others[:, None], others - others[:, None]
    shares = ((color - starts) * ways).sum(dim=2) / ways.square().sum(dim=2).clamp_min(1e-12)
    return float((starts + shares.clamp(0, 1)[..., None] * ways - color).norm(dim=2).min())


def _histogram(pixels: Tensor, value_range: float) -> tuple[Tensor, Tensor]:
    """The mean color of each bin that has pixels, and their number."""
    keys = torch.zeros(len(pixels), dtype=torch.int64)
    for channel in (pixels - pixels.min()).mul_(_LEVELS / value_range).T:
        keys = keys * (_LEVELS + 1) + channel.long()  # With many channels it wraps, as a hash does.
    _, bins, counts = keys.unique(return_inverse=True, return_counts=True)
    sums = torch.zeros(len(counts), pixels.shape[1], dtype=torch.float64)
    return (sums.index_add_(0, bins, pixels.double()) / counts[:, None]).float(), counts.float()
