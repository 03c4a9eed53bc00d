"""The one agent whose controls a person holds, in an environment that may have many."""

from demotools.envs.agent_env import ActionsByBehavior, StepsByBehavior
from demotools.rollout.episodes import AgentKey
from demotools.spec import ActionBuffers, split_team

_MAX_ABSENCE = 100  # Steps of the environment. Decision periods are shorter.


class Seat:
    """It stays with its agent from episode to episode, and moves on if that agent leaves."""

    def __init__(self, name: str, steps: StepsByBehavior) -> None:
        """Some agent of the behavior `name` must be deciding in `steps`."""
        self._name, self._step = name, 0
        self._seen_at: dict[AgentKey, int] = {}
        self._note(steps)
        self.agent = min(self._seen_at)

    def holds(self, agent: AgentKey) -> bool:
        return agent == self.agent

    def row_in(self, steps: StepsByBehavior) -> int | None:
        """The agent's row among its behavior's decisions, if it decides now. Call it each step."""
        self._note(steps)
        if self._seen_at.get(self.agent) != self._step:
            return None
        behavior, agent_id = self.agent
        return steps[behavior].decisions.agent_ids.tolist().index(agent_id)

    @property
    def is_vacant(self) -> bool:
        """Whether its agent has left, and another could take its place."""
        return bool(self._seen_at) and self.agent not in self._seen_at

    def move_on(self) -> None:
        agents = sorted(self._seen_at)
        self.agent = next((agent for agent in agents if agent > self.agent), agents[0])

    def describe(self) -> dict[str, str]:
        """For the window's status. Empty if there is only one agent."""
        agents = sorted({*self._seen_at, self.agent})
        return {"agent": f"{agents.index(self.agent) + 1} of {len(agents)}"} if agents[1:] else {}

    def with_action(
        self, actions: ActionsByBehavior, row: int, action: ActionBuffers
    ) -> ActionsByBehavior:
        """`actions`, with `action` in this agent's row."""
        given = actions[self.agent[0]]
        changed = ActionBuffers(given.continuous.copy(), given.discrete.copy())
        changed.continuous[row], changed.discrete[row] = action.continuous[0], action.discrete[0]
        return {**actions, self.agent[0]: changed}

    def _note(self, steps: StepsByBehavior) -> None:
        self._step += 1
        for behavior, team_steps in steps.items():
            if split_team(behavior)[0] == self._name:
                ids = team_steps.decisions.agent_ids.tolist()
                self._seen_at |= {(behavior, each): self._step for each in ids}
        oldest = self._step - _MAX_ABSENCE
        self._seen_at = {agent: at for agent, at in self._seen_at.items() if at > oldest}
