"""Fills the columns `residual_inputs` and `next_residual_inputs` of transitions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from demotools.format.reader import as_floats
from demotools.policy.agent_states import AgentStates
from demotools.policy.layers import evaluating
from demotools.policy.onnx.acting import ActingGraph, samples_in_graph
from demotools.policy.policy import Observation, Policy
from demotools.policy.residual import ResidualPolicy
from demotools.rl.batch import Transitions, in_episode_order
from demotools.spec import Array


def residual_input_filler(policy: Policy) -> Callable[[Transitions], Transitions]:
    """For transitions in the order of their episodes. Other policies' pass through unchanged."""
    return _Replayer(policy).filled if isinstance(policy, ResidualPolicy) else lambda steps: steps


class _Replayer:
    """Runs the frozen policy along each episode again.

    That policy is deterministic, so this gives what the actor saw, and also serves for
    demonstrations and for the observation after a time limit.
    """

    def __init__(self, policy: ResidualPolicy) -> None:
        self._policy, self._size = policy, policy.residual.input_size
        # Per episode: 1 once it has begun, the inputs at its next step, and the state after that.
        self._pending = AgentStates(1 + self._size + policy.state_layout.size)

    def filled(self, steps: Transitions) -> Transitions:
        inputs, next_inputs = np.empty((2, len(steps), self._size), np.float32)
        input_columns = slice(1, 1 + self._size)
        for episodes, rows in in_episode_order(steps.episode_id):
            pending = self._pending.get(episodes)
            if (is_new := pending[:, 0] == 0).any():
                pending[is_new] = self._step(
                    steps.observations, steps.action_masks, rows[is_new], pending[is_new]
                )
            following = self._step(steps.next_observations, steps.next_action_masks, rows, pending)
            inputs[rows], next_inputs[rows] = (
                pending[:, input_columns],
                following[:, input_columns],
            )
            self._pending.set(episodes, following)
        self._pending.reset(steps.episode_id[steps.terminated | steps.truncated])
        return replace(steps, residual_inputs=inputs, next_residual_inputs=next_inputs)

    @cached_property
    def _graph(self) -> ActingGraph | None:
        """None if the policy has no graph, or its normalizer is still learning new values."""
        policy = self._policy
        if policy.config.new_values or not samples_in_graph(policy):
            return None
        return ActingGraph(policy.without_cameras(), False, np.random.default_rng(0), False)

    def _step(self, sensors: list[Array], masks: Array, rows: Array, pending: Array) -> Array:
        columns = pending[:, 1 + self._size :], masks[rows], *(each[rows] for each in sensors)
        if self._graph:
            state, row_masks, *seen = columns
            found = self._graph.run(*map(as_floats, seen), row_masks.astype(np.float32), state)
            results = [found["head_inputs"], found.get("state", state)]
        else:
            tensors = [torch.from_numpy(each).to(self._policy.device) for each in columns]
            with evaluating(self._policy):
                stepped = self._policy.frozen_step(
                    Observation(tensors[2:], tensors[1]), tensors[0], True
                )
            results = [each.cpu().numpy() for each in stepped]
        return np.hstack([np.ones((len(rows), 1), np.float32), *results])
