"""The residual trainer's losses, against numbers worked by hand."""

import math

import pytest
import torch

from demotools import ActionSpec
from demotools.policy.config import ResidualConfig
from demotools.policy.residual_actor import ResidualActor
from demotools.rl import residual_losses
from demotools.rl.critics import TwinQ
from demotools.rl.n_step import NStepBatch

SPEC = ActionSpec(1, (2,))
INPUTS, MASKS = torch.tensor([[0.0, 0.5, 1, 0]]), torch.ones(1, 2, dtype=bool)  # The base chose 0.
BATCH = NStepBatch(
    INPUTS, MASKS, None, None, torch.tensor([[1.0]]), torch.tensor([[0.5]]), INPUTS, MASKS
)


def actor(correction=0.0, logit_of_1=0.0):
    own = ResidualActor(ResidualConfig(other_choice_rate=0.25), SPEC, context_size=1)
    own.output.bias.data[:] = torch.tensor([4 * math.atanh(correction / 4), 0, logit_of_1])
    return own


def critic():
    """The twins are 3 and 5 times the correction, plus 8 for choice 1."""
    twins = TwinQ(4, SPEC, [], signals=1, layer_norm=False)
    twins.weights[0].data.zero_()[:, 4, 0] = torch.tensor([3.0, 5])
    twins.biases[0].data.zero_()[:, :, 2] = 8
    return twins


def test_the_target_takes_the_lower_twin_and_the_mean_over_choices():
    target = residual_losses.td_targets(actor(2), critic(), BATCH, smoothing=0)
    assert target.item() == pytest.approx(1 + 0.5 * (3 * 2 + 0.25 * 8))


def test_the_actor_gains_q_and_pays_for_leaving_the_anchor():
    moved = actor(2, logit_of_1=math.log(3))  # Now an even choice.
    loss, _ = residual_losses.actor_loss(moved, actor(), critic(), BATCH, torch.ones(1), 0.1, 10)
    kl = 0.5 * math.log(0.5 / 0.75) + 0.5 * math.log(0.5 / 0.25)
    assert loss.item() == pytest.approx(0.1 * (2**2 / 2 + 10 * kl) - (4 * 2 + 0.5 * 8))
