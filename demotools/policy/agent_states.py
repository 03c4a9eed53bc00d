"""What a recurrent policy remembers of each agent's episode."""

import numpy as np

from demotools.spec import Array


class AgentMemories:
    """An agent that is new, or was forgotten, has zeros."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._blank = np.zeros(size, np.float32)
        self._by_agent: dict[int, Array] = {}

    def recall(self, agents: Array) -> Array:
        return np.stack([self._by_agent.get(agent, self._blank) for agent in agents.tolist()])

    def keep(self, agents: Array, memories: Array) -> None:
        self._by_agent.update(zip(agents.tolist(), memories, strict=True))

    def forget(self, agents: Array) -> None:
        for agent in agents.tolist():
            self._by_agent.pop(agent, None)
