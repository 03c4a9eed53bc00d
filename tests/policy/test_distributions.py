import math

import numpy as np
import pytest
import torch
from batches import constant_policy
from networks import MIXTURE, VECTOR, policy_of
from torch import distributions

from demotools import ActionSpec, BehaviorSpec, ObservationSpec
from demotools.policy.categorical import Branches, MultiCategorical
from demotools.policy.heads.gaussian import HybridDistribution
from demotools.policy.heads.squashing import Clip
from demotools.policy.normalizer import Normalizer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def distribution(mean, logits, masks, branches):
    choices = MultiCategorical(logits, masks, Branches(ActionSpec(0, branches)))
    return HybridDistribution(mean, torch.full((mean.shape[1],), -0.5), choices, Clip())


@pytest.mark.parametrize(("continuous", "branches"), [(2, ()), (0, (3,)), (2, (3, 1, 2))])
def test_log_probs_and_entropy_agree_with_torch(continuous, branches):
    mean, logits = torch.randn(5, continuous), torch.randn(5, sum(branches))
    hybrid = distribution(mean, logits, torch.ones_like(logits, dtype=torch.bool), branches)
    action, normal = hybrid.sample(), distributions.Normal(mean, math.exp(-0.5))
    log_probs = [normal.log_prob(action.raw_continuous)]
    entropy = normal.entropy().mean(dim=1) if continuous else 0
    for branch, columns in enumerate(ActionSpec(0, branches).branch_slices):
        categorical = distributions.Categorical(logits=logits[:, columns])
        log_probs.append(categorical.log_prob(action.discrete[:, branch])[:, None])
        entropy = entropy + categorical.entropy()
    actual = hybrid.log_prob(action.raw_continuous, action.discrete)
    torch.testing.assert_close(actual, torch.cat(log_probs, dim=1))
    torch.testing.assert_close(hybrid.entropy(), entropy)


def test_a_mixtures_log_prob_agrees_with_torch():
    policy = policy_of([VECTOR], ActionSpec(2), MIXTURE)
    mixture = policy([torch.randn(6, 5)], torch.ones(6, 0, dtype=torch.bool))
    components = distributions.Normal(mixture.means, mixture.log_std.exp())
    expected = distributions.MixtureSameFamily(
        distributions.Categorical(logits=mixture.log_weights),
        distributions.Independent(components, 1),
    )
    action = mixture.sample()
    actual = mixture.log_prob(action.raw_continuous, action.discrete)
    torch.testing.assert_close(actual[:, 0], expected.log_prob(action.raw_continuous))
    assert not mixture.divergence(mixture).any()


def test_samples_follow_the_probabilities_among_allowed_choices():
    logits = torch.tensor([50.0, 0, math.log(3), 1, 2]).expand(20_000, -1)
    masks = torch.tensor([False, True, True, False, False]).expand(20_000, -1)
    hybrid = distribution(torch.zeros(20_000, 0), logits, masks, (3, 2))
    shares = hybrid.sample().discrete[:, 0].bincount() / 20_000
    assert shares[0] == 0
    assert shares[2] == pytest.approx(0.75, abs=0.015)
    assert hybrid.mode().discrete[0, 0] == 2
    assert hybrid.entropy().isfinite().all()  # Although the second branch allows nothing.


@pytest.mark.parametrize(("squash", "played"), [("clip", [0.5, -1]), ("tanh", np.tanh([1.5, -4]))])
def test_a_deterministic_action_is_squashed_like_a_sampled_one(squash, played):
    policy = constant_policy(ActionSpec(2), [1.5, -4], squash=squash)
    action = policy([torch.zeros(1, 1)], torch.ones(1, 0, dtype=torch.bool)).mode()
    assert action.continuous[0].tolist() == pytest.approx(played)


def test_normalization_matches_the_whole_data_and_clips_at_five():
    normalizer = Normalizer(BehaviorSpec((ObservationSpec((1,)),) * 2, ActionSpec(1)), True)
    varying, constant = 1000 + 3 * torch.randn(300, 1), torch.full((300, 1), 7.0)
    for rows in (slice(0, 1), slice(1, 40), slice(40, 300)):
        normalizer.update([varying[rows], constant[rows]])
    expected = (varying - varying.mean()) / varying.std(correction=0)
    actual = normalizer([varying, constant]).vector[:, :1]
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    assert normalizer([torch.tensor([[1e6]]), torch.tensor([[7.5]])]).vector.tolist() == [[5, 0.5]]
