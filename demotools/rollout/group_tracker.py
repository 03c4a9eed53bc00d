"""Follows the members of each multi-agent group, for a critic that sees them all."""

from collections import defaultdict

from demotools.envs.agent_env import AgentSteps, DecisionSteps, Steps
from demotools.rl.batch import GroupStep, Member
from demotools.spec import ActionBuffers, Array


class GroupTracker:
    """For one team of one behavior. Members may decide at different times, and end early."""

    def __init__(self) -> None:
        self._groups: dict[int, int] = {}  # Of each agent that awaits an outcome.
        self._acting: defaultdict[int, dict[int, Member]] = defaultdict(dict)  # By group.
        self._newest: dict[int, list[Array]] = {}
        self._mate_rewards: defaultdict[int, float] = defaultdict(float)

    def add_decisions(self, decisions: DecisionSteps, actions: ActionBuffers) -> None:
        groups = [0] * len(decisions) if decisions.group_ids is None else decisions.group_ids
        for row, agent in enumerate(decisions.agent_ids.tolist()):
            self._leave_group(agent)
            # An agent in no group is alone in one of its own.
            group = self._groups[agent] = 2 * int(groups[row]) if groups[row] else 2 * agent + 1
            sensors = self._newest[agent] = [column[row] for column in decisions.observations]
            member = Member(sensors, actions.continuous[row], actions.discrete[row])
            self._acting[group][agent] = member

    def complete(self, steps: Steps) -> list[GroupStep]:
        """One for each transition that `steps` finishes, in `AgentProcessor`'s order."""
        ended = self._observe(steps.terminals, set()) if steps.terminals else {}
        deciding = self._observe(steps.decisions, set(ended))
        dead = {
            a for a, row in ended.items() if steps.terminals and not steps.terminals.truncated[row]
        }
        completed = []
        for agent in (*ended, *deciding):
            members = self._acting[self._groups[agent]]
            mates = [member for other, member in members.items() if other != agent]
            survivors = [self._newest[other] for other in members if other not in dead]
            completed.append(GroupStep(mates, survivors, self._mate_rewards.pop(agent, 0.0)))
        for agent in ended:
            self._leave_group(agent)
            del self._newest[agent]
        return completed

    def _observe(self, agents: AgentSteps, restarted: set[int]) -> dict[int, int]:
        """Returns the rows of those that had acted."""
        ids = enumerate(agents.agent_ids.tolist())
        rows = {
            agent: row for row, agent in ids if agent in self._groups and agent not in restarted
        }
        for agent, row in rows.items():
            self._newest[agent] = [column[row] for column in agents.observations]
            if reward := float(agents.rewards[row]):
                for mate in self._acting[self._groups[agent]].keys() - {agent}:
                    self._mate_rewards[mate] += reward
        return rows

    def _leave_group(self, agent: int) -> None:
        if (group := self._groups.pop(agent, None)) is not None:
            del self._acting[group][agent]
            if not self._acting[group]:
                del self._acting[group]
