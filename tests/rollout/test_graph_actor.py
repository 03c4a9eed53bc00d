"""Acting through the graph, against the policy's own forward pass."""

import numpy as np
import pytest
import torch
from networks import BUILDS, VECTOR, decisions, policy_of

from demotools.policy.recurrent import RecurrentState
from demotools.rollout.policy_actor import GraphActor, PolicyActor, actor_for

RELU = {"extra": {"encoder": {"type": "default", "activation": "relu"}}}
PLAIN = ["continuous", "discrete", "odd vectors", "sac", "memory", "goal", "everything"]


def built(name):
    sensors, options = BUILDS.get(name, ([VECTOR], RELU))
    return policy_of(sensors, **options)


@pytest.mark.parametrize("name", [*BUILDS, "relu"])
def test_the_likeliest_actions_are_the_policys_as_its_weights_change(name):
    policy = built(name)
    actors = actor_for(policy, True, is_trained_on=True), PolicyActor(policy, True)
    assert isinstance(actors[0], GraphActor)
    for seed in range(3):
        for weights in policy.state_dict().values():
            weights += (0.01 * torch.rand(weights.shape)).to(weights.dtype)
        actors[0].refresh()
        ours, reference = (actor.act(decisions(policy.spec, 7, seed)) for actor in actors)
        np.testing.assert_allclose(ours.continuous, reference.continuous, atol=1e-4)
        np.testing.assert_array_equal(ours.discrete, reference.discrete)


@pytest.mark.parametrize("name", PLAIN)
def test_samples_follow_the_policy_and_carry_its_log_probabilities(name):
    policy = built(name)
    asked = decisions(policy.spec, 100 if name == "everything" else 3000)
    actor = actor_for(policy, False, np.random.default_rng(0), is_trained_on=True)
    output = actor.step(asked)
    actor.fill_log_probs()
    recurrent = RecurrentState(torch.tensor(output.lstm_state)) if policy.lstm_size else None
    sensors = list(map(torch.tensor, asked.observations))
    raw, discrete = (
        torch.tensor(output.raw_continuous),
        torch.tensor(output.actions.discrete).long(),
    )
    with torch.no_grad():
        expected = policy(sensors, torch.tensor(asked.action_masks), recurrent)
        np.testing.assert_allclose(output.log_prob, expected.log_prob(raw, discrete), atol=2e-3)
        np.testing.assert_allclose(output.actions.continuous, expected.squash(raw), atol=1e-6)
        tolerance = 3 / len(raw) ** 0.5
        noise = (raw - expected.mean) / expected.log_std.exp()
        np.testing.assert_allclose(noise.square().mean(dim=0).sqrt(), 1, atol=tolerance)
        shares = policy.head.branches.one_hot(discrete) - expected.choices.log_probs.exp()
        np.testing.assert_allclose(shares.mean(dim=0), 0, atol=tolerance / 2)


def test_a_seed_gives_the_same_samples_and_each_step_new_ones():
    policy = built("continuous")
    asked = decisions(policy.spec, 5)
    first, second = (actor_for(policy, False, np.random.default_rng(0)) for _ in range(2))
    actions = first.act(asked).continuous
    assert np.array_equal(actions, second.act(asked).continuous)
    assert not np.array_equal(actions, first.act(asked).continuous)
