"""The losses of `trainer_type: residual`, as pure functions of modules and a batch.

Values are in units of the returns' spread, so no weight here depends on the rewards' scale.
"""

import math

import torch
from torch import Tensor

from demotools.policy.residual_actor import ResidualActor
from demotools.rl.critics import TwinQ
from demotools.rl.metrics import Metrics
from demotools.rl.n_step import NStepBatch


@torch.no_grad()
def td_targets(
    target_actor: ResidualActor, target_critic: TwinQ, batch: NStepBatch, smoothing: float
) -> Tensor:
    """[N, signals]. Noise on the next correction keeps the actor off narrow peaks, as in TD3."""
    distribution = target_actor(batch.next_inputs, batch.next_masks)
    corrections = target_actor.correction(distribution.mean)
    corrections = corrections + smoothing * torch.randn_like(corrections)
    next_q = target_critic(batch.next_inputs, corrections, distribution.choices.log_probs.exp())
    return batch.returns + batch.discounts * next_q.amin(dim=0)


def actor_loss(
    actor: ResidualActor,
    anchor: ResidualActor,
    critic: TwinQ,
    batch: NStepBatch,
    signal_shares: Tensor,
    anchor_weight: float,
    choice_weight: float,
) -> tuple[Tensor, Metrics]:
    is_untrained = not (anchor.output.weight.any() or anchor.output.bias.any())
    start = (anchor.uncorrected if is_untrained else anchor)(batch.inputs, batch.masks)
    distribution = actor(batch.inputs, batch.masks)
    corrections, choices = actor.correction(distribution.mean), distribution.choices
    # Each twin judges half of the rows, which estimates their mean at half the cost.
    halves = 1 if len(corrections) % 2 else 2
    columns = batch.inputs, corrections, choices.log_probs.exp()
    judged = (each.unflatten(0, (halves, len(each) // halves)) for each in columns)
    q = (critic(*judged) @ signal_shares).mean()
    # Each of many actions has less effect on Q, and would otherwise be held more tightly.
    shift = (corrections - anchor.correction(start.mean)).square().sum(dim=1)
    shift = shift / (2 * math.sqrt(max(corrections.shape[1], 1)))
    anchor_loss = (shift + choice_weight * start.choices.kl_from(choices)).mean()
    metrics = {"Losses/Policy Loss": -q, "Losses/Anchor Loss": anchor_loss}
    return anchor_weight * anchor_loss - q, metrics
