"""The discriminator judges what a person did, and not the grain of their keys or pauses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import config, trainer_for
from toys import Echo

import demotools
from gail.key_rounding import KeyRounding


def keys(observation, rng):
    return np.sign(observation) * (rng.random() < abs(observation[0]))


def pauses(observation, rng):
    return rng.uniform(-0.25, 0.25, 1) * (rng.random() < 0.5)


def accuracy(player, policy, **settings):
    """Of a discriminator that is trained on the player beside the policy, on the same states."""
    rng = np.random.default_rng(0)
    demotools.record(Echo, "e.demo", lambda seen: player(seen, rng), 200, seed=0, force=True)
    gail = {"demo_path": "e.demo", "use_actions": True, "learning_rate": 0.01} | settings
    gail |= {"gradient_penalty": 0, "network_settings": {"hidden_units": 32}}
    trainer = trainer_for(config(reward_signals={"gail": gail}), Echo)
    signal, demos = trainer.signals.by_name["gail"], trainer.context.demos("e.demo")
    shown = demos.batch(demos.steps)
    played = replace(shown, continuous=policy(shown.observations[0]))
    for _ in range(500):
        signal.update(played[torch.randint(len(played), (128,))])
    of_shown, of_played = (signal.discriminator(signal.inputs(each)) for each in (shown, played))
    return float((of_shown > 0).float().mean() + (of_played < 0).float().mean()) / 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("player", "alike", "unlike"),
    [
        (keys, lambda seen: seen, lambda seen: -seen),
        (pauses, lambda seen: 0.0625 * seen.sign(), lambda seen: 0.5 + 0 * seen),
    ],
)
def test_it_tells_other_play_apart_and_not_the_same_play_without_keys(player, alike, unlike):
    assert accuracy(player, alike) < 0.65
    assert accuracy(player, alike, round_to_keys=False) > 0.75
    assert accuracy(player, unlike) > 0.75


def test_rounding_keeps_the_mean_and_leaves_smooth_axes_and_other_keys_alone():
    torch.manual_seed(0)
    smooth = np.linspace(-3, 3, 1000).clip(-1, 1)
    rounding = KeyRounding(np.stack([np.arange(1000) % 2, smooth], axis=1), torch.device("cpu"))
    rounded = rounding(torch.full((10_000, 2), 0.3))
    assert set(rounded[:, 0].tolist()) == {0, 1} and (rounded[:, 1] == 0.3).all()
    assert rounded[:, 0].mean() == pytest.approx(0.3, abs=0.02)
    assert rounding(torch.tensor([[-0.5, 0], [1, 0]]))[:, 0].tolist() == [-0.5, 1]
