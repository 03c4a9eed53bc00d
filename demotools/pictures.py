"""The one rule for pictures: which arrays are frames, and how their axes and range are read.

The recorder, `convert`, `from_arrays` and `load_policy` all go through it. A camera's frames are
[N, C, H, W], as bytes or as floats in which 1 is white.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from demotools.spec import Array, ObservationSpec

MIN_PICTURE_SIDE = 20  # Below it, only 3-D bytes are a picture and not a table of values.
BYTES, WORDS = 255, 65535  # The values that stand for white in 8 and in 16 bits.
_MAX_COLORS = 4
_MAX_UNIT = 1.01  # Resizing overshoots a little.
_MIN_BRIGHTEST = 64  # A grid of counts or codes stays below it, and a picture in 0 to 255 does not.


@dataclass(frozen=True)
class PictureForm:
    """How a source gives its frames."""

    shape: tuple[int, ...]  # [H, W], or with channels first or last, or a stack of either.
    white: int

    @property
    def is_channels_last(self) -> bool:
        shape = self.shape
        return len(shape) > 2 and (shape[-1] <= _MAX_COLORS or shape[-1] < shape[-3])

    def sensor(self, name: str) -> ObservationSpec:
        shape = _chw_shape(self.shape, self.is_channels_last)
        return ObservationSpec(shape, name, is_bytes=self.white == BYTES)

    def frames(self, rows: Array) -> Array:
        """Raises ValueError for values that the form's range cannot hold."""
        rows = _chw(rows, self.is_channels_last)
        if self.white == BYTES:
            return _as_bytes(rows)
        return rows.astype(np.float32) / np.float32(WORDS) if self.white == WORDS else _floats(rows)


def picture_form(shape: tuple[int, ...], dtype: Any, white: float | None) -> PictureForm | None:
    """None for a vector. `white` is the top of a range that starts at 0, or None for any other."""
    if np.dtype(dtype) == np.uint8 and white == BYTES and len(shape) == 3:
        return PictureForm(shape, BYTES)
    if not (2 <= len(shape) <= 4 and sorted(shape)[-2] >= MIN_PICTURE_SIDE and white):
        return None
    has_colors = len(shape) == 2 or min(shape) <= _MAX_COLORS or np.dtype(dtype) == np.uint8
    if np.dtype(dtype) == np.uint16 and white > BYTES and has_colors:
        return PictureForm(shape, WORDS)
    if white == BYTES and has_colors:
        return PictureForm(shape, BYTES)
    return PictureForm(shape, 1) if white == 1 and len(shape) > 2 else None


def white_of(sample: Array) -> int | None:
    """For `picture_form`, from some frames of a source that states no range."""
    if sample.dtype in (np.uint8, np.uint16):
        return BYTES if sample.dtype == np.uint8 else WORDS
    if sample.dtype == np.bool_ or not (sample.size and sample.min() >= 0):
        return None
    if (brightest := sample.max()) <= _MAX_UNIT:
        return 1
    is_whole, is_bright = (sample == sample.round()).all(), brightest >= _MIN_BRIGHTEST
    looks_like_bytes = (is_whole and (is_bright or sample.ndim > 3)) or (
        is_bright and 3 in sample.shape[1:]
    )
    return BYTES if looks_like_bytes and brightest <= BYTES else None


def sensor_frames(rows: Array, sensor: ObservationSpec, usual: PictureForm | None = None) -> Array:
    """Frames in any layout and range, as `sensor` has them. Raises ValueError if that is unclear.

    `usual` is the form that the environment declares, if it is known.
    """
    if usual and rows.shape[1:] == usual.shape:
        rows = _chw(rows, usual.is_channels_last)
    else:
        layouts = [last for last in (False, True) if has_layout(rows.shape[1:], sensor, last)]
        if not layouts:
            raise ValueError(f"a picture of shape {rows.shape[1:]} is no {sensor.describe()}")
        rows = _chw(rows, layouts[0])
    if sensor.is_bytes:
        if rows.dtype == np.uint16 and rows.max(initial=0) > BYTES:
            rows = rows / (WORDS / BYTES)
        elif rows.dtype.kind == "f" and rows.max(initial=0) <= _MAX_UNIT:
            rows = np.minimum(rows, 1) * BYTES
        return _as_bytes(rows)
    if rows.dtype == np.uint16:
        return rows.astype(np.float32) / np.float32(WORDS)
    if rows.dtype == np.uint8 and rows.max(initial=0) > 1:
        return rows / np.float32(BYTES)
    # Without `usual` it may be a grid from Unity, whose values have no range.
    may_be_colors = bool(usual) or sensor.shape[0] in (1, 3, 4)
    if may_be_colors and rows.max(initial=0) >= _MIN_BRIGHTEST:
        raise ValueError(
            f"its values reach {rows.max():g}, and the camera takes floats up to 1. If they are "
            "0 to 255, pass them as uint8"
        )
    return rows.astype(np.float32, copy=False)


def has_layout(shape: tuple[int, ...], sensor: ObservationSpec, is_channels_last: bool) -> bool:
    has_axes = 2 + is_channels_last <= len(shape) <= 4
    return has_axes and _chw_shape(shape, is_channels_last) == sensor.shape


def _chw_shape(shape: tuple[int, ...], is_channels_last: bool) -> tuple[int, ...]:
    """Stacked frames become channels."""
    if is_channels_last:
        shape = (*shape[:-3], shape[-1], *shape[-3:-1])
    return (math.prod(shape[:-2]), *shape[-2:])


def _chw(rows: Array, is_channels_last: bool) -> Array:
    shape = _chw_shape(rows.shape[1:], is_channels_last)
    return (np.moveaxis(rows, -1, -3) if is_channels_last else rows).reshape(len(rows), *shape)


def _as_bytes(rows: Array) -> Array:
    if rows.dtype == np.uint8:
        return rows
    if rows.size and not 0 <= rows.min() <= rows.max() <= BYTES * _MAX_UNIT:
        raise ValueError(
            f"a picture's values are {rows.min():g} to {rows.max():g}, and not 0 to 255 or 0 to 1"
        )
    return np.minimum(rows.round(), BYTES).astype(np.uint8)


def _floats(rows: Array) -> Array:
    return rows.astype(np.float32, copy=False)


def channels_first(rows: Array) -> Array:
    """For rows that are known to be [N, H, W, C], or no pictures."""
    return rows.transpose(0, 3, 1, 2) if rows.ndim == 4 else rows


def channels_last(rows: Array) -> Array:
    return rows.transpose(0, 2, 3, 1) if rows.ndim == 4 else rows


def as_picture(frame: Array) -> Array:
    """[C, H, W] as uint8 [H, W, 3]. Of many channels, the last show: a stack's newest frame."""
    if frame.dtype != np.uint8:
        frame = (np.nan_to_num(frame).clip(0, 1) * 255).round().astype(np.uint8)
    shown = frame[-3:] if len(frame) % 3 == 0 else frame[[-1, -1, -1]]
    return np.ascontiguousarray(shown.transpose(1, 2, 0))
