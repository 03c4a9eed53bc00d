"""How far a model's actions are from the recorded ones."""

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.spec import ActionBuffers, Array


def by_episode(demos: Demonstrations, predicted: ActionBuffers) -> Array:
    """From 0 to 1: the mean over steps and actions of a wrong choice, or of a distance / 2."""
    distances = np.abs(demos.actions.continuous.clip(-1, 1) - predicted.continuous) / 2
    errors = np.hstack(
        [np.nan_to_num(distances, nan=1), demos.actions.discrete != predicted.discrete]
    )
    return np.add.reduceat(errors.mean(axis=1, dtype=float), demos.first_steps) / demos.lengths
