"""What a model would have done on each recorded step, and how far that is from what was done."""

from collections.abc import Iterator

import numpy as np

from demotools.envs.agent_env import DecisionSteps
from demotools.episode import Demonstrations
from demotools.rollout.actors import Actor
from demotools.spec import ActionBuffers, Array

_STEPS_AT_ONCE = 256


def predict(demos: Demonstrations, actor: Actor) -> ActionBuffers:
    predicted, rows = demos.spec.action_spec.empty_action(demos.steps), demos.observation_rows
    episode_of_step = demos.episode_of_step
    for steps in _batches(demos, in_order=actor.states.size > 0):
        seen = [np.nan_to_num(np.asarray(column[rows[steps]])) for column in demos.observations]
        asked = DecisionSteps(
            episode_of_step[steps], seen, demos.rewards[steps], demos.action_masks[steps]
        )
        actions = actor.act(asked)
        predicted.continuous[steps], predicted.discrete[steps] = (
            actions.continuous,
            actions.discrete,
        )
    return predicted


def _batches(demos: Demonstrations, in_order: bool) -> Iterator[Array]:
    """With memory, a batch holds one step of each of several episodes."""
    firsts, lengths = demos.first_steps, demos.lengths
    if not in_order:
        firsts, lengths = np.arange(demos.steps), np.ones(demos.steps, np.int64)
    for start in range(0, len(firsts), _STEPS_AT_ONCE):
        group = slice(start, start + _STEPS_AT_ONCE)
        for age in range(lengths[group].max()):
            yield firsts[group][lengths[group] > age] + age


def by_episode(demos: Demonstrations, predicted: ActionBuffers) -> Array:
    """From 0 to 1: the mean over steps and actions of a wrong choice, or of a distance / 2."""
    distances = np.abs(demos.actions.continuous.clip(-1, 1) - predicted.continuous) / 2
    errors = np.hstack(
        [np.nan_to_num(distances, nan=1), demos.actions.discrete != predicted.discrete]
    )
    return np.add.reduceat(errors.mean(axis=1, dtype=float), demos.first_steps) / demos.lengths
