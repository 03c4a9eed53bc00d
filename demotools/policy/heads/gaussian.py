"""The usual head: a diagonal Gaussian beside masked categorical branches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from demotools.config.values import Positive, Settings
from demotools.policy.categorical import Branches, MultiCategorical
from demotools.policy.heads.base import Action, ActionDistribution, ActionTargets, DistributionHead
from demotools.policy.heads.squashing import SQUASHES, Squash, SquashName
from demotools.policy.layers import linear
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import ActionSpec

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = (-10.0, 2.0)


class GaussianSettings(Settings):
    squash: SquashName = "clip"  # With tanh, the spread depends on the observation.
    # The squash that the weights first learned under, if it was the other one. The mean is then
    # converted, so that a clone keeps its actions when SAC takes it over.
    mean_squash: SquashName | None = None
    # Makes a squared error the log-likelihood under a std of 1/3, comparable with a cross-entropy.
    squared_error_weight: Positive = 4.5


def normal_log_prob(values: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    return -0.5 * ((values - mean) / log_std.exp()).square() - (log_std + HALF_LOG_TWO_PI)


@dataclass(frozen=True)
class HybridDistribution(ActionDistribution):
    """Either part may have width 0. The checks for that only save time."""

    mean: Tensor  # [N, C], before squashing.
    log_std: Tensor  # [C] or [N, C]
    choices: MultiCategorical
    squash: Squash

    def rsample(self) -> Tensor:
        """Raw continuous values, through which gradients flow."""
        if not self.mean.shape[1]:
            return self.mean.detach()
        return torch.addcmul(self.mean, self.log_std.exp(), torch.randn_like(self.mean))

    def sample(self) -> Action[Tensor]:
        raw = self.rsample()
        return Action(self.squash(raw), self.choices.sample(), raw)

    def mode(self) -> Action[Tensor]:
        return Action(self.squash(self.mean), self.choices.mode(), self.mean)

    def log_prob(self, raw_continuous: Tensor, discrete: Tensor) -> Tensor:
        """One column per continuous action and per branch, as in ML-Agents."""
        if not raw_continuous.shape[1]:
            return self.choices.log_prob(discrete)
        continuous = self.continuous_log_prob(raw_continuous)
        if not discrete.shape[1]:
            return continuous
        return torch.cat([continuous, self.choices.log_prob(discrete)], dim=1)

    def continuous_log_prob(self, raw: Tensor) -> Tensor:
        return normal_log_prob(raw, self.mean, self.log_std)

    def entropy(self) -> Tensor:
        """As ML-Agents weighs it: the mean over continuous actions, plus the sum over branches."""
        entropy = self.choices.entropy().sum(dim=1)
        if not self.mean.shape[1]:
            return entropy
        return entropy + self.log_std.mean(dim=-1) + (HALF_LOG_TWO_PI + 0.5)

    def divergence(self, other: Self) -> Tensor:
        """The squared shift of the mean, plus the branches' KL. The spread is left free."""
        return (self.mean - other.mean).square().sum(dim=1) + self.choices.kl_from(other.choices)


class GaussianHead(DistributionHead):
    settings_type: ClassVar[type[Settings]] = GaussianSettings

    def __init__(self, settings: GaussianSettings, spec: ActionSpec, input_size: int) -> None:
        super().__init__(settings, spec, input_size)
        self.spec, self.squash = spec, SQUASHES[settings.squash]
        self.converts_mean = settings.mean_squash not in (None, settings.squash)
        self.squared_error_weight = settings.squared_error_weight
        size = spec.continuous_size
        self.branches = Branches(spec)
        self.output = linear(input_size, size + spec.mask_size, gain=0.1)
        self.log_std = nn.Parameter(torch.zeros(size))
        self.log_std_weights = None
        if settings.squash == "tanh":
            self.log_std_weights = nn.Parameter(torch.zeros(input_size, size))

    def forward(self, features: Tensor, masks: Tensor) -> HybridDistribution:
        logits = self.output(features)
        if self.spec.continuous_size:
            mean, logits = logits.split([self.spec.continuous_size, self.spec.mask_size], dim=1)
        else:  # Spares the backward pass a concatenation.
            mean = logits.new_empty(len(logits), 0)
        mean = self.squash.convert(mean) if self.converts_mean else mean
        log_std: Tensor = self.log_std
        if self.log_std_weights is not None:
            log_std = (log_std + features @ self.log_std_weights).clamp(*LOG_STD_RANGE)
        choices = MultiCategorical(logits, masks, self.branches)
        return HybridDistribution(mean, log_std, choices, self.squash)

    def to_onnx(
        self,
        graph: OnnxGraph,
        features: str,
        masks: str,
        state: Mapping[str, str],
        deterministic: bool,
    ) -> tuple[Action[str], Mapping[str, str]]:
        size, continuous, discrete, raw = self.spec.continuous_size, "", "", ""
        if size:
            raw = self._mean_to_onnx(graph, features, deterministic)
            if not deterministic:
                noise = graph.op("RandomNormalLike", raw)
                raw = graph.op("Add", raw, graph.op("Mul", noise, self._std(graph, features)))
            continuous = self.squash.to_onnx(graph, raw)
        if self.spec.mask_size:
            logits = graph.dense(features, self.output.weight[size:], self.output.bias[size:])
            discrete = self.branches.choose_to_onnx(graph, logits, masks, deterministic)
        return Action(continuous, discrete, raw), {}

    def _mean_to_onnx(self, graph: OnnxGraph, features: str, deterministic: bool) -> str:
        size = self.spec.continuous_size
        mean = graph.dense(features, self.output.weight[:size], self.output.bias[:size])
        return self.squash.convert_to_onnx(graph, mean) if self.converts_mean else mean

    def _std(self, graph: OnnxGraph, features: str) -> str | Tensor:
        if self.log_std_weights is None:
            return self.log_std.exp()
        log_std = graph.dense(features, self.log_std_weights.T, self.log_std)
        return graph.op("Exp", graph.clip(log_std, *LOG_STD_RANGE))

    def loss(self, features: Tensor, targets: ActionTargets) -> Tensor:
        """The mean over actions of a continuous loss, or of the cross-entropy under the mask."""
        distribution = self(features, targets.masks)
        parts = []  # A part of width 0 would only cost time.
        if self.spec.continuous_size:
            parts.append(self._continuous_loss(distribution, targets.continuous))
        if self.spec.discrete_size:
            parts.append(distribution.choices.cross_entropy(targets.discrete))
        return sum(parts[1:], parts[0]) / (self.spec.continuous_size + self.spec.discrete_size)

    def _continuous_loss(self, distribution: HybridDistribution, targets: Tensor) -> Tensor:
        """It fits the mean and not a sample, so it leaves the spread to RL."""
        errors = self.squash.errors(distribution.mean, targets)
        return self.squared_error_weight * errors.square().sum(dim=1)

    @property
    def action_noise(self) -> Tensor | None:
        if self.log_std_weights is not None and self.log_std_weights.any():
            return None  # `log_std` is only the bias of a layer.
        return self.log_std.detach().exp() / self.squash.raw_per_action

    @torch.no_grad()
    def set_action_noise(self, std: Tensor) -> None:
        self.log_std.copy_((std * self.squash.raw_per_action).log())
        if self.log_std_weights is not None:
            self.log_std_weights.zero_()
