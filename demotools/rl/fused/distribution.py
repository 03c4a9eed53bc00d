"""The Gaussian head's distribution in NumPy. Every array has a column per step."""

import numpy as np

from demotools.policy.categorical import FORBIDDEN_LOGIT
from demotools.policy.heads.gaussian import HALF_LOG_TWO_PI, LOG_STD_RANGE, GaussianHead
from demotools.policy.policy import Policy
from demotools.spec import Array


def plain_head(policy: Policy) -> GaussianHead | None:
    """The head, if it is the usual one and nothing corrects it."""
    head = policy.head
    is_plain = type(head) is GaussianHead and not (head.converts_mean or policy.residual)
    return head if is_plain and policy.device.type == "cpu" else None  # type: ignore[return-value]


class ArrayHead:
    """Its arrays are views of the head's parameters, so it follows their updates."""

    def __init__(self, head: GaussianHead) -> None:
        self.size, self.slices = head.spec.continuous_size, head.branches.slices
        self.membership = head.branches.membership.numpy()  # [choices, branches]
        self.one_hot = head.branches.one_hot_columns
        self._log_std = head.log_std.detach().numpy()[:, None]
        self._log_std_weights = None
        if head.log_std_weights is not None and self.size:
            self._log_std_weights = head.log_std_weights.detach().numpy().T

    def distribution(self, outputs: Array, features: Array, masks: Array) -> "ArrayDistribution":
        """`masks` has a row per step."""
        log_std = self._log_std
        if self._log_std_weights is not None:
            log_std = (log_std + self._log_std_weights @ features).clip(*LOG_STD_RANGE)
        return ArrayDistribution(self, outputs, log_std, masks.T)


class ArrayDistribution:
    def __init__(self, head: ArrayHead, outputs: Array, log_std: Array, masks: Array) -> None:
        self._head, self.masks = head, masks
        self.mean, self.log_std, self.std = outputs[: head.size], log_std, np.exp(log_std)
        self.log_probs = outputs[head.size :].copy()  # Of every choice.
        np.putmask(self.log_probs, ~masks, FORBIDDEN_LOGIT)
        for rows in head.slices:
            own = self.log_probs[rows]
            own -= np.maximum.reduce(own)
            own -= np.log(np.add.reduce(np.exp(own)))
        self.probabilities = np.exp(self.log_probs)

    def continuous_log_prob(self, noise: Array) -> Array:
        """Of the raw values that lie so many standard deviations from the mean."""
        return -0.5 * noise * noise - (self.log_std + HALF_LOG_TWO_PI)

    def by_branch(self, per_choice: Array) -> Array:
        return self._head.membership.T @ per_choice

    def by_choice(self, per_branch: Array) -> Array:
        return self._head.membership @ per_branch

    def entropies(self) -> Array:
        """Of each branch."""
        return -self.by_branch(self.probabilities * self.log_probs)

    def entropy_gradient(self, entropies: Array) -> Array:
        """Of each branch's entropy, by its logits."""
        return -self.probabilities * (self.log_probs + self.by_choice(entropies))

    def divergence(self, other: "ArrayDistribution") -> tuple[float, Array, Array]:
        """Its mean over the steps, and the gradients of that by the mean and by the logits."""
        shift, steps = self.mean - other.mean, self.mean.shape[1]
        kl = other.probabilities * (other.log_probs - self.log_probs)
        of_logits = (self.probabilities - other.probabilities) / steps
        return float(np.square(shift).sum() + kl.sum()) / steps, shift * (2 / steps), of_logits
