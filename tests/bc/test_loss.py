"""The cloning losses, against numbers worked by hand."""

import math

import pytest
import torch
from batches import batch_of, constant_policy
from networks import COLOR, MEMORY, VECTOR, policy_of
from pytest import approx

from bc.loss import cloning_loss
from bc.trainer import default_learning_rate
from demotools import ActionSpec, ObservationSpec


def test_the_loss_averages_squared_errors_and_masked_cross_entropies_and_skips_no_label():
    actions = ActionSpec(1, (3,))
    policy = constant_policy(actions, [1.5, 0, math.log(3), 50])  # It plays 1.5 / 3.
    masks = [[True, True, False]] * 2
    batch = batch_of(actions, continuous=[[0.7], [0.5]], discrete=[[1], [-1]], action_masks=masks)
    expected = (4.5 * 0.2**2 - math.log(0.75) + 0) / (2 * 2)
    assert cloning_loss(policy, batch).item() == approx(expected)


def test_a_clipped_mean_still_gets_a_gradient():
    policy = constant_policy(ActionSpec(1), [9])
    cloning_loss(policy, batch_of(ActionSpec(1), continuous=[[0.0]])).backward()
    assert policy.head.output.bias.grad.item() == approx(4.5 * 2 * 1 / 3)


def test_a_mixtures_loss_is_its_likelihood():
    policy = constant_policy(ActionSpec(1), [0], "mixture", components=2, min_std=0.1)
    head = policy.head
    head.offsets.bias.data[:] = torch.tensor([-1.5, 1.5])
    head.component_logits.bias.data[:] = torch.tensor([0, math.log(3)])
    head.cloning_log_std.data[:] = math.log(0.4)  # With the floor, a std of 0.5.
    likelihood = (0.25 * math.exp(-0.5 * 2**2) + 0.75 * 1) * 0.1 / 0.5
    loss = cloning_loss(policy, batch_of(ActionSpec(1), continuous=[[0.5]]))
    assert loss.item() == approx(-math.log(likelihood))


@pytest.mark.parametrize(
    ("sensor", "network", "steps", "rate"),
    [
        (VECTOR, {}, 3000, 1e-2),
        (VECTOR, {}, 1500, 5e-3),
        (VECTOR, {}, 10, 3e-3),
        (ObservationSpec((64,)), {}, 3000, 5e-3),
        (VECTOR, {"hidden_units": 256}, 3000, 5e-3),
        (VECTOR, MEMORY, 3000, 3e-3),
        (COLOR, {}, 3000, 1e-3),
    ],
)
def test_the_default_learning_rate(sensor, network, steps, rate):
    assert default_learning_rate(policy_of([sensor], **network), steps) == approx(rate)
