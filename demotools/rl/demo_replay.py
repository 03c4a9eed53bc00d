"""Demonstrations as transitions that can share a batch with the policy's own."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from demotools.policy.categorical import NO_LABEL
from demotools.policy.policy import Policy
from demotools.rl.batch import Transitions
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.residual_inputs import residual_input_filler
from demotools.spec import Array

_RECENT_EPISODES, _MIN_SHARE = 32, 1 / 8


class UnbeatenShare:
    """The share of the recorded episodes that earned as much as the agent's recent ones do.

    An n-step return follows the demonstrator's later actions. That teaches a critic much while the
    demonstrator is the better player, and holds the values down once the agent is.
    """

    def __init__(self, recorded_returns: Array) -> None:
        self._recorded = recorded_returns
        self._open: dict[int, float] = {}
        self._recent: deque[float] = deque(maxlen=_RECENT_EPISODES)

    def add(self, steps: Transitions) -> None:
        columns = steps.episode_id, steps.rewards, steps.terminated | steps.truncated
        for episode, reward, has_ended in zip(*(each.tolist() for each in columns), strict=True):
            self._open[episode] = self._open.get(episode, 0.0) + reward
            if has_ended:
                self._recent.append(self._open.pop(episode))

    @property
    def value(self) -> float:
        """Never 0, so that the critic keeps knowing the states that only the recordings show."""
        if not len(self._recorded) or len(self._recent) < _RECENT_EPISODES // 2:
            return 1.0
        return max(float(np.mean(self._recorded >= np.mean(self._recent))), _MIN_SHARE)


def demo_transitions(demos: DemoDataset, policy: Policy) -> Iterator[Transitions]:
    """In blocks, with all episodes side by side. For a residual actor, they have its inputs."""
    (firsts, lasts), order = demos.segment_ends, demos.steps[_by_age(demos)]
    with_residual_inputs = residual_input_filler(policy)
    for steps in np.split(order, range(demos.steps_at_once, len(order), demos.steps_at_once)):
        block = demos.transitions(steps, with_next=True)
        is_last = steps == lasts[steps]
        block.next_action_masks[~is_last] = demos.demos.action_masks[steps[~is_last] + 1]
        block.truncated = is_last & ~block.terminated
        block.episode_id = firsts[steps]
        block.rewards = np.nan_to_num(block.rewards, posinf=0, neginf=0)
        # The game did nothing on a choice that was not allowed, which is what choice 0 means.
        block.discrete[block.discrete == NO_LABEL] = 0
        yield with_residual_inputs(block)


def _by_age(demos: DemoDataset) -> Array:
    return np.argsort(demos.steps - demos.segment_ends[0][demos.steps], kind="stable")


def shaped_like(steps: Transitions, policy_steps: Transitions) -> Transitions:
    """With zeros in the columns that only a policy's steps have, and its type of images."""

    def zeros(column: Array) -> Array:
        return np.zeros((len(steps), *column.shape[1:]), column.dtype)

    return replace(
        steps,
        observations=list(map(_converted, steps.observations, policy_steps.observations)),
        next_observations=list(map(_converted, steps.next_observations, policy_steps.observations)),
        raw_continuous=zeros(policy_steps.raw_continuous),
        log_prob=zeros(policy_steps.log_prob),
        lstm_state=zeros(policy_steps.lstm_state),
    )


def residual_inputs_of(demos: DemoDataset, policy: Policy) -> tuple[torch.Tensor, torch.Tensor]:
    """What the residual actor would see at each of `demos.steps`, and the masks there."""
    pairs = [(each.residual_inputs, each.action_masks) for each in demo_transitions(demos, policy)]
    columns, order = map(np.concatenate, zip(*pairs, strict=True)), _by_age(demos).argsort()
    inputs, masks = (torch.from_numpy(each[order]) for each in columns)
    return inputs.to(policy.device), masks.to(policy.device)


def _converted(rows: Array, like: Array) -> Array:
    if rows.dtype == like.dtype:
        return rows
    return (
        (rows * 255).round().astype(np.uint8) if like.dtype == np.uint8 else rows / np.float32(255)
    )
