"""Each loss of PPO, SAC and curiosity, against numbers worked by hand."""

import math
from copy import deepcopy

import pytest
import torch
from batches import batch_of, constant_policy
from pytest import approx

from demotools import ActionSpec
from demotools.config.networks import NetworkSettings
from demotools.policy.categorical import Branches
from demotools.rl import ppo_losses, sac_losses
from demotools.rl.critics import TwinQNetwork, ValueNetwork
from demotools.rl.optimizer import Optimizer
from demotools.rl.rewards import curiosity

LOG = math.log
TWO_KEYS = ActionSpec(0, (2,))


def test_the_clipped_surrogate_has_no_gradient_past_the_clip_on_the_rewarded_side():
    log_ratios = torch.tensor([[1.5], [0.5], [1.5], [0.5], [1.1]]).log().requires_grad_()
    advantages = torch.tensor([2.0, 2, -2, -2, 1])
    surrogate, metrics = ppo_losses.clipped_surrogate(log_ratios, advantages, epsilon=0.2)
    assert surrogate.item() == approx((1.2 * 2 + 0.5 * 2 - 1.5 * 2 - 0.8 * 2 + 1.1) / 5, abs=1e-6)
    surrogate.backward()
    assert (5 * log_ratios.grad).ravel().tolist() == approx([0, 1, -3, 0, 1.1])
    assert metrics["Policy/Clip Fraction"] == approx(4 / 5)
    kl = 2 * (0.5 - LOG(1.5)) + 2 * (-0.5 - LOG(0.5)) + 0.1 - LOG(1.1)
    assert metrics["Policy/Approx KL"] == approx(kl / 5)


def test_ppos_loss_adds_the_surrogate_value_entropy_and_anchor_terms():
    policy, anchor = constant_policy(TWO_KEYS, [0, LOG(3)]), constant_policy(TWO_KEYS, [0, 0])
    critic = ValueNetwork(None, 1, signals=1)
    critic.head.bias.data[:] = 1
    batch = batch_of(TWO_KEYS, discrete=[[1], [0]], log_prob=[[LOG(0.5)], [LOG(0.25)]])
    weights = ppo_losses.Coefficients(epsilon=0.2, entropy=0.1, value=0.5, anchor=2)
    advantages, targets = torch.tensor([1.0, -2]), torch.tensor([[3.0], [1]])
    loss, _ = ppo_losses.ppo_loss(policy, critic, anchor, batch, advantages, targets, weights)

    surrogate, value_loss = (1.2 * 1 + 1 * -2) / 2, (4 + 0) / 2  # The ratios are 1.5 and 1.
    entropy = -0.25 * LOG(0.25) - 0.75 * LOG(0.75)
    kl = 0.5 * LOG(0.5 / 0.25) + 0.5 * LOG(0.5 / 0.75)
    assert loss.item() == approx(-surrogate + 0.5 * value_loss - 0.1 * entropy + 2 * kl)
    assert ppo_losses.critic_loss(policy, critic, batch, targets, 0.5)[0].item() == approx(1)


def test_explained_variance():
    returns = torch.tensor([[0.0, 0, 0, 5], [4, 4, 4, 5]])
    values = torch.tensor([[1.0, 7, 1, 0], [5, 7, 3, 1]])
    assert ppo_losses.explained_variance(values, returns).tolist() == [1, 0, 0.75, 0]


def test_rescaling_the_critic_changes_no_value():
    torch.manual_seed(0)
    critic, features = ValueNetwork(None, 3, 2), torch.randn(4, 3)
    critic.head.weight.data.normal_()
    before = critic.unstandardized(critic(features))
    targets = critic.rescale(500 + 80 * torch.randn(1000, 2), torch.zeros(1000, 2), 0.3)
    torch.testing.assert_close(critic.unstandardized(critic(features)), before, atol=1e-3, rtol=0)
    assert (targets.mean().item(), targets.std().item()) == approx((0, 1), abs=0.01)


def constant_q(policy, twins):
    """Each twin is [the state's term, then each choice's]."""
    critic = TwinQNetwork(policy.spec, policy.config, NetworkSettings(num_layers=0), signals=1)
    critic.weights[0].data.zero_()
    critic.biases[0].data[:, 0] = torch.tensor(twins)
    return critic


@pytest.fixture
def sac():
    """The policy plays 1 three times in four, so the twins expect 1 + 3 = 4 and 2 + 1 = 3."""
    policy = constant_policy(TWO_KEYS, [0, LOG(3)], squash="tanh")
    return policy, constant_q(policy, [[1.0, 0, 4], [2, 4, 0]])


def test_td_targets_take_the_lower_twin_and_a_centered_entropy_bonus(sac):
    # The second step leads to a state that allows only choice 0: no entropy, and a Q of 1.
    masks = [[True, True], [True, False], [True, True]]
    batch = batch_of(TWO_KEYS, discrete=[[0]] * 3, next_action_masks=masks)
    rewards, discounts = torch.tensor([[1.0], [1], [7]]), torch.tensor([[0.9], [0.9], [0]])
    targets = sac_losses.td_targets(*sac, batch, rewards, discounts, torch.tensor([5, 0.3]))
    bonus = 0.3 * (-0.25 * LOG(0.25) - 0.75 * LOG(0.75))
    expected = [1 + 0.9 * (3 + bonus / 3), 1 + 0.9 * (1 - 2 * bonus / 3), 7]
    assert targets.ravel().tolist() == approx(expected)


def test_sacs_critic_loss(sac):
    inputs = torch.zeros(2, 1), torch.zeros(2, 0), torch.eye(2)  # Q1 is 1 and 5; Q2 is 6 and 2.
    loss, q, metrics = sac_losses.critic_loss(sac[1](*inputs), torch.tensor([[2.0], [2]]))
    assert (metrics["Losses/Q1 Loss"], metrics["Losses/Q2 Loss"]) == (2.5, 4)
    assert (loss.item(), q.item()) == (6.5, 3.5)


@pytest.mark.parametrize("reuses_terms", [False, True])
def test_sacs_actor_loss_anchors_in_units_of_q(sac, reuses_terms):
    anchor, batch = constant_policy(TWO_KEYS, [0, 0], squash="tanh"), batch_of(TWO_KEYS)
    rest = torch.zeros(1, 1), torch.ones(1), torch.tensor([5, 0.3])
    terms = sac[1].terms(rest[0], torch.zeros(1, 0)) if reuses_terms else None
    loss, entropies, _ = sac_losses.actor_loss(*sac, anchor, batch, *rest, 0.5, terms)
    entropy = -0.25 * LOG(0.25) - 0.75 * LOG(0.75)
    kl = 0.5 * LOG(0.5 / 0.25) + 0.5 * LOG(0.5 / 0.75)
    assert entropies.ravel().tolist() == approx([0, entropy])
    assert loss.item() == approx(-(3 + 0.3 * entropy) + 0.5 * 3 * kl)


def test_a_coefficient_rises_while_its_entropy_is_below_a_target_of_allowed_choices_only():
    masks = torch.tensor([[True, True, True], [True, False, False]])
    targets = sac_losses.target_entropies(Branches(ActionSpec(2, (3,))), masks, 2, 0.2)
    assert targets.ravel().tolist() == approx([-2, 0.2 * LOG(3), -2, 0])
    entropies = torch.tensor([[-3.0, 1], [-5, 0]])
    gradient = sac_losses.entropy_coefficient_gradient(entropies, targets)
    assert gradient.tolist() == approx([-2, (1 - 0.2 * LOG(3)) / 2])


def test_sacs_continuous_entropy_is_that_of_the_squashed_sample():
    policy = constant_policy(ActionSpec(2), [0.3, -0.5], squash="tanh")
    torch.manual_seed(0)
    action = sac_losses.soft_action(policy([torch.zeros(6, 1)], torch.ones(6, 0, dtype=bool)))
    normal = torch.distributions.Normal(torch.tensor([0.3, -0.5]), 1)
    squashed = torch.distributions.TransformedDistribution(
        normal, torch.distributions.TanhTransform()
    )
    expected = -squashed.log_prob(action.continuous).sum(dim=1, keepdim=True)
    torch.testing.assert_close(action.entropies, expected, atol=1e-3, rtol=0)


def test_q_under_probabilities_is_the_mean_over_joint_choices():
    actions = ActionSpec(1, (2, 2))
    policy, state = constant_policy(actions, [0] * 5), (torch.randn(1, 1), torch.randn(1, 1))
    critic = TwinQNetwork(policy.spec, policy.config, NetworkSettings(), signals=2)
    first, second = [0.25, 0.75], [0.6, 0.4]
    expected = sum(
        first[i] * second[j] * critic(*state, Branches(actions).one_hot(torch.tensor([[i, j]])))
        for i in range(2)
        for j in range(2)
    )
    torch.testing.assert_close(critic(*state, torch.tensor([first + second])), expected)


def test_curiositys_losses():
    actions = ActionSpec(1, (2,))
    batch, branches = batch_of(actions, continuous=[[0.5]], discrete=[[1]]), Branches(actions)
    features = torch.tensor([[1.0]]), torch.tensor([[4.0]])

    def total(inputs):
        return inputs.sum(dim=1, keepdim=True)

    def guess(inputs):
        return torch.tensor([[-0.5, 0, LOG(3)]])

    assert (
        curiosity.forward_errors(total, branches, batch, *features).item() == 0.5 * (2.5 - 4) ** 2
    )
    assert curiosity.inverse_loss(guess, branches, batch, *features).item() == approx(1 - LOG(0.75))


def test_an_optimizer_steps_only_its_own_parameters_and_resumes_exactly():
    def train(steps, start=1.0, state=None):
        own, other = (torch.nn.Parameter(torch.tensor([value])) for value in (start, 2.0))
        optimizer = Optimizer({"own": own})
        optimizer.load_state_dict(state or optimizer.state_dict())
        for _ in range(steps):
            optimizer.minimize((own * other).square().sum(), 0.25)
        assert (other.item(), other.grad) == (2, None)
        return own.item(), optimizer.state_dict()

    assert train(1)[0] == approx(0.75)  # Adam's first step is the learning rate.
    assert train(2, *train(2))[0] == train(4)[0] != train(2, train(2)[0])[0]
    damaged = train(1)[1]
    damaged["_extra_state"]["own"]["exp_avg"] = torch.zeros(0)
    with pytest.raises(RuntimeError, match="does not fit"):
        train(1, state=damaged)


def test_the_optimizer_takes_the_steps_of_torchs_adamw():
    ours = torch.nn.Linear(3, 2)
    theirs, inputs = deepcopy(ours), torch.randn(5, 3)
    optimizer = Optimizer({"layer": ours}, weight_decay=0.1)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1)
    for _ in range(5):
        optimizer.minimize(ours(inputs).square().sum(), 0.01)
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
