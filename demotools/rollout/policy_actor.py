"""Acts with a torch policy, on NumPy arrays."""

from typing import NamedTuple

import numpy as np
import torch

from demotools.envs.agent_env import DecisionSteps
from demotools.policy.agent_states import AgentStates
from demotools.policy.policy import Observation, Policy
from demotools.policy.state import LSTM
from demotools.spec import ActionBuffers, Array


class PolicyOutput(NamedTuple):
    """The actions, and what training needs to know of how they were chosen."""

    actions: ActionBuffers
    raw_continuous: Array
    log_prob: Array  # Of width 0 if the head has none, or did not sample.
    lstm_state: Array  # Before this step.


class PolicyActor:
    """It puts its policy in eval mode, so a trainer gives it a copy."""

    def __init__(self, policy: Policy, deterministic: bool) -> None:
        self.policy, self._deterministic = policy.eval(), deterministic
        self.states = AgentStates(policy.state_layout.size)

    def act(self, decisions: DecisionSteps) -> ActionBuffers:
        return self.step(decisions).actions

    @torch.inference_mode()
    def step(self, decisions: DecisionSteps) -> PolicyOutput:
        policy, states = self.policy, self.states.get(decisions.agent_ids)
        device = policy.device
        state, masks, *sensors = (
            torch.from_numpy(rows).to(device)
            for rows in (states, decisions.action_masks, *decisions.observations)
        )
        action, state = policy.step(Observation(sensors, masks), state, self._deterministic)
        self.states.set(decisions.agent_ids, state.cpu().numpy())
        continuous, discrete, raw, log_prob = (
            states[:, :0] if part is None else part.cpu().numpy() for part in action
        )
        lstm_state = states[:, policy.state_layout.slices.get(LSTM, slice(0))]
        actions = ActionBuffers(continuous, discrete.astype(np.int32))
        return PolicyOutput(actions, raw, log_prob, lstm_state)
