"""Ends a run whose cameras show nothing, as those of a player without graphics do."""

import logging
from collections.abc import Sequence

from demotools import sensor_names
from demotools.errors import DemotoolsError
from demotools.spec import Array, BehaviorSpec, ObservationSpec, SensorKind

logger = logging.getLogger(__name__)

# Blank frames that may come first: in a grid with nothing near, and in a scene that fades in.
_MAX_FRAMES_WITHOUT_GRAPHICS, _MAX_STEPS_WITH_GRAPHICS = 256, 500


class BlankCameraCheck:
    """Watches each image sensor of one behavior until it has shown something.

    Unity does not say which images are rendered. A grid needs no graphics, and may be empty.
    """

    def __init__(self, spec: BehaviorSpec, label: str, has_graphics: bool) -> None:
        self._label, self._has_graphics = label, has_graphics
        images = spec.sensors_of(SensorKind.IMAGE)
        self._watched = {index: each for index, each in images.items() if _may_be_camera(each)}
        self._first_colors: dict[int, float] = {}
        self._frames = self._steps = 0

    def see(self, observations: Sequence[Array]) -> None:
        """Raises once it is clear that a camera is blank."""
        if not (self._watched and len(observations[0])):
            return
        self._frames, self._steps = self._frames + len(observations[0]), self._steps + 1
        for index, sensor in list(self._watched.items()):
            frames = observations[index]
            # A camera that faces a plain wall is not blank, if the wall's color ever changes.
            colors = frames[:, -1, 0, 0]
            has_changed = (colors != self._first_colors.setdefault(index, colors[0])).any()
            if has_changed or (frames != frames[:, :, :1, :1]).any():
                del self._watched[index]
            elif self._has_graphics:
                self._check_with_graphics(index, sensor)
            elif (
                sensor_names.is_camera(sensor.name)
                or frames.any()  # An empty grid is black.
                or self._frames >= _MAX_FRAMES_WITHOUT_GRAPHICS
            ):
                raise DemotoolsError(
                    f"{self._blank(index, sensor)}, since a player without graphics renders "
                    "nothing. Leave out --no-graphics, `no_graphics` and `no_graphics_monitor`; "
                    "on a machine without a display, use xvfb-run. If the sensor is a grid, put "
                    "'Grid' in its Sensor Name."
                )

    def _check_with_graphics(self, index: int, sensor: ObservationSpec) -> None:
        if self._steps < _MAX_STEPS_WITH_GRAPHICS:
            return
        message = (
            f"{self._blank(index, sensor)} for {self._steps} steps. Check the sensor's camera, and "
            "that the player is no Dedicated Server build."
        )
        if sensor_names.is_camera(sensor.name):
            raise DemotoolsError(message)
        logger.warning(message)
        del self._watched[index]

    def _blank(self, index: int, sensor: ObservationSpec) -> str:
        described = sensor.describe(with_name=True)
        return f"{self._label} sent only blank frames for sensor {index} ({described})"


def _may_be_camera(sensor: ObservationSpec) -> bool:
    is_gray_or_rgb = sensor.shape[0] / sensor_names.stack_size(sensor.name) in (1, 3)
    has_pixels = sensor.size > sensor.shape[0]
    return is_gray_or_rgb and has_pixels and not sensor_names.is_grid(sensor.name)
