"""The discriminator's losses and the reward, against numbers worked by hand."""

import math

import numpy as np
import pytest
import torch
from pytest import approx
from support import config, trainer_for
from toys import Quit, TwoSensors

import demotools
from demotools.policy.normalizer import EncoderInputs
from gail.discriminator import Bottleneck
from gail.losses import discriminator_loss, gradient_penalty


def linear_gail(env, policy="random", **settings):
    demotools.record(env, "e.demo", policy, 2, seed=0)
    gail = {"demo_path": "e.demo", "network_settings": {"num_layers": 0}} | settings
    trainer = trainer_for(config(reward_signals={"gail": gail}), env)
    return trainer.signals.by_name["gail"], trainer.context.demos("e.demo")


def test_the_loss_is_the_cross_entropy_of_both_sides():
    discriminator = linear_gail(Quit)[0].discriminator
    discriminator.head.weight.data[:] = 1
    expert, policy = (EncoderInputs(torch.tensor([[math.log(x)]]), [], []) for x in (3, 1))
    loss, _, metrics = discriminator_loss(discriminator, expert, policy)
    assert loss.item() == approx(-math.log(0.75) - math.log(0.5))
    assert metrics["Policy/GAIL Expert Estimate"] == approx(0.75)


def test_vails_information_is_the_kl_from_a_unit_gaussian():
    bottleneck = Bottleneck(1, 2)
    bottleneck.log_std.data[1] = math.log(2)
    expected = 0.5 * 9 + 0.5 * (4 - 1) - math.log(2)
    assert bottleneck.kl(torch.tensor([[3.0, 0]])).item() == approx(expected)


def test_the_gradient_penalty_covers_every_sensor_and_the_actions():
    signal, demos = linear_gail(TwoSensors, use_actions=True)
    inputs = signal.inputs(demos.batch(np.arange(8)))
    assert inputs.vector.shape[1] == 2 + 1 + 1 + 2
    for slopes in 3 * torch.eye(6):
        signal.discriminator.head.weight.data[0] = slopes
        assert gradient_penalty(signal.discriminator, inputs, inputs, rows=5).item() == approx(9)


def test_the_reward_is_the_centered_logit_and_an_ending_adds_the_absorbing_state():
    signal, demos = linear_gail(Quit, lambda _: 1, gamma=0.5)  # It always quits at once.
    signal.discriminator.head.weight.data.zero_()
    signal.discriminator.head.bias.data[:] = 2
    signal.updates += 1
    signal.policy_logit += 0.5
    signal.policy_ending_rate += 0.099
    batch = demos.batch(np.arange(2))
    batch.terminated[0] = False
    assert signal.rewards(batch).tolist() == approx([1.5, 1.5 + math.log(1.001 / 0.1)])


@pytest.mark.parametrize(("ends", "bonus"), [(False, 0.5 * math.log(1.001 / 0.001)), (True, 0)])
def test_the_bonus_for_ending_grows_while_the_policy_ends_too_seldom(ends, bonus):
    settings = {"use_actions": True, "termination_window": 2, "max_ending_bonus": 5}
    signal, demos = linear_gail(Quit, lambda _: 1, **settings)
    batch = demos.batch(np.arange(2))
    batch.terminated[:] = ends
    signal.update(batch)
    assert signal.ending_bonus.item() == approx(bonus, abs=1e-5)
    signal.update(batch)
    assert signal.ending_bonus.item() == approx(min(2 * bonus, 5), abs=1e-5)
