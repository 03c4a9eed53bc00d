"""Windows, delays, weights and augmentation."""

import numpy as np
import pytest
import torch
from support import pair, write_pairs

from bc.augmentation import Augmentation
from bc.batches import BatchMaker
from bc.samplers import sampler_for
from demotools.policy.config import PolicyConfig
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.policy import Policy
from demotools.rl.demonstrations import return_weights
from demotools.training.demo_cache import DemoCache


def maker_of(delay=0, forbidden_at=None):
    """Two episodes of 4 steps, and the second pays. Step t sees t, and plays t / 10 and t."""
    records = [
        pair(
            [t],
            [(t - 1) / 10],
            [max(t - 1, 0)],
            done=t == first + 4,
            reward=first,
            action_mask=[False] * 8 + [t == forbidden_at],
        )
        for first in (0, 4)
        for t in range(first, first + 5)
    ]
    demos = DemoCache(torch.device("cpu")).get(str(write_pairs("e.demo", records, 1, [9])))
    config = PolicyConfig(
        history=2, action_head={"type": "chunks", "horizon": 3, "n_action_steps": 1}
    )
    return BatchMaker(Policy(demos.demos.spec, config), demos, delay)


def test_windows_and_delayed_labels_stay_inside_their_episode():
    batch = maker_of(delay=1).batch(np.array([2, 3, 4, 5]))
    assert batch.earlier.tolist() == [[1, 0], [2, 1], [4, 4], [4, 4]]
    assert (10 * batch.targets.chunk[:, :, 0]).round().tolist() == [
        [3, 3, 3],
        [3, 3, 3],
        [5, 6, 7],
        [6, 7, 7],
    ]
    assert batch.targets.discrete.ravel().tolist() == [3, 3, 5, 6]


def test_a_branch_whose_mask_changes_keeps_its_labels_in_place():
    batch = maker_of(delay=1, forbidden_at=2).batch(np.array([0, 1]))
    assert batch.targets.discrete.ravel().tolist() == [0, 1]
    assert batch.targets.continuous.ravel().tolist() == pytest.approx([0.1, 0.2])


def test_weights_follow_the_returns_rank_alone():
    assert np.log(return_weights(np.array([3, 1e9, 3, np.nan]), 8)).tolist() == [4, 7, 4, 1]
    maker = maker_of()
    weights = maker.demos.episode_weights(2 * np.log(3))
    sampler = sampler_for(maker, maker.demos.steps, np.random.default_rng(0), weights)
    seen = torch.cat([batch.sensors[0] for batch in sampler.sample(8, 500)])
    assert (seen >= 4).float().mean() == pytest.approx(0.75, abs=0.02)


def test_each_image_gets_its_own_shift_and_a_grid_gets_none():
    torch.manual_seed(0)
    camera, grid = torch.zeros(200, 3, 40, 60), torch.rand(200, 1, 20, 20)
    camera[:, 1, 20, 30] = 1
    images = Augmentation(image_shift=0.05)(
        EncoderInputs(torch.zeros(200, 0), [camera, grid], [])
    ).images
    _, channels, rows, columns = images[0].nonzero().T
    assert (channels.unique().tolist(), len(rows)) == ([1], 200)
    assert (rows - 20).unique().tolist() == (columns - 30).unique().tolist() == [-2, -1, 0, 1, 2]
    assert images[1].equal(grid)
