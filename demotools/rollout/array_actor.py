"""Acts with the usual action head in NumPy, whose calls cost a fraction of torch's."""

import numpy as np
import torch

from demotools.envs.agent_env import DecisionSteps
from demotools.policy.heads.gaussian import GaussianHead
from demotools.policy.heads.squashing import Clip
from demotools.policy.normalizer import ArrayNormalizer
from demotools.policy.policy import Policy
from demotools.policy.recurrent import RecurrentState
from demotools.rl.fused.distribution import ArrayHead, plain_head
from demotools.rl.fused.mlp import plain_mlp
from demotools.rollout.policy_actor import PolicyActor, PolicyOutput
from demotools.spec import ActionBuffers, Array


def samples_in_numpy(policy: Policy) -> bool:
    """Such an actor has random numbers of its own, so it can act beside a trainer."""
    has_plain_state = not policy.state_layout.size or policy.has_only_lstm_state
    return plain_head(policy) is not None and has_plain_state and not policy.config.changes_inputs


def fastest_actor(policy: Policy, deterministic: bool, rng: np.random.Generator) -> PolicyActor:
    head = plain_head(policy)
    if head and samples_in_numpy(policy):
        return ArrayActor(policy, head, deterministic, rng)
    return PolicyActor(policy, deterministic)


class ArrayActor(PolicyActor):
    """A dense backbone runs in NumPy too. All arrays are views, so loading weights reaches them."""

    def __init__(
        self, policy: Policy, head: GaussianHead, deterministic: bool, rng: np.random.Generator
    ) -> None:
        super().__init__(policy, deterministic)
        self._rng, self._head, self._clips = rng, ArrayHead(head), isinstance(head.squash, Clip)
        self._weight, self._bias = _arrays(head.output)
        self._normalizer = ArrayNormalizer(policy.normalizer)
        mlp = plain_mlp(policy.backbone)
        self._layers = None if mlp is None else [_arrays(layer) for layer in mlp.layers]
        self._is_relu = mlp is not None and isinstance(mlp.activation, torch.nn.ReLU)

    def step(self, decisions: DecisionSteps) -> PolicyOutput:
        states, head, count = self.states.get(decisions.agent_ids), self._head, len(decisions)
        if self._layers is None:
            features = self._torch_features(decisions, states).T
        else:
            features = self._normalizer(decisions.observations).T
            for weight, bias in self._layers:
                features = self._activated(weight @ features + bias)
        outputs = self._weight @ features + self._bias
        distribution = head.distribution(outputs, features, decisions.action_masks)

        raw, scores = distribution.mean, distribution.log_probs
        log_prob = np.empty((head.size + len(head.slices), count), np.float32)
        if head.size and not self._deterministic:
            noise = self._rng.standard_normal(raw.shape, np.float32)
            raw = raw + distribution.std * noise
            log_prob[: head.size] = distribution.continuous_log_prob(noise)
        if not self._deterministic:  # Gumbel noise makes each branch's argmax a sample.
            scores = scores + self._rng.gumbel(size=scores.shape)
        discrete, agents = np.empty((count, len(head.slices)), np.int32), np.arange(count)
        for branch, rows in enumerate(head.slices):
            discrete[:, branch] = chosen = scores[rows].argmax(axis=0)
            log_prob[head.size + branch] = distribution.log_probs[rows][chosen, agents]
        continuous = raw = raw.T.copy()
        if head.size:
            continuous = (raw / Clip.raw_per_action).clip(-1, 1) if self._clips else np.tanh(raw)
        known = log_prob[:0] if self._deterministic else log_prob
        return PolicyOutput(ActionBuffers(continuous, discrete), raw, known.T, states)

    def _activated(self, summed: Array) -> Array:
        if self._is_relu:
            return np.maximum(summed, 0, out=summed)
        summed *= 0.5  # Swish through tanh, which cannot overflow.
        return summed * np.tanh(summed) + summed

    @torch.inference_mode()
    def _torch_features(self, decisions: DecisionSteps, states: Array) -> Array:
        inputs = self.policy.normalizer([torch.from_numpy(each) for each in decisions.observations])
        recurrent = RecurrentState(torch.from_numpy(states)) if states.size else None
        features, next_states = self.policy.backbone(inputs, recurrent)
        if next_states is not None:
            self.states.set(decisions.agent_ids, next_states.numpy())
        return features.numpy()


def _arrays(layer: torch.nn.Module) -> tuple[Array, Array]:
    weight, bias = (each.detach().numpy() for each in layer.parameters())
    return weight, bias[:, None]
