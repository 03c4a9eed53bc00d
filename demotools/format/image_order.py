"""Settles the order of uncompressed images: the one place that decides between CHW and HWC.

com.unity.ml-agents 3.0.0-exp.1 to 4.0.0 declare CHW, and give a model CHW in the game, but write
HWC to recordings and to the link. The link names the package, and a recording does not.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from demotools.errors import DemotoolsError
from demotools.format.demo_file import DemoFile
from demotools.format.order_evidence import likelier_order
from demotools.format.specs import ImageOrder
from demotools.spec import Array

logger = logging.getLogger(__name__)

_SAMPLED_VALUES, _MIN_SAMPLED_FRAMES = 2**17, 3


def order_of_package(version: object) -> ImageOrder:
    """The order in which this version of com.unity.ml-agents writes images that it calls CHW."""
    numbers = re.match(r"(\d{1,3})\.(\d{1,3})\.(\d{1,3})", str(version))
    is_affected = numbers and (3, 0, 0) <= tuple(map(int, numbers.groups())) <= (4, 0, 0)
    return "hwc" if is_affected else "chw"


class ImageOrders:
    """For the files of one set. A file with weak evidence follows the others, if they agree."""

    def __init__(self, paths: Sequence[Path], given: ImageOrder | None = None) -> None:
        """`given` is the user's answer, which overrides all that a file says."""
        if given not in (None, *get_args(ImageOrder)):
            raise DemotoolsError(f"image_order must be 'chw' or 'hwc', not {given!r}.")
        self._paths, self._given = paths, given

    def settled(self, file: DemoFile) -> DemoFile:
        """The file with its sensors' order, unless that cannot be told."""
        if self._given:
            return _in_order(file, self._given)
        if not any(sensor.is_order_unknown for sensor in file.sensors):
            return file
        if file.provenance:  # We wrote it, with a link's floats as they came.
            order, reason = order_of_package(file.provenance.get("unity_package")), "its package"
        elif shown := _shown_order(file):
            order, reason = shown, "its frames"
        elif self._usual_order:
            order, reason = self._usual_order, "the other files"
        else:
            return file if file.is_unitys and _readings_differ(file) else _in_order(file, "chw")
        if order == "hwc":
            logger.warning(
                f"{file.path}: going by {reason}, its uncompressed images are stored as HWC, as "
                "ML-Agents 3.0.0 to 4.0.0 do. They are reordered to what the model sees in the "
                "game. `demotools edit --image-order chw` overrides that."
            )
        elif not file.provenance:
            logger.info(f"{file.path}: going by {reason}, its images are CHW, as it declares.")
        return _in_order(file, order)

    @cached_property
    def _usual_order(self) -> ImageOrder | None:
        orders = set(map(_order_in, self._paths)) - {None} if len(self._paths) > 1 else set()
        return orders.pop() if len(orders) == 1 else None


def _in_order(file: DemoFile, order: ImageOrder) -> DemoFile:
    return replace(file, sensors=tuple(sensor.in_order(order) for sensor in file.sensors))


def _order_in(path: Path) -> ImageOrder | None:
    try:
        file = DemoFile.open(path, streamed=True)
        return None if file.provenance else _shown_order(file)
    except DemotoolsError:  # It is reported when its own turn comes.
        return None


def _shown_order(file: DemoFile) -> ImageOrder | None:
    """One package wrote all of a file's sensors, so any of them can tell."""
    orders = set()
    for index, sensor in enumerate(file.sensors):
        if sensor.is_order_unknown and (last := len(file.frames) - 1):
            count = min(max(_SAMPLED_VALUES // sensor.spec.size, _MIN_SAMPLED_FRAMES), last)
            records = np.linspace(1, last, count).astype(int).tolist()
            pairs = [[_floats(file, record - back, index) for back in (1, 0)] for record in records]
            orders.add(likelier_order(np.array(pairs), sensor.spec.shape))
    orders.discard(None)
    return orders.pop() if len(orders) == 1 else None


def _readings_differ(file: DemoFile) -> bool:
    for record in range(len(file.frames)):
        for index, sensor in enumerate(file.sensors):
            if sensor.is_order_unknown:
                floats = _floats(file, record, index)[None]
                if not np.array_equal(sensor.frames(floats), sensor.in_order("hwc").frames(floats)):
                    return True
    return False


def _floats(file: DemoFile, record: int, index: int) -> Array:
    """Zeros for a record that lacks them, which the reader reports."""
    observations, size = file.pair(record).agent_info.observations, file.sensors[index].spec.size
    if index < len(observations) and len((stored := observations[index].float_data).data) == size:
        return np.frombuffer(stored.SerializeToString()[-4 * size :], "<f4")
    return np.zeros(size, np.float32)
