"""The interface between environments and everything that acts in them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from demotools.envs.observations import ObservationCodec
from demotools.envs.parameters import Distribution
from demotools.envs.spaces import ActionCodec, space_of
from demotools.errors import DemotoolsError
from demotools.spec import ActionBuffers, Array, BehaviorSpec


@dataclass(frozen=True, eq=False)
class AgentSteps:
    """One row per agent."""

    agent_ids: Array
    observations: list[Array]  # One [N, ...] array per sensor.
    rewards: Array  # Its own, since its last decision; 0 at an episode's start.
    # Unity's multi-agent groups. None stands for zeros, and the id 0 for no group.
    group_ids: Array | None = field(default=None, kw_only=True)
    group_rewards: Array | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.agent_ids)

    def require_finite(self, behavior: str, remedy: str) -> None:
        for index, column in enumerate([self.rewards, self.group_rewards, *self.observations], -2):
            if column is None or column.dtype == np.uint8:
                continue
            if np.count_nonzero(np.isfinite(column)) < column.size:
                what = f"value in sensor {index}" if index >= 0 else "reward"
                raise DemotoolsError(
                    f"The environment gave '{behavior}' a NaN or infinite {what}. {remedy}"
                )


@dataclass(frozen=True, eq=False)
class DecisionSteps(AgentSteps):
    """The agents that need an action."""

    action_masks: Array  # [N, sum of branches], True = allowed.
    native_observations: Sequence[Any] = ()  # As the wrapped environment gave them, for scripts.


@dataclass(frozen=True, eq=False)
class TerminalSteps(AgentSteps):
    """The agents whose episodes have ended."""

    truncated: Array
    successes: Sequence[bool | None] = ()  # Where the environment tells.


@dataclass(frozen=True, eq=False)
class Steps:
    """One behavior's agents. An id in both parts ended an episode, then began the next."""

    decisions: DecisionSteps
    terminals: TerminalSteps | None = None


StepsByBehavior = Mapping[str, Steps]
ActionsByBehavior = Mapping[str, ActionBuffers]

Aggregation = Literal["mean", "latest", "sum", "histogram"]


class Stat(NamedTuple):
    """A metric of the environment's own, and how a summary combines those of one tag."""

    tag: str
    value: float
    aggregation: Aggregation


class AgentEnv(ABC):
    """Agents grouped by behavior. Agents and behaviors may join, leave and skip steps.

    A behavior's name may end in `?team=N`. Returned arrays belong to the caller: an environment
    does not write to them again.
    """

    behavior_specs: dict[str, BehaviorSpec]  # Those seen so far.
    frame_rate: float = 30
    has_own_window = False  # A person watches that, and the environment sets the pace.

    @abstractmethod
    def reset(self, seed: int | None = None) -> Mapping[str, Steps]:
        """Begin anew. Episodes that were under way get no ending."""

    @abstractmethod
    def step(self, actions: Mapping[str, ActionBuffers]) -> Mapping[str, Steps]:
        """Take one action for each of the last decisions, in their order."""

    @abstractmethod
    def close(self) -> None: ...

    def plan_episodes(self, seed: int, count: int) -> None:  # noqa: B027
        """From the next reset on, play so many episodes, each from a seed of its own, if it can.

        Any policy then meets the same episodes, and a copy that has no more to play rests.
        """

    def set_parameters(self, changed: Mapping[str, Distribution]) -> None:  # noqa: B027
        """They apply from each agent's next episode, at the latest."""

    def take_stats(self) -> list[Stat]:
        return []

    def action_codec(self, behavior: str) -> ActionCodec:
        """Between actions and the form in which a script gives them."""
        return ActionCodec(space_of(self.behavior_specs[behavior].action_spec))

    def observation_codec(self, behavior: str) -> ObservationCodec | None:
        """From the environment's own observations to sensors. None if they are the same."""
        return None

    def played(self, behavior: str, actions: ActionBuffers) -> ActionBuffers:
        """What the last `step` really played, when it was given `actions`."""
        return actions

    def render(self) -> Array | None:
        """The first copy's picture, as uint8 [H, W, 3], if it draws one."""
        return None

    def provenance(self, behavior: str) -> dict[str, Any]:
        """What a recording says of its source."""
        return {}


def copy_seeds(seed: int | None, count: int) -> list[int | None]:
    """The first copy takes the seed itself.

    Seeding the others with seed + i would make runs of neighbouring seeds share their episodes.
    """
    return [seed, *np.random.SeedSequence(seed).generate_state(count - 1).tolist()]
