"""Demonstrated steps, served as a policy needs them: singly, or in chunks with their memories."""

from collections.abc import Iterator

import numpy as np
import torch

from demotools.policy.memory import Past
from demotools.rl.batch import Batch
from demotools.rl.buffers import split_sequences
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import TrainingContext
from demotools.spec import Array


class StepSampler:
    def __init__(self, context: TrainingContext, demos: DemoDataset, steps: Array) -> None:
        self._context, self._demos, self.steps = context, demos, steps

    def sample(self, size: int, count: int = 1) -> Iterator[Batch]:
        """`count` batches of about `size` steps, with no step twice."""
        size = min(size, len(self.steps))
        chosen = self._context.rng.choice(len(self.steps), count * size, replace=False)
        return self._demos.batches(self.steps[chosen], size)

    def in_order(self) -> Iterator[Batch]:
        return self._demos.batches(self.steps)


class SequenceSampler(StepSampler):
    """Each chunk starts from what the policy remembers after all of the episode before it.

    Those memories go stale as the policy learns, so they are recomputed after each pass over the
    steps, and more often at first. The cuts move each time, so that no cue is always cut off from
    the action that needs it.
    """

    def __init__(
        self, context: TrainingContext, demos: DemoDataset, steps: Array, sequence_length: int
    ) -> None:
        super().__init__(context, demos, steps)
        self._sequence_length = sequence_length
        # A run is an episode, or a part of one that lies between left-out steps.
        breaks = np.flatnonzero(np.diff(steps + demos.demos.episode_of_step[steps]) != 1) + 1
        self._run_starts, self._run_ends = np.append(0, breaks), np.append(breaks, len(steps))
        self._served = self._refresh_at = 0

    def sample(self, size: int, count: int = 1) -> Iterator[Batch]:
        rng = self._context.rng
        if self._served >= self._refresh_at:
            self._refresh(first_length=int(rng.integers(self._sequence_length)) + 1)
            self._refresh_at = self._served + min(self._served + 4 * size, len(self.steps))
        chunks = rng.permutation(len(self._starts))
        chunks = chunks[: np.searchsorted(self._lengths[chunks].cumsum(), count * size) + 1]
        self._served += int(self._lengths[chunks].sum())
        return self._batches(chunks, size)

    def in_order(self) -> Iterator[Batch]:
        self._refresh(first_length=self._sequence_length)
        return self._batches(self._starts.argsort(), self._demos.steps_at_once)

    def _batches(self, chunks: Array, size: int) -> Iterator[Batch]:
        lengths = self._lengths[chunks]
        for owners, own_lengths in split_sequences(np.repeat(chunks, lengths), lengths, size):
            firsts = np.repeat(own_lengths.cumsum() - own_lengths, own_lengths)
            places = self._starts[owners] + np.arange(len(owners)) - firsts
            batch = self._demos.batch(self.steps[places], own_lengths)
            batch.memories = self._memories[owners, None]
            yield batch

    @torch.no_grad()
    def _refresh(self, first_length: int) -> None:
        """All runs step forward together, a chunk at a time. One that fits a chunk stays whole."""
        policy, length = self._context.policy, first_length
        starts, ends = self._run_starts, self._run_ends
        memories = torch.zeros(len(starts), policy.memory_size, device=policy.device)
        goes_on = ends - starts > self._sequence_length
        levels = []
        while True:
            levels.append((starts, np.where(goes_on, length, ends - starts), memories))
            if not goes_on.any():
                break
            memories = self._advance(starts[goes_on], length, memories[goes_on])
            starts, ends, length = starts[goes_on] + length, ends[goes_on], self._sequence_length
            goes_on = ends - starts > length
        all_starts, all_lengths, all_memories = zip(*levels, strict=True)
        self._starts, self._lengths = np.concatenate(all_starts), np.concatenate(all_lengths)
        self._memories = torch.cat(all_memories)

    def _advance(self, starts: Array, length: int, memories: torch.Tensor) -> torch.Tensor:
        policy, at_once = self._context.policy, max(self._demos.steps_at_once // length, 1)
        following = []
        for first in range(0, len(starts), at_once):
            places = starts[first : first + at_once, None] + np.arange(length)
            batch = self._demos.batch(self.steps[places.ravel()], np.full(len(places), length))
            past = Past(memories[first : first + at_once], batch.lengths)
            following.append(policy.body.advance(policy.inputs(batch.observations), past)[1])
        return torch.cat(following)


def pool_of(context: TrainingContext, demos: DemoDataset, steps: Array) -> StepSampler:
    if memory := context.settings.network_settings.memory:
        return SequenceSampler(context, demos, steps, memory.sequence_length)
    return StepSampler(context, demos, steps)
