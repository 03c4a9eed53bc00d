"""Batches of demonstrated steps: single ones, or sequences with the LSTM state before each."""

from collections.abc import Iterator

import numpy as np
import torch

from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy
from demotools.policy.recurrent import RecurrentState
from demotools.rl.batch import Batch
from demotools.rl.buffers import split_sequences
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import Array


class StepSampler:
    def __init__(
        self, policy: Policy, demos: DemoDataset, steps: Array, rng: np.random.Generator
    ) -> None:
        self.policy, self._demos, self.steps, self._rng = policy, demos, steps, rng
        self._has_sampled = False

    def sample(self, size: int, count: int = 1) -> Iterator[Batch]:
        """`count` training batches of about `size` steps, with no step twice."""
        # Whatever is trained on can never again count as held out.
        if not self._has_sampled and self.policy.cloned_episodes is not None:
            self.policy.cloned_episodes.update(self._demos.checksums_at(self.steps).tolist())
        self._has_sampled = True
        return self._sample(size, count)

    def _sample(self, size: int, count: int) -> Iterator[Batch]:
        size = min(size, len(self.steps))
        chosen = self._rng.choice(len(self.steps), count * size, replace=False)
        return self._demos.batches(self.steps[chosen], size)

    def in_order(self) -> Iterator[Batch]:
        return self._demos.batches(self.steps)


class SequenceSampler(StepSampler):
    """Each sequence starts from the LSTM state that all of the episode before it leads to.

    Those states go stale as the policy learns, so they are recomputed after each epoch, and more
    often at first. The boundaries shift each time, so that no cue is always cut off from the
    action that needs it.
    """

    def __init__(
        self,
        policy: Policy,
        demos: DemoDataset,
        steps: Array,
        rng: np.random.Generator,
        sequence_length: int,
    ) -> None:
        super().__init__(policy, demos, steps, rng)
        self._sequence_length = sequence_length
        # A segment is an episode, or a part of one that lies between left-out steps.
        breaks = np.flatnonzero(np.diff(steps + demos.episode_of_step[steps]) != 1) + 1
        self._segment_starts, self._segment_ends = (
            np.append(0, breaks),
            np.append(breaks, len(steps)),
        )
        self._sampled = self._refresh_at = 0

    def _sample(self, size: int, count: int) -> Iterator[Batch]:
        if self._sampled >= self._refresh_at:
            self._refresh(first_length=int(self._rng.integers(self._sequence_length)) + 1)
            self._refresh_at = self._sampled + min(self._sampled + 4 * size, len(self.steps))
        chosen = self._rng.permutation(len(self._starts))
        chosen = chosen[: np.searchsorted(self._lengths[chosen].cumsum(), count * size) + 1]
        self._sampled += int(self._lengths[chosen].sum())
        return self._batches(chosen, size)

    def in_order(self) -> Iterator[Batch]:
        self._refresh(first_length=self._sequence_length)
        return self._batches(self._starts.argsort(), self._demos.steps_at_once)

    def _batches(self, sequences: Array, size: int) -> Iterator[Batch]:
        lengths = self._lengths[sequences]
        for owners, own_lengths in split_sequences(np.repeat(sequences, lengths), lengths, size):
            firsts = np.repeat(own_lengths.cumsum() - own_lengths, own_lengths)
            places = self._starts[owners] + np.arange(len(owners)) - firsts
            batch = self._demos.batch(self.steps[places], own_lengths)
            batch.lstm_state = self._states[owners, None]
            yield batch

    def _refresh(self, first_length: int) -> None:
        """All segments advance together, a sequence at a time. A short one stays whole."""
        starts, ends, length = self._segment_starts, self._segment_ends, first_length
        states = torch.zeros(len(starts), self.policy.lstm_size, device=self.policy.device)
        goes_on = ends - starts > self._sequence_length
        levels = []
        while True:
            levels.append((starts, np.where(goes_on, length, ends - starts), states))
            if not goes_on.any():
                break
            with evaluating(self.policy):
                states = self._advance(starts[goes_on], length, states[goes_on])
            starts, ends, length = starts[goes_on] + length, ends[goes_on], self._sequence_length
            goes_on = ends - starts > length
        all_starts, all_lengths, all_states = zip(*levels, strict=True)
        self._starts, self._lengths = np.concatenate(all_starts), np.concatenate(all_lengths)
        self._states = torch.cat(all_states)

    def _advance(self, starts: Array, length: int, states: torch.Tensor) -> torch.Tensor:
        policy, at_once = self.policy, max(self._demos.steps_at_once // length, 1)
        following = []
        for first in range(0, len(starts), at_once):
            places = starts[first : first + at_once, None] + np.arange(length)
            batch = self._demos.batch(self.steps[places.ravel()], np.full(len(places), length))
            recurrent = RecurrentState(states[first : first + at_once], batch.lengths)
            following.append(policy.backbone(policy.normalizer(batch.observations), recurrent)[1])
        return torch.cat(following)


def sampler_for(
    policy: Policy, demos: DemoDataset, steps: Array, rng: np.random.Generator
) -> StepSampler:
    if memory := policy.config.network.memory:
        return SequenceSampler(policy, demos, steps, rng, memory.sequence_length)
    return StepSampler(policy, demos, steps, rng)
