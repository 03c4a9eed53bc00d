"""Whether frames of floats are in CHW or HWC order, judged from the frames alone.

In the right order a value is predictable, so the frames compress better. Three kinds of structure
are tried in turn: the picture (neighbouring cells and channels), motion since the frame before, and
the number of things in each channel. Readings in random orders show how large a difference chance
gives, which is far more than the number of values suggests when a scene hardly changes.
"""

import math

import numpy as np

from demotools.format.specs import ImageOrder
from demotools.spec import Array

_LEVELS = 4
_MAX_SIDE = 64  # A larger frame is judged by its middle.
_MAX_COUNT = 7
_RANDOM_ORDERS = 8
# The difference in code length that decides: in bits, in standard deviations among the random
# orders, and as a share of the smaller of the better code's length and its gain over chance.
_MIN_BITS, _MIN_DEVIATIONS, _MIN_SHARE = 50.0, 6.0, 0.05


def likelier_order(pairs: Array, shape: tuple[int, ...]) -> ImageOrder | None:
    """None if the evidence is weak. `pairs` is [N, 2, values]: frames, each after its previous."""
    levels, (channels, height, width) = _quantized(pairs), shape
    places, rng = np.arange(pairs.shape[2]), np.random.default_rng(0)
    orders = [
        places.reshape(shape),
        places.reshape(height, width, channels).transpose(2, 0, 1),
        *(rng.permutation(places).reshape(shape) for _ in range(_RANDOM_ORDERS)),
    ]
    top, left = (max(side - _MAX_SIDE, 0) // 2 for side in (height, width))
    middle = np.s_[:, top : top + _MAX_SIDE, left : left + _MAX_SIDE]
    lengths = np.array([_code_lengths(levels[:, :, order[middle]]) for order in orders])
    for chw, hwc, *chance in lengths.T:
        best = min(chw, hwc)
        margin, gain = abs(chw - hwc), np.mean(chance) - best
        # A code that is much shorter than the random orders' also varies less than theirs.
        deviation = np.std(chance, ddof=1) * math.sqrt(best / max(np.mean(chance), 1))
        needed = max(_MIN_BITS, _MIN_DEVIATIONS * deviation)
        if min(margin, gain) >= max(needed, _MIN_SHARE * min(best, gain)):
            return "chw" if chw < hwc else "hwc"
        if gain >= needed and gain > best:
            break  # Both readings have strong structure, and that would mislead the simpler models.
    return None


def _quantized(values: Array) -> Array:
    """Level 0 is the commonest value, such as an empty cell. The others share the rest evenly."""
    values = np.nan_to_num(values)
    distinct, counts = np.unique(values, return_counts=True)
    usual = distinct[counts.argmax()]
    if not len(others := values[values != usual]):
        return np.zeros(values.shape, np.int32)
    edges = np.quantile(others, np.arange(1, _LEVELS - 1) / (_LEVELS - 1), method="lower")
    return np.where(values == usual, 0, 1 + np.searchsorted(edges, values)).astype(np.int32)


def _code_lengths(pairs: Array) -> list[float]:
    """Bits under each kind of structure's best context model. `pairs` is [N, 2, C, H, W]."""
    before, now = pairs[:, 0], pairs[:, 1]
    channel = np.arange(now.shape[1], dtype=np.int32)[:, None, None]
    beside = _shifted(now, 3, 1) * _LEVELS + _shifted(now, 2, 1)
    is_taken = _shifted(np.maximum.accumulate(now, axis=1), 1, 1) > 0
    cell = _shifted(now, 1, 1) * 2 + is_taken
    both = beside * 2 * _LEVELS + cell
    picture = [(beside, _LEVELS**2), (cell, 2 * _LEVELS), (both, 2 * _LEVELS**3)]

    # A thing that moves leaves a cell next to the one that it enters.
    has_left = (before > 0) & (now == 0)
    rows = has_left | _shifted(has_left, 2, 1) | _shifted(has_left, 2, -1)
    is_near = rows | _shifted(rows, 3, 1) | _shifted(rows, 3, -1)
    is_free = before == 0

    is_filled = (now > 0).reshape(*now.shape[:2], -1)
    earlier = (is_filled.cumsum(axis=2, dtype=np.int32) - is_filled).reshape(now.shape)
    return [
        min(_bits(channel * size + context, now) for context, size in picture),
        _bits(is_near[is_free].astype(np.int32), now[is_free]),
        _bits(channel * (_MAX_COUNT + 1) + np.minimum(earlier, _MAX_COUNT), now),
    ]


def _shifted(values: Array, axis: int, by: int) -> Array:
    shifted = np.roll(values, by, axis)
    shifted.swapaxes(0, axis)[0 if by > 0 else -1] = 0
    return shifted


def _bits(contexts: Array, levels: Array) -> float:
    """The length of the Krichevsky-Trofimov code, which pays for each context that it learns."""
    size = (int(contexts.max(initial=0)) + 1) * _LEVELS
    counts = np.bincount((contexts * _LEVELS + levels).ravel(), minlength=size).reshape(-1, _LEVELS)
    totals = counts.sum(axis=1)
    nats = sum(math.lgamma(n + _LEVELS / 2) - math.lgamma(_LEVELS / 2) for n in totals[totals > 0])
    nats -= sum(math.lgamma(n + 0.5) - math.lgamma(0.5) for n in counts[counts > 0])
    return nats / math.log(2)
