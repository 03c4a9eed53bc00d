"""Acts with a policy on NumPy arrays: through its ONNX graph, or else through torch."""

from typing import Any, NamedTuple

import numpy as np
import torch

from demotools.envs.agent_env import DecisionSteps
from demotools.format.reader import as_floats
from demotools.policy.agent_states import AgentStates
from demotools.policy.onnx.acting import ActingGraph, samples_in_graph
from demotools.policy.policy import Observation, Policy
from demotools.policy.state import LSTM
from demotools.spec import ActionBuffers, Array


class PolicyOutput(NamedTuple):
    """The actions, and what training needs to know of how they were chosen."""

    actions: ActionBuffers
    raw_continuous: Array
    log_prob: Array  # Of width 0 if the head has none, or did not sample. See `fill_log_probs`.
    lstm_state: Array  # Before this step.


class PolicyActor:
    """Runs the policy in torch. It puts the policy in eval mode, so a trainer gives it a copy."""

    def __init__(self, policy: Policy, deterministic: bool) -> None:
        self.policy, self._deterministic = policy.eval(), deterministic
        self.states = AgentStates(policy.state_layout.size)
        self._lstm_columns = policy.state_layout.slices.get(LSTM, slice(0))

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        return self.step(decisions).actions

    @torch.inference_mode()
    def step(self, decisions: DecisionSteps) -> PolicyOutput:
        policy, states = self.policy, self.states.get(decisions.agent_ids)
        state, masks, *sensors = (
            torch.from_numpy(rows).to(policy.device)
            for rows in (states, decisions.action_masks, *decisions.observations)
        )
        action, state = policy.step(Observation(sensors, masks), state, self._deterministic)
        self.states.set(decisions.agent_ids, state.cpu().numpy())
        continuous, discrete, raw, log_prob = (
            states[:, :0] if part is None else part.cpu().numpy() for part in action
        )
        actions = ActionBuffers(continuous, discrete.astype(np.int32))
        return PolicyOutput(actions, raw, log_prob, states[:, self._lstm_columns])

    def refresh(self) -> None:
        """Must follow any change to the policy's weights."""

    def fill_log_probs(self) -> None:
        """Must come before the outputs' log-probabilities are read, or the weights change."""


class GraphActor(PolicyActor):
    """Runs the graph that an export has, in a fraction of torch's time."""

    def __init__(
        self, policy: Policy, deterministic: bool, rng: np.random.Generator, is_trained_on: bool
    ) -> None:
        super().__init__(policy, deterministic)
        self._graph = ActingGraph(policy, deterministic, rng, is_trained_on)
        self._unfilled: list[tuple[Array, ...]] = []
        self._log_prob_size = 0
        if is_trained_on and "head_inputs" in self._graph.outputs:
            spec = policy.spec
            blank = [np.zeros((1, *shape), np.float32) for shape in spec.observation_shapes]
            masks = np.ones((1, spec.action_spec.mask_size), bool)
            _, _, columns = self._run(blank, masks, policy.initial_state(1).numpy())
            self._log_prob_size = self._log_probs(*columns).shape[1]

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be copied or sent to a worker, so the copy builds its own."""
        return actor_for, (self.policy, self._deterministic)

    def _run(
        self, sensors: list[Array], masks: Array, states: Array
    ) -> tuple[Array, Array, tuple[Array, ...]]:
        """The continuous actions, the next states, and the arguments of `_log_probs`."""
        found = self._graph.run(*map(as_floats, sensors), masks.astype(np.float32), states)
        continuous = found.get("continuous", empty := states[:, :0])
        raw, discrete = found.get("raw_continuous", continuous), found.get("discrete", empty)
        columns = found.get("head_inputs", empty), masks, raw, discrete
        return continuous, found.get("state", states), columns

    def step(self, decisions: DecisionSteps) -> PolicyOutput:
        states = self.states.get(decisions.agent_ids)
        continuous, next_states, columns = self._run(
            decisions.observations, decisions.action_masks, states
        )
        self.states.set(decisions.agent_ids, next_states)
        log_prob, (*_, raw, discrete) = np.empty((len(states), self._log_prob_size), "f4"), columns
        if self._log_prob_size:
            self._unfilled.append((log_prob, *columns))
        actions = ActionBuffers(continuous, discrete.astype(np.int32))
        return PolicyOutput(actions, raw, log_prob, states[:, self._lstm_columns])

    def refresh(self) -> None:
        self._graph.refresh()

    def fill_log_probs(self) -> None:
        """The head's own distribution gives them, in one call for a whole rollout."""
        if self._unfilled:
            (outputs, *columns), self._unfilled = zip(*self._unfilled, strict=True), []
            found, first = self._log_probs(*map(np.concatenate, columns)), 0
            for output in outputs:
                output[:] = found[first : (first := first + len(output))]

    @torch.inference_mode()
    def _log_probs(self, *columns: Array) -> Array:
        head_inputs, masks, raw, discrete = map(torch.from_numpy, columns)
        return self.policy.distribution(head_inputs, masks).log_prob(raw, discrete.long()).numpy()


def actor_for(
    policy: Policy,
    deterministic: bool,
    rng: np.random.Generator | None = None,
    is_trained_on: bool = False,
) -> PolicyActor:
    """Without `rng`, samples follow torch's seed. `is_trained_on` allows `refresh`."""
    if not samples_in_graph(policy):
        return PolicyActor(policy, deterministic)
    rng = rng or np.random.default_rng(0 if deterministic else int(torch.randint(2**31, ())))
    return GraphActor(policy, deterministic, rng, is_trained_on)
