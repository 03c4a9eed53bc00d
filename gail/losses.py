"""The discriminator's losses, as pure functions."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

from demotools.policy.normalizer import EncoderInputs
from gail.discriminator import Discriminator

Inputs = EncoderInputs[Tensor]


def discriminator_loss(
    discriminator: Discriminator, expert: Inputs, policy: Inputs
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """The loss, the logits of the policy's steps, and metrics. Both sides have as many rows."""
    code = discriminator.code(_combined(expert, policy, lambda *sides: torch.cat(sides)))
    loss, metrics = code.new_zeros(()), {}
    if bottleneck := discriminator.bottleneck:
        kl, code = bottleneck.kl(code), bottleneck.sample(code)
        loss = bottleneck.beta * kl
        metrics = {"Losses/GAIL KL Loss": kl, "Policy/GAIL Beta": bottleneck.beta}
    expert_logits, policy_logits = discriminator.head(code)[:, 0].chunk(2)
    cross_entropy = (softplus(-expert_logits) + softplus(policy_logits)).mean()
    metrics |= {
        "Losses/GAIL Loss": cross_entropy,
        "Policy/GAIL Expert Estimate": expert_logits.detach().sigmoid().mean(),
        "Policy/GAIL Policy Estimate": policy_logits.detach().sigmoid().mean(),
    }
    return loss + cross_entropy, policy_logits.detach(), metrics


def gradient_penalty(
    discriminator: Discriminator, expert: Inputs, policy: Inputs, rows: int
) -> Tensor:
    """The logit's squared gradient over all inputs, at points between the sides' first `rows`."""
    shares = torch.rand(min(rows, len(expert.vector)), device=expert.vector.device)

    def between(one: Tensor, other: Tensor) -> Tensor:
        return (
            one[:rows].lerp(other[:rows], shares.view(-1, *[1] * (one.ndim - 1))).requires_grad_()
        )

    mixed = _combined(expert, policy, between)
    leaves = [each for each in (mixed.vector, *mixed.images, *mixed.buffers) if each.numel()]
    gradients = torch.autograd.grad(discriminator(mixed).sum(), leaves, create_graph=True)
    return torch.stack([each.square().sum() for each in gradients]).sum() / len(shares)


def _combined(one: Inputs, other: Inputs, combine: Callable[[Tensor, Tensor], Tensor]) -> Inputs:
    return EncoderInputs(
        combine(one.vector, other.vector),
        list(map(combine, one.images, other.images)),
        list(map(combine, one.buffers, other.buffers)),
    )
