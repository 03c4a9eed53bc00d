"""PPO's losses, as pure functions of modules and a batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demotools.policy.heads.base import ActionDistribution
from demotools.policy.policy import Policy
from demotools.rl.batch import CRITIC, Batch, PolicyInputs, obs
from demotools.rl.critics import ValueNetwork
from demotools.rl.metrics import Metrics

MAX_LOG_RATIO = 10  # Keeps a ratio finite.


class Coefficients(NamedTuple):
    epsilon: float
    entropy: float
    value: float
    anchor: float = 0.0


def ppo_loss(
    policy: Policy,
    critic: ValueNetwork,
    anchor_policy: Policy,
    batch: Batch,
    advantages: Tensor,
    value_targets: Tensor,
    coefficients: Coefficients,
) -> tuple[Tensor, Metrics]:
    if critic.backbone is None:
        features = policy.features(batch.observations, obs(batch).recurrent)
        distribution, values = policy.distribution(features, batch.action_masks), critic(features)
    else:
        distribution = policy(*obs(batch))
        values = standardized_values(policy, critic, obs(batch, CRITIC))
    value_loss = nn.functional.mse_loss(values, value_targets)
    loss, metrics = policy_loss(distribution, anchor_policy, batch, advantages, coefficients)
    return coefficients.value * value_loss + loss, {"Losses/Value Loss": value_loss, **metrics}


def policy_loss(
    distribution: ActionDistribution,
    anchor_policy: Policy,
    batch: Batch,
    advantages: Tensor,
    coefficients: Coefficients,
) -> tuple[Tensor, Metrics]:
    log_ratios = distribution.log_prob(batch.raw_continuous, batch.discrete) - batch.log_prob
    surrogate, logged = clipped_surrogate(log_ratios, advantages, coefficients.epsilon)
    entropy = distribution.entropy().mean()
    loss, metrics = (
        -surrogate - coefficients.entropy * entropy,
        {"Policy/Entropy": entropy, **logged},
    )
    if coefficients.anchor:
        anchor_loss = distribution.divergence(anchor_policy(*obs(batch))).mean()
        loss, metrics["Losses/Anchor Loss"] = loss + coefficients.anchor * anchor_loss, anchor_loss
    return loss, metrics


def clipped_surrogate(
    log_ratios: Tensor, advantages: Tensor, epsilon: float
) -> tuple[Tensor, Metrics]:
    """The objective, from [N, K] log ratios and [N] advantages.

    Each action dimension has its own ratio, as in ML-Agents, to which users' epsilon is tuned.
    """
    ratios = log_ratios.clamp_max(MAX_LOG_RATIO).exp()
    clipped = ratios.clamp(1 - epsilon, 1 + epsilon)
    surrogate = torch.minimum(ratios * advantages[:, None], clipped * advantages[:, None]).mean()
    with torch.no_grad():
        return surrogate, {
            "Losses/Policy Loss": surrogate.abs(),
            "Policy/Approx KL": (ratios - 1 - log_ratios).sum() / len(ratios),
            "Policy/Clip Fraction": (ratios != clipped).sum() / ratios.numel(),
        }


def critic_loss(
    policy: Policy, critic: ValueNetwork, batch: Batch, value_targets: Tensor, weight: float
) -> tuple[Tensor, Metrics]:
    """For updates that leave the policy as it is, even where the critic shares its backbone."""
    values = standardized_values(policy, critic, obs(batch, CRITIC))
    value_loss = nn.functional.mse_loss(values, value_targets)
    return weight * value_loss, {"Losses/Value Loss": value_loss}


def standardized_values(policy: Policy, critic: ValueNetwork, inputs: PolicyInputs) -> Tensor:
    if critic.backbone is None:
        return critic(policy.features(inputs.sensors, inputs.recurrent).detach())
    return critic(critic.backbone(policy.normalizer(inputs.sensors), inputs.recurrent)[0])


def explained_variance(values: Tensor, returns: Tensor) -> Tensor:
    """Per signal: 1 is a perfect critic, and 0 is no better than a constant."""
    variance = returns.var(dim=0, correction=0)
    return torch.where(variance > 0, 1 - (returns - values).var(dim=0, correction=0) / variance, 0)
