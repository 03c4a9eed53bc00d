"""The gradients of `ppo_losses.ppo_loss` and `critic_loss`."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from demotools.policy.heads.gaussian import HALF_LOG_TWO_PI
from demotools.policy.policy import Policy
from demotools.rl.batch import Batch
from demotools.rl.critics import ValueNetwork
from demotools.rl.fused.mlp import FusedMLP, plain_mlp
from demotools.rl.fused.policy import FusedPolicy
from demotools.rl.optimizer import Gradients
from demotools.rl.ppo_losses import MAX_LOG_RATIO, Coefficients
from demotools.spec import Array


class Rows(NamedTuple):
    """All that an update needs of each step, worked out once for all epochs."""

    inputs: Array
    anchor_inputs: Array  # Under the anchor policy's own normalizer.
    masks: Array
    raw_continuous: Array
    one_hot: Array
    log_prob: Array
    advantages: Array
    value_targets: Array

    def minibatches(self, order: Array, size: int) -> Iterator["Rows"]:
        shuffled = [column.take(order, axis=0) for column in self]
        for first in range(0, len(order), size):
            yield Rows(*(column[first : first + size] for column in shuffled))


class FusedPPO:
    def __init__(self, policy: FusedPolicy, anchor: FusedPolicy, critic: FusedMLP) -> None:
        self._policy, self._anchor, self._critic = policy, anchor, critic

    @classmethod
    def of(cls, policy: Policy, anchor_policy: Policy, critic: ValueNetwork) -> Self | None:
        own, anchor = FusedPolicy.of(policy), FusedPolicy.of(anchor_policy)
        mlp = plain_mlp(critic.backbone) if type(critic) is ValueNetwork else None
        return cls(own, anchor, FusedMLP(mlp, critic.head)) if own and anchor and mlp else None

    def rows(self, batch: Batch, advantages: Tensor, targets: Tensor, is_anchored: bool) -> Rows:
        inputs = self._policy.inputs(batch.observations)
        return Rows(
            inputs,
            self._anchor.inputs(batch.observations) if is_anchored else inputs[:, :0],
            batch.action_masks.numpy(),
            batch.raw_continuous.numpy(),
            self._policy.head.one_hot(batch.discrete.numpy()).T.copy(),
            batch.log_prob.numpy(),
            advantages.numpy(),
            targets.numpy(),
        )

    def gradients(
        self, rows: Rows, coefficients: Coefficients, trains_policy: bool
    ) -> tuple[Gradients, dict[str, float]]:
        errors = self._critic(rows.inputs) - rows.value_targets.T
        gradients = self._critic.backward(errors * (2 * coefficients.value / errors.size))
        metrics = {"Losses/Value Loss": float(np.vdot(errors, errors)) / errors.size}
        if trains_policy:
            gradients |= self._policy_gradients(rows, coefficients, metrics)
        return gradients, metrics

    def _policy_gradients(
        self, rows: Rows, coefficients: Coefficients, metrics: dict[str, float]
    ) -> Gradients:
        current, one_hot = self._policy(rows.inputs, rows.masks), rows.one_hot.T.copy()
        size, steps = current.mean.shape
        noise = (rows.raw_continuous.T - current.mean) / current.std
        log_prob = (
            current.continuous_log_prob(noise),
            current.by_branch(one_hot * current.log_probs),
        )
        log_ratios = np.concatenate(log_prob) - rows.log_prob.T
        of_log_prob = _surrogate_gradient(
            log_ratios, rows.advantages, coefficients.epsilon, metrics
        )

        entropies, bonus = current.entropies(), coefficients.entropy / steps
        entropy = float(entropies.sum()) / steps
        if size:
            entropy += float(current.log_std.mean()) + HALF_LOG_TWO_PI + 0.5
        metrics["Policy/Entropy"] = entropy

        of_mean = of_log_prob[:size] * noise / current.std
        of_log_std = of_log_prob[:size] * (noise * noise - 1) - bonus / max(size, 1)
        of_logits = current.by_choice(of_log_prob[size:]) * (one_hot - current.probabilities)
        of_logits -= bonus * current.entropy_gradient(entropies)
        if coefficients.anchor:
            anchor = self._anchor(rows.anchor_inputs, rows.masks)
            metrics["Losses/Anchor Loss"], to_mean, to_logits = current.divergence(anchor)
            of_mean += coefficients.anchor * to_mean
            of_logits += coefficients.anchor * to_logits
        return self._policy.backward(current, of_mean, of_log_std, of_logits)


def _surrogate_gradient(
    log_ratios: Array, advantages: Array, epsilon: float, metrics: dict[str, float]
) -> Array:
    """Of the negative clipped surrogate, by the log ratios."""
    ratios = np.exp(np.minimum(log_ratios, MAX_LOG_RATIO))
    clipped = np.minimum(np.maximum(ratios, 1 - epsilon), 1 + epsilon)
    gains, limits = ratios * advantages, clipped * advantages
    metrics["Losses/Policy Loss"] = abs(float(np.minimum(gains, limits).sum())) / ratios.size
    metrics["Policy/Approx KL"] = float((ratios - 1 - log_ratios).sum()) / len(advantages)
    metrics["Policy/Clip Fraction"] = np.count_nonzero(ratios != clipped) / ratios.size
    return gains * ((gains <= limits) & (log_ratios <= MAX_LOG_RATIO)) * (-1 / ratios.size)
