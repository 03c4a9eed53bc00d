"""What an actor would have done on recorded steps."""

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.envs.agent_env import DecisionSteps
from demotools.rollout.actors import Actor
from demotools.spec import ActionBuffers, Array, SensorKind

_STEPS_AT_ONCE = 256
_MAX_STEPS, _MAX_FRAMES = 20_000, 2000
_LONGEST_SEGMENT = 500


def replay(demos: Demonstrations, actor: Actor, firsts: Array, lengths: Array) -> ActionBuffers:
    """The actions for runs of consecutive steps, end to end. Each run starts from a blank state."""
    predicted, rows = (
        demos.spec.action_spec.empty_action(int(lengths.sum())),
        demos.observation_rows,
    )
    if not actor.states.size:
        firsts, lengths = steps_of(firsts, lengths), np.ones(len(predicted), np.int64)
    places = lengths.cumsum() - lengths
    for start in range(0, len(firsts), _STEPS_AT_ONCE):
        group = np.arange(start, min(start + _STEPS_AT_ONCE, len(firsts)))
        for age in range(lengths[group].max()):
            runs = group[lengths[group] > age]
            steps = firsts[runs] + age
            seen = [np.nan_to_num(np.asarray(column[rows[steps]])) for column in demos.observations]
            actions = actor.act(
                DecisionSteps(runs, seen, demos.rewards[steps], demos.action_masks[steps])
            )
            predicted.continuous[places[runs] + age] = actions.continuous
            predicted.discrete[places[runs] + age] = actions.discrete
        actor.states.reset(group)
    return predicted


def steps_of(firsts: Array, lengths: Array) -> Array:
    return np.arange(lengths.sum()) + np.repeat(firsts - (lengths.cumsum() - lengths), lengths)


def segments_of(demos: Demonstrations, steps: Array) -> tuple[Array, Array]:
    """The firsts and lengths of runs within `steps`: few and short enough to replay in seconds."""
    starts = np.flatnonzero(np.diff(demos.observation_rows[steps], prepend=-2) != 1)
    ages = np.arange(len(steps)) - np.repeat(starts, np.diff(starts, append=len(steps)))
    starts = np.flatnonzero(ages % _LONGEST_SEGMENT == 0)
    limit = _MAX_FRAMES if demos.spec.sensors_of(SensorKind.IMAGE) else _MAX_STEPS
    kept = slice(None, None, -(-len(steps) // limit))
    return steps[starts][kept], np.diff(starts, append=len(steps))[kept]
