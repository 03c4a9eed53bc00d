"""A policy's sampling, in NumPy.

For a few agents and a small network, torch spends several times longer on dispatch than on
arithmetic. The arrays here are views of the policy's tensors, so they follow its training.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from demotools.envs.agent_env import DecisionSteps
from demotools.policy.normalizer import NORMALIZED_LIMIT
from demotools.policy.policy import ActionInfo, Policy
from demotools.spec import ActionBuffers, Array

# NumPy takes these in half the time of Python's floats.
_LOW, _HIGH, _HALF = (np.array(n, np.float32) for n in (-NORMALIZED_LIMIT, NORMALIZED_LIMIT, 0.5))


def quick_sampler(policy: Policy) -> Callable[[DecisionSteps], ActionInfo] | None:
    """It samples as `policy.get_action` does. There is one for plain networks on the CPU."""
    is_plain = policy.body.is_plain and not policy.mixture
    return _NumpySampler(policy) if is_plain and policy.device.type == "cpu" else None


def _view(tensor: Tensor) -> Array:
    return tensor.detach().numpy()


class _NumpySampler:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._shift, self._scale = _view(policy.inputs.shift), _view(policy.inputs.scale)
        self._layers = [
            (_view(weight).T, _view(bias)) for weight, bias in policy.body.layers.weights
        ]
        self._head = _view(policy.head.weight).T, _view(policy.head.bias)
        self._rng = np.random.default_rng(int(torch.randint(2**62, ())))

    def __call__(self, decisions: DecisionSteps) -> ActionInfo:
        hidden = self._hidden(decisions.observations)
        outputs = hidden @ self._head[0] + self._head[1]
        size = self._policy.spec.action_spec.continuous_size
        raw = continuous = outputs[:, :size]
        if size:
            with torch.inference_mode():
                sampled = self._policy.sample_raw(torch.from_numpy(hidden), torch.from_numpy(raw))
                raw, continuous = sampled.numpy(), self._policy.squash(sampled).numpy()
        discrete = self._choose(outputs[:, size:], decisions.action_masks)
        return ActionInfo(ActionBuffers(continuous, discrete), raw, memories=hidden[:, :0])

    def _hidden(self, observations: list[Array]) -> Array:
        inputs, count = self._policy.inputs, len(observations[0])
        hidden = np.concatenate(
            [observations[i].reshape(count, -1) for i in inputs.vectors], axis=1
        )
        if inputs.normalize:
            hidden -= self._shift
            hidden *= self._scale
            np.minimum(np.maximum(hidden, _LOW, out=hidden), _HIGH, out=hidden)
        for weight, bias in self._layers:
            half = hidden @ weight
            half += bias
            half *= _HALF
            hidden = np.tanh(half)  # Swish, in a form that cannot overflow.
            hidden *= half
            hidden += half
        return hidden

    def _choose(self, logits: Array, masks: Array) -> Array:
        branches = self._policy.branches.slices
        discrete = np.empty((len(logits), len(branches)), np.int32)
        scores = np.where(masks, logits + self._rng.gumbel(size=logits.shape), -np.inf)
        for branch, columns in enumerate(branches):
            discrete[:, branch] = scores[:, columns].argmax(axis=1)
        return discrete
