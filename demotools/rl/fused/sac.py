"""The gradients of the losses in `sac_losses`."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from demotools.policy.policy import Policy
from demotools.rl.batch import Batch
from demotools.rl.critics import TwinQNetwork
from demotools.rl.fused.distribution import ArrayDistribution
from demotools.rl.fused.mlp import plain_mlp
from demotools.rl.fused.policy import FusedPolicy
from demotools.rl.fused.twin_q import FusedTwinQ
from demotools.rl.optimizer import Gradients
from demotools.spec import Array


class _SoftAction(NamedTuple):
    noise: Array
    continuous: Array
    entropies: Array  # [1 + branches, N]


def _soft_action(distribution: ArrayDistribution) -> _SoftAction:
    if not len(distribution.mean):  # This only saves time.
        zeros = np.zeros((1, distribution.mean.shape[1]), np.float32)
        return _SoftAction(zeros[:0], zeros[:0], np.concatenate([zeros, distribution.entropies()]))
    noise = torch.randn(distribution.mean.shape[::-1]).numpy().T
    raw = distribution.mean + distribution.std * noise
    log_slope = 2 * (math.log(2) - raw - np.logaddexp(0, -2 * raw))  # Of tanh.
    entropy = (log_slope - distribution.continuous_log_prob(noise)).sum(axis=0, keepdims=True)
    return _SoftAction(noise, np.tanh(raw), np.concatenate([entropy, distribution.entropies()]))


class FusedSAC:
    def __init__(
        self, policy: FusedPolicy, anchor: FusedPolicy, critic: FusedTwinQ, target: FusedTwinQ
    ) -> None:
        self._policy, self._anchor, self._critic, self._target = policy, anchor, critic, target

    @classmethod
    def of(
        cls, policy: Policy, anchor_policy: Policy, critic: TwinQNetwork, target: TwinQNetwork
    ) -> Self | None:
        own, anchor = FusedPolicy.of(policy), FusedPolicy.of(anchor_policy)
        shared = plain_mlp(critic.backbone)
        if not (own and anchor and shared) or len(shared.layers) or critic.has_layer_norm:
            return None
        return cls(own, anchor, FusedTwinQ(critic), FusedTwinQ(target))

    def critic_gradients(
        self, batch: Batch, rewards: Tensor, discounts: Tensor, entropy_coefficients: Tensor
    ) -> tuple[Gradients, Tensor, dict[str, float]]:
        """With each signal's mean Q, and metrics."""
        inputs = self._policy.inputs(batch.next_observations)
        following = self._policy(inputs, batch.next_action_masks.numpy())
        action = _soft_action(following)
        next_q = self._target(inputs, action.continuous, following.probabilities).min(axis=0)
        bonus = entropy_coefficients.numpy() @ action.entropies
        targets = rewards.numpy().T + discounts.numpy().T * (next_q + (bonus - bonus.mean()))

        one_hot = self._policy.head.one_hot(batch.discrete.numpy())
        inputs = self._policy.inputs(batch.observations)
        q = self._critic(inputs, batch.continuous.numpy().T, one_hot)
        errors = q - targets
        first, second = (0.5 * float(np.vdot(each, each)) / targets.size for each in errors)
        metrics = {
            "Losses/Q1 Loss": first,
            "Losses/Q2 Loss": second,
            "Losses/Value Loss": (first + second) / 2,
        }
        gradients = self._critic.backward(errors / targets.size)
        return gradients, torch.from_numpy(q.mean(axis=(0, 2))), metrics

    def actor_gradients(
        self,
        batch: Batch,
        signal_shares: Tensor,
        entropy_coefficients: Tensor,
        anchor_weight: float,
    ) -> tuple[Gradients, Tensor, dict[str, float]]:
        """With the policy's entropies, and metrics."""
        inputs, masks = self._policy.inputs(batch.observations), batch.action_masks.numpy()
        current, shares = self._policy(inputs, masks), signal_shares.numpy()
        action, (size, steps) = _soft_action(current), current.mean.shape
        twins = shares @ self._critic(inputs, action.continuous, current.probabilities)
        q, weights = twins.min(axis=0), entropy_coefficients.numpy() / steps
        metrics = {
            "Losses/Policy Loss": -float(q.mean() + weights @ action.entropies.sum(axis=1)),
            "Policy/Entropy": float(action.entropies.sum()) / steps,
        }

        is_least = (twins == q).astype(np.float32)
        of_q = (is_least / (-steps * is_least.sum(axis=0)))[:, None] * shares[:, None]
        of_continuous, of_choices = self._critic.action_gradients(of_q, size)
        of_mean = of_continuous * (1 - action.continuous**2) + 2 * weights[0] * action.continuous
        of_log_std = of_mean * current.std * action.noise - weights[0]
        expected = current.by_choice(current.by_branch(current.probabilities * of_choices))
        of_logits = current.probabilities * (of_choices - expected)
        of_entropies = current.entropy_gradient(action.entropies[1:])
        of_logits -= current.by_choice(weights[1:, None]) * of_entropies
        if anchor_weight:
            anchor = self._anchor(self._anchor.inputs(batch.observations), masks)
            metrics["Losses/Anchor Loss"], to_mean, to_logits = current.divergence(anchor)
            scale = anchor_weight * math.sqrt(np.square(q).mean())
            of_mean, of_logits = of_mean + scale * to_mean, of_logits + scale * to_logits
        gradients = self._policy.backward(current, of_mean, of_log_std, of_logits)
        return gradients, torch.from_numpy(action.entropies.T), metrics
