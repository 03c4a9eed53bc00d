"""Discrete actions: one masked categorical distribution per branch."""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import ActionSpec

NO_LABEL = -1  # A demonstrated choice that cannot be learned.
FORBIDDEN_LOGIT = -1e8  # Finite, so that a branch with everything forbidden is not NaN.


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

    def gather(self, per_choice: Tensor, discrete: Tensor) -> Tensor:
        return per_choice.gather(1, discrete + self.first_columns)

    def sum(self, per_choice: Tensor) -> Tensor:
        return per_choice @ self.membership

    def one_hot(self, discrete: Tensor) -> Tensor:
        zeros = torch.zeros(len(discrete), self.choices, device=discrete.device)
        return zeros.scatter_(1, discrete + self.first_columns, 1.0)

    def masked_to_onnx(self, graph: OnnxGraph, logits: str, masks: str) -> list[str]:
        """Each branch's logits, under its mask."""
        forbidden = graph.op("Mul", graph.op("Sub", 1, masks), FORBIDDEN_LOGIT)
        logits = graph.op("Add", graph.op("Mul", logits, masks), forbidden)
        return [graph.columns(logits, columns) for columns in self.slices]

    def choose_to_onnx(self, graph: OnnxGraph, logits: str, masks: str, deterministic: bool) -> str:
        choose = graph.argmax if deterministic else graph.multinomial
        return graph.concat([choose(each) for each in self.masked_to_onnx(graph, logits, masks)])


class MultiCategorical:
    """Without branches, every result has width 0. The early returns only save time."""

    def __init__(self, logits: Tensor, masks: Tensor, branches: Branches) -> None:
        is_free = not branches.choices or (masks.is_cpu and masks.all())
        self.logits = logits if is_free else logits.masked_fill(~masks, FORBIDDEN_LOGIT)
        self._branches = branches

    @cached_property
    def log_probs(self) -> Tensor:
        """Of every choice."""
        return self._branches.log_softmax(self.logits)

    def sample(self) -> Tensor:
        scores = self.logits
        if self._branches.choices:  # Gumbel noise makes each branch's argmax a sample.
            scores = scores - torch.empty_like(scores).exponential_().clamp_min_(1e-20).log_()
        return self._branches.argmax(scores)

    def mode(self) -> Tensor:
        return self._branches.argmax(self.logits)

    def log_prob(self, discrete: Tensor) -> Tensor:
        """[N, branches]."""
        return self._branches.gather(self.log_probs, discrete)

    def cross_entropy(self, labels: Tensor) -> Tensor:
        """[N]: summed over the branches that have a label."""
        if len(self._branches.slices) == 1:
            return nll_loss(self.log_probs, labels[:, 0], ignore_index=NO_LABEL, reduction="none")
        return (-self.log_prob(labels.clamp_min(0)) * (labels != NO_LABEL)).sum(dim=1)

    def entropy(self) -> Tensor:
        """[N, branches]."""
        return -self._branches.sum(self.log_probs.exp() * self.log_probs)

    def kl_from(self, other: "MultiCategorical") -> Tensor:
        """[N]: KL(other || self), summed over branches."""
        return (other.log_probs.exp() * (other.log_probs - self.log_probs)).sum(dim=1)
