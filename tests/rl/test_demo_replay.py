"""Off-policy trainers learn from the demonstrations' own transitions and rewards."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import config, saved_policy, trainer_for
from toys import Toy

import demotools
from demotools.rl.demo_replay import UnbeatenShare, demo_transitions
from demotools.rl.n_step import NStepBuffer

DEMOS = {"demo_path": "e.demo"}


class Choice(Toy):
    """Pays for the choice `paid`, if there is one."""

    action_space = spaces.Discrete(4)

    def __init__(self, paid=None):
        self.paid = paid

    def outcome(self, action):
        return float(action == self.paid), True


@pytest.mark.parametrize("paid", [1, 3])
def test_sac_learns_a_reward_that_only_the_demonstrations_hold(paid):
    demotools.record(lambda: Choice(paid), "e.demo", "random", 200, seed=0)
    run = demotools.train(config("sac", demo_replay=DEMOS, max_steps=800), Choice, "r", seed=0)
    played = demotools.evaluate(run["folder"], lambda: Choice(paid), 20, seed=0)
    assert played["mean_return"] == 1


def test_ppo_has_no_buffer_to_replay_them_in():
    with pytest.raises(demotools.DemotoolsError, match="Use trainer_type sac or residual"):
        demotools.train(config(demo_replay=DEMOS), Choice, "r")


class Count(Toy):
    """Shows the step, and pays one more than that."""

    observation_space = spaces.Box(0, 9, (1,))
    length = 4

    def __init__(self, ends_by_time_limit=True):
        self.ends_by_time_limit = ends_by_time_limit

    def observe(self):
        return np.array([self.t], "f4")

    def outcome(self, action):
        return self.t + 1.0, False


@pytest.mark.parametrize(("is_cut", "discounts"), [(True, [8, 8, 4, 2]), (False, [8, 0, 0, 0])])
def test_n_step_returns_stop_at_an_episodes_end(is_cut, discounts):
    demotools.record(lambda: Count(is_cut), "e.demo", "random", 3, seed=0)
    trainer = trainer_for(config("sac", reward_signals={"extrinsic": {"gamma": 0.5}}), Count)
    buffer = NStepBuffer(12, 1, trainer.signals, torch.device("cpu"))
    for block in demo_transitions(trainer.context.demos("e.demo"), trainer.policy):
        block.residual_inputs = block.observations[0]
        block.next_residual_inputs = block.next_observations[0]
        buffer.add(block, block.observations[0])
    batch = buffer.sample(50, steps=3, hold=2, rng=np.random.default_rng(0))
    step = batch.inputs[:, 0].long()
    assert set(step.tolist()) == {0, 1, 2, 3}
    for column, expected in [
        (batch.returns, [1 + 2 / 2 + 3 / 4, 2 + 3 / 2 + 4 / 4, 3 + 4 / 2, 4]),
        (batch.discounts, [each and 1 / each for each in discounts]),
        (batch.next_inputs, [3, 4, 4, 4]),
        (batch.corrections, [0.5, 1.5, 2.5, 3]),
    ]:
        assert column[:, 0].tolist() == torch.tensor(expected)[step].tolist()


def share_after(recorded, episode_return, episodes=16):
    """Each episode is paid in two halves, which come in separate rollouts."""
    share, ids = UnbeatenShare(np.array(recorded, float)), np.arange(episodes)
    for has_ended in (False, True):
        ended, rewards = np.full(episodes, has_ended), np.full(episodes, episode_return / 2)
        odd = ids % 2 == 1
        flags = {"terminated": ended & odd, "truncated": ended & ~odd}
        share.add(SimpleNamespace(episode_id=ids, rewards=rewards, **flags))
    return share.value


@pytest.mark.parametrize(
    ("recorded", "earned", "episodes", "expected"),
    [
        ([1, 2, 3, 4], 0, 16, 1),
        ([1, 2, 3, 4], 2.5, 16, 0.5),
        ([-4, -3, -2, -1], -1.5, 16, 0.25),
        ([1, 2, 3, 4], 9, 16, 1 / 8),
        ([1, 1, 1, 1], 1, 16, 1),  # To succeed as often is not to be better.
        ([1, 2, 3, 4], 9, 3, 1),  # The first episodes to end tell little.
        ([], 9, 16, 1),
    ],
)
def test_recordings_are_replayed_as_far_as_they_are_unbeaten(recorded, earned, episodes, expected):
    assert share_after(recorded, earned, episodes) == expected


@pytest.mark.parametrize(("recorded_scale", "recorded_rows"), [(1.1, 64), (0.9, 8)])
def test_the_residual_trainer_replays_less_of_a_weaker_player(
    recorded_scale, recorded_rows, monkeypatch
):
    def paid(scale):
        return lambda: gym.wrappers.TransformReward(Count(), lambda reward: scale * reward)

    demotools.record(paid(recorded_scale), "e.demo", "random", 5, seed=0)
    sizes, sample = [], NStepBuffer.sample
    monkeypatch.setattr(NStepBuffer, "sample", lambda *a: (sizes.append(a[1]), sample(*a))[1])
    settings = config(
        "residual",
        max_steps=192,
        demo_replay=DEMOS,
        behavioral_cloning=DEMOS | {"pretrain_updates": 2},
        hyperparameters={"batch_size": 128, "buffer_init_steps": 0, "steps_per_update": 96},
    )
    demotools.train(settings, paid(1), "r", seed=0)
    assert sizes[-2:] == [128 - recorded_rows, recorded_rows]


@pytest.mark.parametrize(
    ("head", "given", "noise"),
    [
        ("keys", {}, 0.3),
        ("keys", {"noise": 0.5}, 0.5),
        ("keys", {"limit": 2}, 0.3),
        (None, {}, 0.5),
    ],
)
def test_exploration_seldom_presses_a_key_that_is_meant_to_rest(head, given, noise):
    def keys(seen):
        return np.sign(seen[1:2].round()) * 2

    demotools.record("Pendulum-v1", "e.demo", keys, 8, seed=0)
    demotools.clone("e.demo", "c", head=head, updates=2, seed=0)
    settings = config("residual", max_steps=16, policy={"residual": given})
    settings["behaviors"]["Task"]["evaluation"] = {"episodes": 0}
    run = demotools.train(settings, "Pendulum-v1", "r", initialize_from="c", seed=0)
    assert saved_policy(run).config.residual.noise == noise
