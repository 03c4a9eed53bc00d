"""Pauses and taps. All demonstrators are scripted."""

import numpy as np
import pytest
import torch
from support import config
from toys import Toy

import demotools
from bc.analysis import ActionAnalysis
from bc.pauses import Timeline, paused_steps
from demotools.rl.demonstrations import DemoDataset


def dataset(observations, actions, ends=None):
    observations = np.asarray(observations, "f4").reshape(
        len(actions), *np.shape(observations)[1:] or [1]
    )
    demos = demotools.Demonstrations.from_arrays(
        observations, np.asarray(actions), episode_ends=ends or [len(actions)]
    )
    return DemoDataset(demos, "x", torch.device("cpu"))


@pytest.mark.parametrize(
    ("seen", "actions", "paused"),
    [
        ([0, 0, 0, 0, 1, 2], [0, 0, 0, 1, 1, 1], [0, 1, 2]),
        ([0, 1, 1, 1, 1, 2], [1, 0, 0, 0, 1, 1], [2, 3]),
        ([0, 1, 1.01, 0.99, 1, 2], [1, 0, 0, 0, 1, 1], [2, 3]),  # It trembles.
        ([0, 0, 0, 9, 10, 11], [0, 0, 0, 1, 1, 1], []),  # The light turns green.
        ([0, 1, 2, 2, 2, 2], [1, 1, 0, 0, 0, 0], []),  # It rests at the goal.
        ([0, 1, 2, 3, 4, 5], [0, 0, 0, 0, 1, 1], []),  # It coasts.
    ],
)
def test_what_is_a_pause(seen, actions, paused):
    assert np.flatnonzero(paused_steps(dataset(seen, actions))).tolist() == paused


def test_slow_motion_and_a_changing_grid_are_no_pauses():
    creeping = np.append(np.linspace(0, 1, 200), [5, 9])
    assert paused_steps(dataset(creeping, [0] * 199 + [1] * 3)).mean() < 0.5
    grids = np.random.default_rng(0).random((6, 1, 5, 5))
    assert not paused_steps(dataset(grids, [0, 0, 0, 1, 1, 1])).any()


def test_labels_skip_pauses_and_stay_in_their_episode():
    demos = dataset([0, 1, 1, 1, 1, 2, 0, 0, 1], [1, 0, 0, 0, 1, 1, 0, 1, 1], [6, 9])
    later = Timeline(demos, skips_pauses=True).later(np.array([0, 2, 6]), np.arange(3))
    assert later.tolist() == [[0, 1, 4], [4, 5, 5], [6, 7, 8]]


@pytest.mark.parametrize("pause", [0, 30])
@pytest.mark.parametrize("tap_every", [1, 2, 3])
def test_neither_pauses_nor_the_gaps_between_taps_shorten_the_chunk(pause, tap_every):
    rng, moves = np.random.default_rng(0), []
    for speed in rng.uniform(0.3, 1, 60) * rng.choice([-1, 1], 60):
        moves += [speed * (step % tap_every == 0) for step in range(30)] + [0] * pause
    moves = np.float32(moves)[:, None]
    analysis = ActionAnalysis(dataset(moves.cumsum() - moves[:, 0], moves))
    assert analysis.has_taps == (tap_every > 1)
    assert analysis.correlation_time(0.6, 8) >= 6


class Slide(Toy):
    """Each tap moves it, and it must get to 1."""

    length = 300

    def observe(self):
        self.place = self.place if self.t else 0.0
        return np.float32([self.place])

    def outcome(self, action):
        self.place += 0.05 * float(action[0])
        return float(self.place >= 1), self.place >= 1


@pytest.mark.parametrize(("options", "arrives"), [({}, 1), ({"squared_error": False}, 0)])
def test_a_clone_of_taps_moves_as_a_median_would_not(options, arrives):
    rng = np.random.default_rng(0)
    demotools.record(Slide, "e.demo", lambda _: [rng.uniform(0.5, 1) * (rng.random() < 0.25)], 20)
    head = {"type": "chunks"} | options
    given = config("bc", policy={"action_head": head}, hyperparameters={"skip_pauses": False})
    run = demotools.clone("e.demo", "c", seed=0, updates=200, config=given)
    assert demotools.evaluate(run["folder"], Slide, 2)["mean_return"] == arrives
