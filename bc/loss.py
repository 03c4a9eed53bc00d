"""The cloning loss."""

from torch import Tensor

from demotools.policy.distributions import HybridDistribution
from demotools.policy.heads.mixture import MixtureDistribution
from demotools.policy.policy import Policy
from demotools.rl.batch import Batch, before
from demotools.rl.demonstrations import NO_LABEL

# Makes a squared error the log-likelihood under a std of 1/3, comparable with a cross-entropy.
_SQUARED_ERROR_WEIGHT = 4.5


def cloning_loss(policy: Policy, batch: Batch) -> Tensor:
    return loss_of(policy(*before(batch)), policy, batch)


def loss_of(distribution: HybridDistribution, policy: Policy, batch: Batch) -> Tensor:
    """Squared error of the action that the policy would play, plus cross-entropy under the mask.

    It fits the mean and not a sample, so it leaves the policy's spread to RL. A mixture is fitted
    by likelihood instead.
    """
    if policy.mixture and isinstance(distribution, MixtureDistribution):
        errors = policy.action_errors(distribution.means, batch.continuous[:, None])
        continuous = policy.mixture.surprise(errors, distribution.log_weights).sum()
    else:
        errors = policy.action_errors(distribution.mean, batch.continuous)
        continuous = _SQUARED_ERROR_WEIGHT * errors.square().sum()
    log_probs = policy.branches.pick(distribution.choice_log_probs, batch.discrete.clamp_min(0))
    cross_entropy = -(log_probs * (batch.discrete != NO_LABEL)).sum()
    return (continuous + cross_entropy) / (len(batch) * (errors.shape[-1] + log_probs.shape[1]))
