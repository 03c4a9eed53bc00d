"""The cloning losses, against numbers worked by hand."""

import math

import pytest
import torch
from batches import cloning_batch, constant_policy
from networks import COLOR, MEMORY, VECTOR, policy_of
from pytest import approx

from bc.loss import cloning_loss
from bc.trainer import default_learning_rate
from demotools import ActionSpec, BehaviorSpec, ObservationSpec
from demotools.policy.config import PolicyConfig
from demotools.policy.policy import Policy


def test_the_loss_averages_squared_errors_and_masked_cross_entropies_and_skips_no_label():
    actions = ActionSpec(1, (3,))
    policy = constant_policy(actions, [1.5, 0, math.log(3), 50])  # It plays 1.5 / 3.
    masks = [[True, True, False]] * 2
    batch = cloning_batch(
        actions, continuous=[[0.7], [0.5]], discrete=[[1], [-1]], action_masks=masks
    )
    expected = (4.5 * 0.2**2 - math.log(0.75) + 0) / (2 * 2)
    assert cloning_loss(policy, batch).item() == approx(expected)


def test_a_clipped_mean_still_gets_a_gradient():
    policy = constant_policy(ActionSpec(1), [9])
    cloning_loss(policy, cloning_batch(ActionSpec(1), continuous=[[0.0]])).backward()
    assert policy.head.output.bias.grad.item() == approx(4.5 * 2 * 1 / 3)


def test_a_mixtures_loss_is_its_likelihood():
    policy = constant_policy(ActionSpec(1), [0], "mixture", components=2, min_std=0.1)
    head = policy.head
    head.offsets.bias.data[:] = torch.tensor([-1.5, 1.5])
    head.component_logits.bias.data[:] = torch.tensor([0, math.log(3)])
    head.cloning_log_std.data[:] = math.log(0.4)  # With the floor, a std of 0.5.
    likelihood = (0.25 * math.exp(-0.5 * 2**2) + 0.75 * 1) * 0.1 / 0.5
    loss = cloning_loss(policy, cloning_batch(ActionSpec(1), continuous=[[0.5]]))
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


def blind_policy(actions, **head):
    config = PolicyConfig(network={"num_layers": 0}, action_head=head)
    return Policy(BehaviorSpec((ObservationSpec((1,)),), actions), config)


def test_the_keys_loss_labels_an_axis_with_its_nearest_level():
    actions = ActionSpec(1, (2,))
    policy = blind_policy(actions, type="keys", levels=[[-1, 0, 1]])
    policy.head.logits.bias.data[:] = torch.tensor([1.0, 1, 2, 1, 4]).log()
    loss = cloning_loss(policy, cloning_batch(actions, continuous=[[0.7]], discrete=[[0]]))
    assert loss.item() == approx(-(math.log(0.5) + math.log(0.2)) / 2)


def test_mostly_the_nearest_candidate_chunk_learns():
    policy = blind_policy(ActionSpec(1), type="chunks", horizon=2, n_action_steps=1, candidates=2)
    policy.head.plans.bias.data[:] = torch.tensor([0.4, 0.2, -0.5, -0.5])
    policy.head.candidate_logits.bias.data[:] = torch.tensor([0, math.log(3)])
    batch = cloning_batch(ActionSpec(1), continuous=[[0.5]], chunk=[[[0.5], [0.5]]])
    expected = 0.95 * 0.2 + 0.05 * (0.2 + 1) / 2 - 0.1 * math.log(0.25)
    assert cloning_loss(policy, batch).item() == approx(expected)
