"""Each agent's policy state, kept between the steps of its episode."""

import numpy as np

from demotools.spec import Array


class AgentStates:
    """An agent that is new, or was reset, has zeros."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._initial = np.zeros(size, np.float32)
        self._by_agent: dict[int, Array] = {}

    @property
    def agents(self) -> Array:
        """Those that have a state."""
        return np.array(list(self._by_agent), np.int64)

    def get(self, agents: Array) -> Array:
        if not self.size:
            return np.empty((len(agents), 0), np.float32)
        return np.stack([self._by_agent.get(agent, self._initial) for agent in agents.tolist()])

    def set(self, agents: Array, states: Array) -> None:
        if self.size:
            self._by_agent.update(zip(agents.tolist(), states, strict=True))

    def reset(self, agents: Array) -> None:
        for agent in agents.tolist():
            self._by_agent.pop(agent, None)
