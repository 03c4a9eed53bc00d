"""Recordings in which an agent played, and a teacher took over: what each step has to teach."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import REACTION_STEPS_KEY, ActedBy, Ending, Episode, Mark
from demotools.spec import ActionBuffers, Array

_MAX_REACTION_STEPS = 100


def reaction_steps(demos: Demonstrations) -> int:
    """How late the teacher's take-overs came."""
    steps = demos.provenance.get(REACTION_STEPS_KEY)
    return min(max(steps, 0), _MAX_REACTION_STEPS) if isinstance(steps, int) else 0


def steps_to_takeover(demos: Demonstrations) -> Array:
    """For each step of the agent, how many steps later the teacher took over, or else infinity."""
    is_agent, steps = demos.acted_by == ActedBy.AGENT, np.arange(demos.steps)
    others = np.append(np.flatnonzero(~is_agent), demos.steps)
    following = others[others.searchsorted(steps)]
    episodes = np.append(demos.episode_of_step, -1)
    return np.where(is_agent & (episodes[following] == episodes[steps]), following - steps, np.inf)


def taught_actions(demos: Demonstrations) -> tuple[ActionBuffers, Array]:
    """The action to imitate at each step, and flags for the steps that have one.

    A person takes over in answer to what they saw a reaction time ago. So the agent's steps since
    then get the person's first action, and its earlier steps teach nothing. Of the choices, only
    one that the person overruled is replaced. The others become -1, since they may have been right.
    """
    if not (is_agent := demos.acted_by == ActedBy.AGENT).any():
        return demos.actions, ~is_agent
    ahead = steps_to_takeover(demos)
    is_late = ahead <= reaction_steps(demos)
    sources = np.arange(demos.steps) + np.where(is_late, ahead, 0).astype(np.int64)
    taught, played = demos.actions[sources], demos.actions.discrete
    overruled = played[sources - is_late]
    is_replaced = (played == overruled) & (taught.discrete != overruled)
    taught.discrete[is_late[:, None] & ~is_replaced] = -1
    return taught, ~is_agent | is_late


def demonstrated_parts(episode: Episode) -> Iterator[Episode]:
    """The stretches that the agent did not play, each as an episode."""
    edges = np.flatnonzero(np.diff(episode.acted_by != ActedBy.AGENT, prepend=False, append=False))
    for first, stop in edges.reshape(-1, 2).tolist():
        steps, is_last = slice(first, stop), stop == len(episode)
        yield replace(
            episode,
            observations=tuple(column[first : stop + 1] for column in episode.observations),
            actions=episode.actions[steps],
            rewards=episode.rewards[steps],
            group_rewards=episode.group_rewards[steps],
            action_masks=episode.action_masks[steps],
            acted_by=episode.acted_by[steps],
            ending=episode.ending if is_last else Ending.UNFINISHED,
            mark=episode.mark if is_last else min(episode.mark, Mark.NONE),
        )
