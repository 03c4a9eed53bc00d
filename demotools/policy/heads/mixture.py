"""Several Gaussians for the continuous actions, for demonstrators who do one thing or another."""

import math

import torch
from torch import Tensor, nn

from demotools.policy.distributions import Branches, HybridDistribution
from demotools.policy.layers import linear

_LEAST_SPREAD = 0.03  # Of the likelihood, in environment scale. Held keys would drive it to 0.


class MixtureDistribution(HybridDistribution):
    """Its `mean` is that of the likeliest component, since the mean of all may suit none."""

    def __init__(
        self,
        means: Tensor,  # [N, components, C]
        log_weights: Tensor,
        log_std: Tensor,
        logits: Tensor,
        masks: Tensor,
        branches: Branches,
    ) -> None:
        self.means, self.log_weights = means, log_weights
        super().__init__(self.mean_of(log_weights.argmax(dim=1)), log_std, logits, masks, branches)

    def mean_of(self, components: Tensor) -> Tensor:
        return self.means[torch.arange(len(components), device=components.device), components]

    def sample_continuous(self) -> Tensor:
        mean = self.mean_of(self.log_weights.exp().multinomial(1)[:, 0])
        return torch.addcmul(mean, self.log_std.exp(), torch.randn_like(mean))


class MixtureHead(nn.Module):
    """Each component's offset from the policy's own mean, and its weight."""

    def __init__(self, features: int, components: int, actions: int) -> None:
        super().__init__()
        self.offsets = linear(features, components * actions, gain=0.1)
        self.weights = linear(features, components, gain=0.1)
        nn.init.uniform_(self.offsets.bias, -2, 2)  # Apart, or all would learn the same.
        self.log_spread = nn.Parameter(torch.full((actions,), math.log(0.3)))
        self.shape = components, actions

    def forward(self, hidden: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
        """The components' means and log weights."""
        means = mean[:, None] + self.offsets(hidden).unflatten(1, self.shape)
        return means, self.weights(hidden).log_softmax(dim=1)

    def surprise(self, errors: Tensor, log_weights: Tensor) -> Tensor:
        """Each step's negative log likelihood, from each component's errors. Never below 0."""
        spread = _LEAST_SPREAD + self.log_spread.exp()
        costs = 0.5 * (errors / spread).square() + (spread / _LEAST_SPREAD).log()
        return -(log_weights - costs.sum(dim=2)).logsumexp(dim=1)
