"""SAC's losses for hybrid actions, as pure functions of modules and a batch.

Entropies and their coefficients have one column for all continuous actions, then one per branch.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from demotools.policy.categorical import Branches
from demotools.policy.heads.gaussian import HybridDistribution
from demotools.policy.policy import Policy
from demotools.rl.batch import CRITIC, Batch, PolicyInputs, next_obs, obs
from demotools.rl.critics import TwinQNetwork
from demotools.rl.metrics import Metrics


class SoftAction(NamedTuple):
    continuous: Tensor  # A reparameterized sample.
    probabilities: Tensor  # Of every choice.
    entropies: Tensor  # [N, 1 + branches]


def soft_action(distribution: HybridDistribution) -> SoftAction:
    choices = distribution.choices
    if not distribution.mean.shape[1]:  # It only saves time.
        entropies = nn.functional.pad(choices.entropy(), (1, 0))
        return SoftAction(distribution.mean, choices.log_probs.exp(), entropies)
    raw = distribution.rsample()
    log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))  # Of tanh.
    log_prob = (distribution.continuous_log_prob(raw) - log_slope).sum(dim=1, keepdim=True)
    entropies = torch.cat([-log_prob, choices.entropy()], dim=1)
    return SoftAction(distribution.squash(raw), choices.log_probs.exp(), entropies)


def critic_features(policy: Policy, critic: TwinQNetwork, inputs: PolicyInputs) -> Tensor:
    return critic.backbone(policy.normalizer(inputs.sensors), inputs.recurrent)[0]


@torch.no_grad()
def td_targets(
    policy: Policy,
    target_critic: TwinQNetwork,
    batch: Batch,
    rewards: Tensor,
    discounts: Tensor,
    entropy_coefficients: Tensor,
) -> Tensor:
    """[N, signals], as are `rewards` and `discounts`."""
    action = soft_action(policy(*next_obs(batch)))
    features = critic_features(policy, target_critic, next_obs(batch, CRITIC))
    next_q = target_critic(features, action.continuous, action.probabilities).amin(dim=0)
    bonus = action.entropies @ entropy_coefficients
    # Centered, or it would be a survival bonus (or penalty, where entropy is negative).
    return rewards + discounts * (next_q + (bonus - bonus.mean())[:, None])


def critic_loss(q: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Metrics]:
    """From the twins' Q of the actions taken: the loss, each signal's mean Q, and metrics."""
    losses = 0.5 * (q - targets).square().mean(dim=(1, 2))
    first, second = losses.detach()
    metrics = {
        "Losses/Q1 Loss": first,
        "Losses/Q2 Loss": second,
        "Losses/Value Loss": (first + second) / 2,
    }
    return losses.sum(), q.detach().mean(dim=(0, 1)), metrics


def actor_loss(
    policy: Policy,
    critic: TwinQNetwork,
    anchor_policy: Policy,
    batch: Batch,
    features: Tensor,
    signal_shares: Tensor,
    entropy_coefficients: Tensor,
    anchor_weight: float,
    known_terms: Tensor | None = None,
) -> tuple[Tensor, Tensor, Metrics]:
    """The loss, the policy's entropies, and metrics. `features` are the critic's.

    Without continuous actions, the `known_terms` of the critic's own update serve again.
    """
    distribution = policy(*obs(batch))
    action = soft_action(distribution)
    terms = critic.terms(features, action.continuous) if known_terms is None else known_terms
    q = (critic.weighed(terms, action.probabilities) @ signal_shares).amin(dim=0)
    loss = -(q + action.entropies @ entropy_coefficients).mean()
    entropies = action.entropies.detach()
    metrics = {"Losses/Policy Loss": loss, "Policy/Entropy": entropies.sum(dim=1).mean()}
    if anchor_weight:
        anchor_loss = distribution.divergence(anchor_policy(*obs(batch))).mean()
        # In units of Q, so that it holds alike under any scale of reward.
        loss = loss + anchor_weight * q.detach().square().mean().sqrt() * anchor_loss
        metrics["Losses/Anchor Loss"] = anchor_loss
    return loss, entropies, metrics


def entropy_coefficient_gradient(entropies: Tensor, targets: Tensor) -> Tensor:
    """By their logarithms. A coefficient falls while its entropy is above the target."""
    return (entropies - targets).mean(dim=0)


def target_entropies(
    branches: Branches, masks: Tensor, continuous_size: int, discrete_share: float
) -> Tensor:
    # Of the allowed choices only: a target that a mask puts out of reach would raise its
    # coefficient without end.
    allowed = branches.sum(masks.float()).clamp_min(1)
    return nn.functional.pad(discrete_share * allowed.log(), (1, 0), value=-float(continuous_size))
