"""The interface between environments and everything that acts in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from demotools.spec import ActionBuffers, Array, BehaviorSpec


@dataclass(frozen=True, eq=False)
class Decisions:
    """The agents that need an action."""

    agent_ids: Array
    observations: list[Array]  # One [N, ...] array per sensor.
    rewards: Array  # Earned since each agent's last decision; 0 at an episode's start.
    action_masks: Array  # [N, sum of branches], True = allowed.
    native_observations: Sequence[Any] = ()  # As the wrapped environment gave them, for scripts.

    def __len__(self) -> int:
        return len(self.agent_ids)


@dataclass(frozen=True, eq=False)
class Endings:
    """The agents whose episodes have ended."""

    agent_ids: Array
    observations: list[Array]
    rewards: Array
    truncated: Array

    def __len__(self) -> int:
        return len(self.agent_ids)


@dataclass(frozen=True, eq=False)
class Steps:
    """One behavior's news. An id in both parts ended an episode, then began the next."""

    decisions: Decisions
    endings: Endings | None = None


@runtime_checkable
class AgentEnv(Protocol):
    """Agents grouped by behavior. Agents and behaviors may join, leave and skip steps.

    Returned arrays belong to the caller: an environment does not write to them again.
    """

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]: ...

    def reset(self, seed: int | None = None) -> Mapping[str, Steps]: ...

    def step(self, actions: Mapping[str, ActionBuffers]) -> Mapping[str, Steps]:
        """Take one action for each of the last decisions, in their order."""

    def close(self) -> None: ...
