"""A recurrent critic follows each episode as the policy does, so that no sequence starts blank."""

from dataclasses import replace

import numpy as np
import torch

from demotools.policy.agent_states import AgentStates
from demotools.policy.backbone import Backbone
from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy
from demotools.policy.recurrent import RecurrentState
from demotools.rl.batch import Transitions, in_episode_order


class CriticStates:
    """`backbone` is the critic's, or None if the critic has none of its own."""

    def __init__(self, policy: Policy, backbone: Backbone | None) -> None:
        self._policy, self._backbone = policy, backbone
        self._latest = AgentStates(policy.lstm_size)

    def added_to(self, steps: Transitions) -> Transitions:
        """The newest steps, with the critic's LSTM state after the policy's in `lstm_state`."""
        policy, backbone = self._policy, self._backbone
        if not policy.lstm_size or backbone is None:
            return steps
        states = np.empty((len(steps), policy.lstm_size), np.float32)
        with evaluating(backbone):
            for episodes, rows in in_episode_order(steps.episode_id):
                states[rows] = self._latest.get(episodes)
                state, *sensors = (
                    torch.from_numpy(column[rows]).to(policy.device)
                    for column in (states, *steps.observations)
                )
                _, next_state = backbone(policy.normalizer(sensors), RecurrentState(state))
                self._latest.set(episodes, next_state.cpu().numpy())
        self._latest.reset(steps.episode_id[steps.terminated | steps.truncated])
        return replace(
            steps, lstm_state=np.concatenate([steps.lstm_state, states[:, None]], axis=1)
        )
