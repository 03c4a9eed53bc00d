"""The cloning loss."""

from torch import Tensor

from demotools.nn.distribution import HybridDistribution
from demotools.nn.policy import Policy
from demotools.rl.batch import Batch, before
from demotools.rl.demonstrations import NO_LABEL

# Makes a squared error the log-likelihood under a std of 1/3, comparable with a cross-entropy.
_SQUARED_ERROR_WEIGHT = 4.5


def cloning_loss(policy: Policy, batch: Batch) -> Tensor:
    return loss_of(policy(*before(batch)), policy, batch)


def loss_of(distribution: HybridDistribution, policy: Policy, batch: Batch) -> Tensor:
    """Squared error of the action that the policy would play, plus cross-entropy under the mask.

    It fits the mean and not a sample, so it leaves the policy's spread to RL.
    """
    errors = policy.action_errors(distribution.mean, batch.continuous)
    log_probs = policy.branches.pick(distribution.choice_log_probs, batch.discrete.clamp_min(0))
    cross_entropy = -(log_probs * (batch.discrete != NO_LABEL)).sum()
    actions = errors.shape[1] + log_probs.shape[1]
    return (_SQUARED_ERROR_WEIGHT * errors.square().sum() + cross_entropy) / (len(batch) * actions)
