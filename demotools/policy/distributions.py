"""The one action distribution: a diagonal Gaussian beside masked categorical branches."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from demotools.spec import ActionSpec

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
FORBIDDEN_LOGIT = -1e8  # Finite, so that a branch with everything forbidden is not NaN.


class AgentAction(NamedTuple):
    continuous: Tensor  # [N, C]
    discrete: Tensor  # [N, B], int64


class ActionLogProbs(NamedTuple):
    continuous: Tensor  # [N, C]
    discrete: Tensor  # [N, B]

    def joined(self) -> Tensor:
        return torch.cat(self, dim=1) if self.continuous.shape[1] else self.discrete


class Branches(nn.Module):
    """Moves between one column per choice and one column per branch."""

    first_columns: Tensor
    membership: Tensor

    def __init__(self, spec: ActionSpec) -> None:
        super().__init__()
        self.slices = spec.branch_slices
        self.choices = spec.mask_size
        membership = torch.zeros(spec.mask_size, spec.discrete_size)
        for branch, columns in enumerate(self.slices):
            membership[columns, branch] = 1
        first_columns = torch.tensor([columns.start for columns in self.slices], dtype=torch.int64)
        self.register_buffer("membership", membership, persistent=False)
        self.register_buffer("first_columns", first_columns, persistent=False)

    def log_softmax(self, logits: Tensor) -> Tensor:
        if len(self.slices) <= 1:
            return logits.log_softmax(dim=1)
        return torch.cat([logits[:, columns].log_softmax(dim=1) for columns in self.slices], dim=1)

    def argmax(self, scores: Tensor) -> Tensor:
        if len(self.slices) == 1:
            return scores.argmax(dim=1, keepdim=True)
        best = [scores[:, columns].argmax(dim=1, keepdim=True) for columns in self.slices]
        return torch.cat(best, dim=1) if best else scores.long()

    def pick(self, per_choice: Tensor, discrete: Tensor) -> Tensor:
        return per_choice.gather(1, discrete + self.first_columns)

    def total(self, per_choice: Tensor) -> Tensor:
        return per_choice @ self.membership

    def one_hot(self, discrete: Tensor) -> Tensor:
        zeros = torch.zeros(len(discrete), self.choices, device=discrete.device)
        return zeros.scatter_(1, discrete + self.first_columns, 1.0)


class HybridDistribution:
    """Continuous values here are raw samples. `Policy` turns them into environment actions.

    A part of width 0 needs no special care. The early returns only save its operations' overhead.
    """

    def __init__(
        self, mean: Tensor, log_std: Tensor, logits: Tensor, masks: Tensor, branches: Branches
    ) -> None:
        self.mean, self.log_std = mean, log_std
        is_free = not branches.choices or (masks.is_cpu and masks.all())
        self._logits = logits if is_free else logits.masked_fill(~masks, FORBIDDEN_LOGIT)
        self._branches = branches

    @cached_property
    def choice_log_probs(self) -> Tensor:
        return self._branches.log_softmax(self._logits)

    def sample_continuous(self) -> Tensor:
        """Reparameterized: gradients flow through it."""
        if not self.mean.shape[1]:
            return self.mean.detach()
        return torch.addcmul(self.mean, self.log_std.exp(), torch.randn_like(self.mean))

    def sample(self) -> AgentAction:
        scores = self._logits
        if self._branches.choices:  # Gumbel noise makes each branch's argmax a sample.
            scores = scores - torch.empty_like(scores).exponential_().clamp_min_(1e-20).log_()
        return AgentAction(self.sample_continuous(), self._branches.argmax(scores))

    def mode(self) -> AgentAction:
        return AgentAction(self.mean, self._branches.argmax(self._logits))

    def continuous_log_probs(self, raw: Tensor) -> Tensor:
        if not raw.shape[1]:
            return raw
        deviation = (raw - self.mean) / self.log_std.exp()
        return -0.5 * deviation.square() - (self.log_std + _HALF_LOG_TWO_PI)

    def log_probs(self, action: AgentAction) -> ActionLogProbs:
        discrete = self._branches.pick(self.choice_log_probs, action.discrete)
        return ActionLogProbs(self.continuous_log_probs(action.continuous), discrete)

    def divergence(self, other: "HybridDistribution") -> Tensor:
        """The mean squared shift of the Gaussian, plus each branch's KL divergence."""
        log_ratios = other.choice_log_probs - self.choice_log_probs
        divergence = (other.choice_log_probs.exp() * log_ratios).sum()
        return ((self.mean - other.mean).square().sum() + divergence) / len(self.mean)

    def branch_entropies(self) -> Tensor:
        return -self._branches.total(self._weighted_log_probs())

    def _weighted_log_probs(self) -> Tensor:
        return self.choice_log_probs.exp() * self.choice_log_probs

    def mean_entropy(self) -> Tensor:
        """As ML-Agents weighs it: the mean over continuous values, plus the sum over branches."""
        entropy = self._weighted_log_probs().sum() / -len(self.mean)
        if not self.mean.shape[1]:
            return entropy
        return entropy + self.log_std.mean() + (_HALF_LOG_TWO_PI + 0.5)
