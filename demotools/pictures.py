"""A camera's or a grid's values as a picture that a person can look at."""

import numpy as np

from demotools.spec import Array


def as_picture(frame: Array) -> Array:
    """[C, H, W] as uint8 [H, W, 3]. Of many channels, the last show: a stack's newest frame."""
    if frame.dtype != np.uint8:
        frame = (np.nan_to_num(frame).clip(0, 1) * 255).round().astype(np.uint8)
    shown = frame[-3:] if len(frame) % 3 == 0 else frame[[-1, -1, -1]]
    return np.ascontiguousarray(shown.transpose(1, 2, 0))
