"""The encoder stage: from recorded frames to frozen camera encoders."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from bc.camera_cnn import CnnTrial
from bc.palette import find_palette
from demotools.config.networks import FrozenCamera, VisualEncoder
from demotools.data.text import counted
from demotools.policy.cameras import FrozenCameras, cameras_of, pooled, pooled_shape
from demotools.policy.encoders.vision import require_large_enough
from demotools.policy.runtime import seeded_torch
from demotools.rl.demonstrations import DemoDataset

_PALETTE_FRAMES = 200
_MIN_CNN_UPDATES = 100
_CNN_GAIN = 0.9  # The CNN stays if it brings the held-out error below this share.


def choose_cameras(
    demos: DemoDataset,
    cnn: VisualEncoder,
    seed: int,
    max_updates: float = math.inf,
    deadline: float = math.inf,
) -> tuple[FrozenCameras, str]:
    """Color moments, and a CNN too if that predicts held-out actions better. With the reason.

    `max_updates` and `deadline`, which is on the clock of `time.monotonic`, limit the CNN's trial.
    """
    sensors = cameras_of(demos.demos.spec)
    for sensor in sensors.values():
        require_large_enough(cnn, pooled_shape(sensor.shape))
    with seeded_torch(seed):
        cameras = _with_palettes(demos, [FrozenCamera(sensor=index) for index in sensors])
        colors = " and ".join(str(each.colors) for each in cameras.settings)
        reason = f"Cameras: the agent sees the place and shape of each of {colors} colors"
        if max_updates < _MIN_CNN_UPDATES:
            return cameras, f"{reason}."
        trial = CnnTrial(demos, cameras, [cnn] * len(sensors), np.random.default_rng(seed))
        without, error = trial.error_without_cnn(), trial.train(max_updates, deadline)
    if error < _CNN_GAIN * without:
        gain = (
            f"cuts the error by {1 - error / without:.0%} on {counted(trial.scored_steps, 'step')}"
        )
        return trial.cameras(), f"{reason}, and the features of a CNN, which {gain}."
    return cameras, f"{reason}. A CNN predicted held-out actions no better, so it is left out."


def train_cameras(demos: DemoDataset, settings: Sequence[FrozenCamera], seed: int) -> FrozenCameras:
    """Exactly those that a config names."""
    with seeded_torch(seed):
        cameras = _with_palettes(demos, settings, keeps_colors=True)
        if not any(kinds := [each.cnn for each in settings]):
            return cameras
        trial = CnnTrial(demos, cameras, kinds, np.random.default_rng(seed))
        trial.train(math.inf, math.inf)
        return trial.cameras()


def _with_palettes(
    demos: DemoDataset, settings: Sequence[FrozenCamera], keeps_colors: bool = False
) -> FrozenCameras:
    spec, steps = demos.demos.spec, demos.steps
    FrozenCameras(spec, settings)  # Refuses a sensor that is no image.
    rows = demos.demos.observation_rows[steps[:: -(-len(steps) // _PALETTE_FRAMES)]]
    palettes, fitted = [], []
    for each in settings:
        column = demos.demos.observations[each.sensor]
        frames = torch.cat([pooled(torch.from_numpy(np.asarray(column[[row]]))) for row in rows])
        colors, value_range = find_palette(frames, each.colors)
        if keeps_colors:
            colors = colors[torch.arange(each.colors) % len(colors)]
        palettes.append((colors, value_range))
        fitted.append(FrozenCamera(sensor=each.sensor, colors=len(colors)))
    cameras = FrozenCameras(spec, fitted)
    for (_, encoder), palette in zip(cameras.items(), palettes, strict=True):
        encoder.moments.set_palette(*palette)
    return cameras.to(demos.device)
