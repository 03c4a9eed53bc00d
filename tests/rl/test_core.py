import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions

from demotools import ActionBuffers, ActionSpec, BehaviorSpec, ObservationSpec
from demotools.config.behavior import NetworkSettings
from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.policy.distributions import Branches, HybridDistribution
from demotools.policy.normalizer import Inputs
from demotools.policy.policy import ActionInfo, Architecture, Policy
from demotools.policy.sampler import quick_sampler
from demotools.rl.advantages import generalized_advantages
from demotools.rl.batch import concatenate
from demotools.rl.critics import TwinQNetwork, ValueHeads
from demotools.rl.optimizer import Adam
from demotools.rl.schedules import scheduled
from demotools.rollout.agent_processor import Collector


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def spec(continuous=1, branches=(), sizes=(2,)):
    return BehaviorSpec(
        tuple(ObservationSpec((n,)) for n in sizes), ActionSpec(continuous, branches)
    )


def architecture(squash, learned_squash=None, **network):
    settings = NetworkSettings(**{"hidden_units": 8, "num_layers": 1} | network)
    return Architecture(settings, squash, learned_squash or squash)


def distribution(mean, logits, masks, branches):
    log_std = torch.full((mean.shape[1],), -0.5)
    return HybridDistribution(
        mean, log_std, logits, masks, Branches(ActionSpec(mean.shape[1], branches))
    )


@pytest.mark.parametrize(("continuous", "branches"), [(2, ()), (0, (3,)), (2, (3, 1, 2))])
def test_log_probs_and_entropy_agree_with_torch(continuous, branches):
    mean, logits = torch.randn(5, continuous), torch.randn(5, sum(branches))
    hybrid = distribution(mean, logits, torch.ones_like(logits, dtype=torch.bool), branches)
    action = hybrid.sample()
    log_probs, normal = hybrid.log_probs(action), distributions.Normal(mean, math.exp(-0.5))
    torch.testing.assert_close(log_probs.continuous, normal.log_prob(action.continuous))
    entropy = normal.entropy().mean() if continuous else 0
    for branch, columns in enumerate(ActionSpec(0, branches).branch_slices):
        categorical = distributions.Categorical(logits=logits[:, columns])
        torch.testing.assert_close(
            log_probs.discrete[:, branch], categorical.log_prob(action.discrete[:, branch])
        )
        entropy = entropy + categorical.entropy().mean()
    torch.testing.assert_close(hybrid.mean_entropy(), entropy)


def test_samples_follow_the_probabilities_among_allowed_choices():
    logits = torch.tensor([50.0, 0, math.log(3), 1, 2]).expand(20_000, -1)
    masks = torch.tensor([False, True, True, False, False]).expand(20_000, -1)
    hybrid = distribution(torch.zeros(20_000, 0), logits, masks, (3, 2))
    shares = hybrid.sample().discrete[:, 0].bincount() / 20_000
    assert shares[0] == 0
    assert shares[2] == pytest.approx(0.75, abs=0.015)
    assert hybrid.mode().discrete[0, 0] == 2
    assert hybrid.mean_entropy().isfinite()  # Although the second branch allows nothing.


@pytest.mark.parametrize(("squash", "played"), [("clip", [0.5, -1]), ("tanh", np.tanh([1.5, -4]))])
def test_a_deterministic_action_is_squashed_like_a_sampled_one(squash, played):
    policy = Policy(spec(2), architecture(squash))
    policy.head.bias.data[:] = torch.tensor([1.5, -4])
    decisions = DecisionSteps(
        np.arange(1), [np.zeros((1, 2), "f4")], np.zeros(1), np.ones((1, 0), bool)
    )
    assert policy.get_action(decisions, deterministic=True).actions.continuous[0] == pytest.approx(
        played
    )


def test_tanh_log_probs_agree_with_torch():
    policy = Policy(spec(2), architecture("tanh"))
    hybrid = policy([torch.randn(6, 2)], torch.ones(6, 0, dtype=torch.bool))
    raw, normal = (
        hybrid.sample_continuous(),
        distributions.Normal(hybrid.mean, hybrid.log_std.exp()),
    )
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    torch.testing.assert_close(
        policy.squashed_log_probs(hybrid, raw), squashed.log_prob(raw.tanh()), atol=1e-3, rtol=0
    )


def test_normalization_matches_the_whole_data_and_clips_at_five():
    inputs = Inputs(spec(sizes=(1, 1)), normalize=True)
    varying, constant = 1000 + 3 * torch.randn(300, 1), torch.full((300, 1), 7.0)
    for rows in (slice(0, 1), slice(1, 40), slice(40, 300)):
        inputs.observe([varying[rows], constant[rows]])
    expected = (varying - varying.mean()) / varying.std(correction=0)
    torch.testing.assert_close(inputs([varying, constant])[0][:, :1], expected, atol=1e-3, rtol=0)
    assert inputs([torch.tensor([[1e6]]), torch.tensor([[7.5]])])[0].tolist() == [[5, 0.5]]


def test_rescaling_the_critic_changes_no_value():
    critic, features = ValueHeads(3, 2), torch.randn(4, 3)
    critic.head.weight.data.normal_()
    before = critic(features)
    targets = critic.rescale(500 + 80 * torch.randn(1000, 2), torch.zeros(1000, 2))
    torch.testing.assert_close(critic(features), before, atol=1e-3, rtol=0)
    assert (targets.mean().item(), targets.std().item()) == pytest.approx((0, 1), abs=0.01)


def test_q_under_probabilities_is_the_mean_over_joint_choices():
    actions = ActionSpec(1, (2, 2))
    critic, state = (
        TwinQNetwork(spec(1, (2, 2), sizes=(3,)), 2, NetworkSettings()),
        (torch.randn(1, 3), torch.randn(1, 1)),
    )
    first, second = [0.25, 0.75], [0.6, 0.4]
    expected = sum(
        first[i] * second[j] * critic(*state, Branches(actions).one_hot(torch.tensor([[i, j]])))
        for i in range(2)
        for j in range(2)
    )
    torch.testing.assert_close(critic(*state, torch.tensor([first + second])), expected)


def test_adam_agrees_with_torch():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).view(2, 3)) for _ in range(2))
    optimizer, reference = Adam([ours], 0.1), torch.optim.AdamW([theirs], lr=0.05, weight_decay=0.1)
    for _ in range(5):
        optimizer.minimize(ours.T.sin().sum(), 0.05)
        reference.zero_grad()
        theirs.T.sin().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.integers(-5, 5)), min_size=1),
    st.integers(1, 6),
)
def test_advantages_agree_with_a_plain_loop(steps, horizon):
    agents, ended, errors = map(np.array, zip(*steps, strict=True))
    expected = np.zeros(len(steps))
    for agent in set(agents):
        segment = []
        for row in np.flatnonzero(agents == agent):
            segment.append(row)
            for age, earlier in enumerate(reversed(segment)):
                expected[earlier] += 0.9**age * errors[row]
            if ended[row] or len(segment) == horizon:
                segment = []
    actual = generalized_advantages(
        horizon, errors[:, None].astype(float), agents, ended, np.array([0.9])
    )
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-9)


def test_schedules():
    assert [scheduled("linear", 0.3, 0.1, step, 100) for step in (0, 50, 200)] == pytest.approx(
        [0.3, 0.2, 0.1]
    )
    assert scheduled("constant", 0.3, 0.1, 50, 100) == 0.3
    assert scheduled("linear", 0, 1e-5, 50, 100) == 0


def test_the_collector_follows_agents_that_skip_leave_and_return():
    collector = Collector("Task", itertools.count())

    def columns(seen):
        values = np.array(list(seen.values()), "f4")
        return np.array(list(seen), int), [values[:, None]], values

    def step(deciding, ending=None):
        """Each agent's observation is also its reward, and its action is the negative."""
        ids, observations, rewards = columns(deciding)
        decisions = DecisionSteps(ids, observations, rewards, np.ones((len(ids), 0), bool))
        done = collector.complete(
            Steps(decisions, ending and TerminalSteps(*columns(ending), np.array([True])))
        )
        actions = ActionBuffers(-observations[0], np.zeros((len(ids), 0), "i4"))
        collector.remember(
            decisions, ActionInfo(actions, actions.continuous, actions.continuous[:, :0])
        )
        if not done:
            return []
        done = concatenate(done)
        parts = done.observations[0], done.continuous, done.next_observations[0]
        return np.column_stack([*parts, done.truncated, done.episodes]).tolist()

    assert step({70: 1, 5: 2}) == []
    assert step({5: 3, 900: 4}) == [[2, -2, 3, False, 1]]
    assert step({70: 6, 900: 7}, ending={70: 5}) == [[1, -1, 5, True, 0], [4, -4, 7, False, 2]]
    assert step({70: 8}, ending={123: 0}) == [[6, -6, 8, False, 3]]
    assert collector.outcomes == [(5, 1, 5, True)]


@pytest.mark.parametrize("squash", ["clip", "tanh"])
def test_the_quick_sampler_draws_as_the_policy_does_and_follows_its_training(squash):
    policy = Policy(
        spec(2, (3, 2), sizes=(2, 1)), architecture(squash, "clip", num_layers=2, normalize=True)
    )
    sample = quick_sampler(policy)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.normal_(std=0.4)
    policy.inputs.observe([3 * torch.randn(9, 2) + 1, torch.randn(9, 1)])
    count = 20_000
    observations = [np.tile(np.float32(row), (count, 1)) for row in ([40, -1], [0.5])]
    masks = np.tile([True, False, True, True, True], (count, 1))
    decisions = DecisionSteps(np.arange(count), observations, np.zeros(count), masks)

    def moments(info):
        columns = np.hstack([info.actions.continuous, info.actions.discrete])
        return np.stack([columns.mean(axis=0), columns.std(axis=0)])

    quick = sample(decisions)
    np.testing.assert_allclose(moments(quick), moments(policy.get_action(decisions)), atol=0.03)
    assert set(quick.actions.discrete[:, 0]) == {0, 2}
