"""The network that tells demonstrated steps from the policy's, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from demotools.policy.encoders.default import Body
from demotools.policy.layers import linear

_BOTTLENECK_SIZE = 128
_INFORMATION_LIMIT = 0.5  # Nats through the bottleneck.
_BETA_RATE = 5e-4
_PENALIZED_ROWS = 128


class Bottleneck(nn.Module):
    """VAIL: a noisy code, with a multiplier `beta` that holds its information to a limit."""

    beta: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.mean = linear(inputs, _BOTTLENECK_SIZE, gain=0.1)
        self.log_std = nn.Parameter(torch.zeros(_BOTTLENECK_SIZE))
        self.register_buffer("beta", torch.zeros(()))

    def perturb(self, code: Tensor) -> tuple[Tensor, Tensor]:
        """A sample around `code`, and its mean KL divergence from a unit Gaussian."""
        std = self.log_std.exp()
        divergence = 0.5 * (code.square() + std.square() - 2 * self.log_std - 1).sum(dim=1).mean()
        self.beta = (self.beta + _BETA_RATE * (divergence.detach() - _INFORMATION_LIMIT)).clamp_min(
            0
        )
        return code + std * torch.randn_like(code), divergence


class Discriminator(nn.Module):
    """Gives the logit of "demonstrated"."""

    def __init__(self, body: Body, use_vail: bool) -> None:
        super().__init__()
        self.body = body
        self.bottleneck = Bottleneck(body.width) if use_vail else None
        self.head = linear(_BOTTLENECK_SIZE if use_vail else body.width, 1, gain=0.2)

    def _code(self, inputs: list[Tensor]) -> Tensor:
        hidden = self.body(inputs)
        return self.bottleneck.mean(hidden) if self.bottleneck else hidden

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.head(self._code(inputs))[:, 0]

    def loss(
        self, expert: list[Tensor], policy: list[Tensor], penalty_weight: float
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """The loss, the logits of the policy's steps, and figures for the log."""
        code = self._code([torch.cat(sides) for sides in zip(expert, policy, strict=True)])
        loss: Tensor | float = 0.0
        figures = {}
        if penalty_weight:
            some = ([rows[:_PENALIZED_ROWS] for rows in side] for side in (expert, policy))
            penalty = self.gradient_penalty(*some)
            loss, figures["Policy/GAIL Grad Mag Loss"] = penalty_weight * penalty, penalty
        if self.bottleneck:
            code, divergence = self.bottleneck.perturb(code)
            loss = loss + self.bottleneck.beta * divergence
            figures |= {"Losses/GAIL KL Loss": divergence, "Policy/GAIL Beta": self.bottleneck.beta}
        expert_logits, policy_logits = self.head(code)[:, 0].chunk(2)
        classification = (softplus(-expert_logits) + softplus(policy_logits)).mean()
        figures |= {
            "Losses/GAIL Loss": classification,
            "Policy/GAIL Expert Estimate": expert_logits.detach().sigmoid().mean(),
            "Policy/GAIL Policy Estimate": policy_logits.detach().sigmoid().mean(),
        }
        return loss + classification, policy_logits.detach(), figures

    def gradient_penalty(self, expert: list[Tensor], policy: list[Tensor]) -> Tensor:
        """The logit's squared slope over all inputs, at points between the two sides' steps."""
        shares = torch.rand(len(expert[0]), device=expert[0].device)
        mixed = [
            one.lerp(other, shares.view(-1, *[1] * (one.ndim - 1))).requires_grad_()
            for one, other in zip(expert, policy, strict=True)
        ]
        slopes = torch.autograd.grad(self(mixed).sum(), mixed, create_graph=True)
        return torch.stack([slope.square().sum() for slope in slopes]).sum() / len(shares)
