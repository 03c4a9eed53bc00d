"""A clone aims ahead only if its actions are position targets. Any other action must be on time."""

import numpy as np
import pytest
import torch

from bc.analysis import ActionAnalysis
from bc.presets import chunks_preset
from demotools import Demonstrations
from demotools.rl.demonstrations import DemoDataset

TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])
# From the place, its speed and a slow drift, to the action and the next speed.
CONTROLS = {
    "target": lambda place, speed, drift: (drift, 0.2 * (drift - place)),
    "target in other axes": lambda place, speed, drift: (TURN @ drift, 0.2 * (drift - place)),
    "speed by feedback": lambda place, speed, drift: (-place, 0.1 * (drift - place)),
    "force by feedback": lambda place, speed, drift: (
        force := -place - 4 * speed,
        speed + 0.02 * (force + drift),
    ),
}


@pytest.mark.parametrize("kind", CONTROLS)
def test_only_targets_are_aimed_ahead(kind):
    rng, seen, actions = np.random.default_rng(0), [], []
    place, speed, drift = np.zeros((3, 2))
    for _ in range(1800):
        drift = 0.98 * drift + rng.normal(0, 0.05, 2)
        seen.append([*place, *speed] if "force" in kind else place)
        action, speed = CONTROLS[kind](place, speed, drift)
        actions.append(action.clip(-1, 1))
        place = place + speed
    demos = Demonstrations.from_arrays(seen, actions, episode_ends=np.arange(300, 1801, 300))
    analysis = ActionAnalysis(DemoDataset(demos, "e.demo", torch.device("cpu")))
    assert (chunks_preset(analysis, "Few").training.action_delay > 0) == ("target" in kind)
