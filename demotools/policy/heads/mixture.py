"""Several Gaussians for the continuous actions, for demonstrators who do one thing or another."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from demotools.config.values import Positive, PositiveCount
from demotools.policy.heads.base import Action, ActionTargets
from demotools.policy.heads.gaussian import (
    GaussianHead,
    GaussianSettings,
    HybridDistribution,
    normal_log_prob,
)
from demotools.policy.layers import linear
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import ActionSpec


class MixtureSettings(GaussianSettings):
    squash: Literal["clip"] = "clip"
    mean_squash: None = None
    components: Annotated[PositiveCount, Field(le=64)] = 4
    min_std: Positive = 0.03  # Of the cloning likelihood. Held keys would drive it to 0.


@dataclass(frozen=True)
class MixtureDistribution(HybridDistribution):
    """Its `mean` is that of the likeliest component, since the mean of all may suit none."""

    means: Tensor  # [N, components, C]
    log_weights: Tensor  # [N, components]

    def rsample(self) -> Tensor:
        mean = _select(self.means, self.log_weights.exp().multinomial(1)[:, 0])
        return torch.addcmul(mean, self.log_std.exp(), torch.randn_like(mean))

    def continuous_log_prob(self, raw: Tensor) -> Tensor:
        """One column: the component ties the continuous actions together."""
        per_component = normal_log_prob(raw[:, None], self.means, self.log_std).sum(dim=2)
        return (self.log_weights + per_component).logsumexp(dim=1, keepdim=True)

    def divergence(self, other: Self) -> Tensor:
        shifts = (self.means - other.means).square().sum(dim=2)
        moved = other.log_weights.exp() * (shifts + other.log_weights - self.log_weights)
        return moved.sum(dim=1) + self.choices.kl_from(other.choices)


class MixtureHead(GaussianHead):
    """Each component is an offset from the Gaussian's mean."""

    settings_type = MixtureSettings

    def __init__(self, settings: MixtureSettings, spec: ActionSpec, input_size: int) -> None:
        super().__init__(settings, spec, input_size)
        self._shape, self._min_std = (settings.components, spec.continuous_size), settings.min_std
        self.offsets = linear(input_size, math.prod(self._shape), gain=0.1)
        self.component_logits = linear(input_size, settings.components, gain=0.1)
        nn.init.uniform_(self.offsets.bias, -2, 2)  # Apart, or all would learn the same.
        self.cloning_log_std = nn.Parameter(torch.full((spec.continuous_size,), math.log(0.3)))

    def forward(self, features: Tensor, masks: Tensor) -> MixtureDistribution:
        single = super().forward(features, masks)
        means = single.mean[:, None] + self.offsets(features).unflatten(1, self._shape)
        log_weights = self.component_logits(features).log_softmax(dim=1)
        likeliest = _select(means, log_weights.argmax(dim=1))
        return MixtureDistribution(
            likeliest, single.log_std, single.choices, self.squash, means, log_weights
        )

    def _mean_to_onnx(self, graph: OnnxGraph, features: str, deterministic: bool) -> str:
        count, logits = self._shape[0], graph.layer(self.component_logits, features)
        component = graph.argmax(logits) if deterministic else graph.multinomial(logits)
        offsets = graph.reshape(graph.layer(self.offsets, features), *self._shape)
        kept = graph.op("Mul", offsets, graph.reshape(graph.one_hot(component, count), count, 1))
        offset = graph.op("ReduceSum", kept, axes=[1], keepdims=0)
        return graph.op("Add", super()._mean_to_onnx(graph, features, deterministic), offset)

    def _continuous_loss(self, distribution: HybridDistribution, targets: Tensor) -> Tensor:
        """The negative log-likelihood, shifted so that it is never below 0."""
        assert isinstance(distribution, MixtureDistribution)
        errors = self.squash.errors(distribution.means, targets[:, None])
        std = self._min_std + self.cloning_log_std.exp()
        nll = 0.5 * (errors / std).square() + (std / self._min_std).log()
        return -(distribution.log_weights - nll.sum(dim=2)).logsumexp(dim=1)

    def predict(self, features: Tensor, targets: ActionTargets) -> Action[Tensor]:
        """The nearest component, since another valid way is no error."""
        distribution = self(features, targets.masks)
        played = self.squash(distribution.means)
        nearest = (played - targets.continuous[:, None]).square().sum(dim=2).argmin(dim=1)
        return Action(_select(played, nearest), distribution.choices.mode())


def _select(per_component: Tensor, components: Tensor) -> Tensor:
    return per_component[torch.arange(len(components), device=components.device), components]
