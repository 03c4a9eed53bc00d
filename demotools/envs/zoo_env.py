"""Copies of a PettingZoo parallel environment. Its interface is used, and never imported."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from demotools.envs.agent_env import AgentEnv, Steps, copy_seeds
from demotools.envs.native import NativeBehavior, frame_rate_of, picture_of
from demotools.envs.observations import ObservationCodec
from demotools.envs.parameters import Distribution, ResetOptions
from demotools.envs.spaces import ActionCodec
from demotools.errors import DemotoolsError
from demotools.spec import ActionBuffers, Array


def is_pettingzoo(env: object) -> bool:
    return callable(getattr(env, "action_space", None))


def _behavior_names(env: Any, in_teams: bool) -> dict[Any, str]:
    """`red_0` and `red_1` are both `red`, unless their spaces differ.

    Each such group is a team. If there is only one, each of its agents is.
    """
    groups: dict[str, list[Any]] = {}
    for agent in env.possible_agents:
        groups.setdefault(re.sub(r"[_\- ]?\d+$", "", str(agent)) or "agent", []).append(agent)
    names = {}
    for index, (name, agents) in enumerate(groups.items()):
        spaces = [(env.observation_space(agent), env.action_space(agent)) for agent in agents]
        are_alike = all(space == spaces[0] for space in spaces)
        for place, agent in enumerate(agents):
            team = f"?team={index if len(groups) > 1 else place}" if in_teams else ""
            names[agent] = f"{name if are_alike else agent}{team}"
    return names


class ZooAgentEnv(AgentEnv):
    """A copy that has no agents left is reset within the same step."""

    def __init__(self, envs: list[Any], in_teams: bool, is_borrowed: bool = False) -> None:
        first = envs[0]
        if hasattr(first, "agent_iter") or not hasattr(first, "possible_agents"):
            raise DemotoolsError(
                f"The PettingZoo environment {first} takes turns, or has no possible_agents. "
                "Give its parallel form, which is usually named parallel_env."
            )
        self._envs, self._is_borrowed = envs, is_borrowed
        self._names = _behavior_names(first, in_teams)
        self._agents = list(self._names)
        self._places = {agent: place for place, agent in enumerate(self._agents)}
        self._behaviors = {
            name: NativeBehavior(first.observation_space(agent), first.action_space(agent))
            for agent, name in self._names.items()
        }
        self.behavior_specs = {name: each.spec for name, each in self._behaviors.items()}
        self._options, self.frame_rate = ResetOptions(), frame_rate_of(first)
        self._steps: dict[str, Steps] = {}
        self._last_seen: dict[tuple[int, Any], Any] = {}  # For an ending that has no observation.

    def reset(self, seed: int | None = None) -> Mapping[str, Steps]:
        for copy, copy_seed in enumerate(copy_seeds(seed, len(self._envs))):
            self._restart(copy, copy_seed)
        return self._take_steps()

    def step(self, actions: Mapping[str, ActionBuffers]) -> Mapping[str, Steps]:
        chosen: list[dict[Any, Any]] = [{} for _ in self._envs]
        for name, part in actions.items():
            ids, natives = (
                self._steps[name].decisions.agent_ids,
                self._behaviors[name].actions.decode(part),
            )
            for agent_id, action in zip(ids.tolist(), natives, strict=True):
                copy, place = divmod(agent_id, len(self._agents))
                chosen[copy][self._agents[place]] = action
        for copy, env in enumerate(self._envs):
            observations, rewards, terminated, truncated, infos = env.step(chosen[copy])
            ended = {
                a for a in (*chosen[copy], *observations) if terminated.get(a) or truncated.get(a)
            }
            living = [agent for agent in env.agents if agent not in ended]
            # An agent that leaves without a flag of its own ends as the round did.
            is_time_up = any(truncated.values()) and not any(terminated.values())
            for agent in (agent for agent in chosen[copy] if agent not in living):
                seen = observations.get(agent, self._last_seen[copy, agent])
                is_truncated = not terminated.get(agent) if agent in ended else is_time_up
                outcome = seen, rewards.get(agent, 0), is_truncated, infos.get(agent) or {}
                self._behaviors[self._names[agent]].end(self._id(copy, agent), *outcome)
            if living:
                self._ask(copy, living, observations, rewards, infos)
            else:
                self._restart(copy, None)
        return self._take_steps()

    def _id(self, copy: int, agent: Any) -> int:
        return copy * len(self._agents) + self._places[agent]

    def _restart(self, copy: int, seed: int | None) -> None:
        env = self._envs[copy]
        observations, infos = env.reset(seed=seed, **self._options.draw())
        self._ask(copy, env.agents, observations, {}, infos)

    def _ask(
        self, copy: int, agents: list[Any], observations: Any, rewards: Any, infos: Any
    ) -> None:
        for agent in agents:
            seen = self._last_seen[copy, agent] = observations[agent]
            behavior = self._behaviors[self._names[agent]]
            behavior.decide(
                self._id(copy, agent), seen, rewards.get(agent, 0), infos.get(agent) or {}
            )

    def _take_steps(self) -> Mapping[str, Steps]:
        self._steps = {
            name: self._grouped(tracker.take_steps()) for name, tracker in self._behaviors.items()
        }
        return self._steps

    def _grouped(self, steps: Steps) -> Steps:
        """A behavior's agents in one copy are a group."""
        sides: list[Any] = [
            side
            if side is None
            else replace(side, group_ids=side.agent_ids // len(self._agents) + 1)
            for side in (steps.decisions, steps.terminals)
        ]
        return Steps(*sides)

    def set_parameters(self, changed: Mapping[str, Distribution]) -> None:
        self._options.update(changed)

    def action_codec(self, behavior: str) -> ActionCodec:
        return self._behaviors[behavior].actions

    def observation_codec(self, behavior: str) -> ObservationCodec:
        return self._behaviors[behavior].observations

    def played(self, behavior: str, actions: ActionBuffers) -> ActionBuffers:
        return self.action_codec(behavior).as_played(actions)

    def render(self) -> Array | None:
        return picture_of(self._envs[0])

    def provenance(self, behavior: str) -> dict[str, Any]:
        name = getattr(self._envs[0], "metadata", {}).get("name")
        return {"env": name, "action_bounds": self.action_codec(behavior).bounds}

    def close(self) -> None:
        for env in () if self._is_borrowed else self._envs:
            env.close()
