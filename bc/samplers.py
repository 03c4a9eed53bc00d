"""Batches of demonstrated steps: single ones, or sequences with the LSTM state before each."""

from collections.abc import Iterator

import numpy as np
import torch

from bc.batches import BatchMaker, CloningBatch
from demotools.policy.layers import evaluating
from demotools.policy.recurrent import RecurrentState
from demotools.rl.buffers import split_sequences
from demotools.spec import Array

_MAX_BURN_IN = 256  # Steps.


class StepSampler:
    def __init__(
        self,
        maker: BatchMaker,
        steps: Array,
        rng: np.random.Generator,
        episode_weights: Array | None,
    ) -> None:
        self.policy, self._demos, self._maker = maker.policy, maker.demos, maker
        self.steps, self._rng = steps, rng
        self._weights = self._cumulative = None
        if episode_weights is not None and np.ptp(episode_weights):
            self._weights = episode_weights[self._demos.episode_of_step[steps]]
            self._cumulative = self._weights.cumsum()
        self._has_sampled = False

    def sample(self, size: int, count: int = 1) -> Iterator[CloningBatch]:
        """`count` training batches of about `size` steps, with no step twice unless weighted."""
        # Whatever is trained on can never again count as held out.
        if not self._has_sampled and self.policy.cloned_episodes is not None:
            self.policy.cloned_episodes.update(self._demos.checksums_at(self.steps).tolist())
        self._has_sampled = True
        return self._sample(size, count)

    def _sample(self, size: int, count: int) -> Iterator[CloningBatch]:
        size = min(size, len(self.steps))
        if self._cumulative is None:
            chosen = self._rng.choice(len(self.steps), count * size, replace=False)
        else:
            chosen = self._cumulative.searchsorted(
                self._rng.random(count * size) * self._cumulative[-1]
            )
        return map(self._maker.batch, self.steps[chosen].reshape(count, size))

    def in_order(self) -> Iterator[CloningBatch]:
        size = self._demos.steps_at_once
        return map(self._maker.batch, np.split(self.steps, range(size, len(self.steps), size)))


class SequenceSampler(StepSampler):
    """Each sequence starts from the LSTM state that all of the episode before it leads to.

    Those states go stale as the policy learns, so they are recomputed after each epoch, and more
    often at first. The boundaries shift each time, so that no cue is always cut off from the
    action that needs it.
    """

    def __init__(
        self,
        maker: BatchMaker,
        steps: Array,
        rng: np.random.Generator,
        episode_weights: Array | None,
        sequence_length: int,
    ) -> None:
        super().__init__(maker, steps, rng, episode_weights)
        self._sequence_length = sequence_length
        # A segment is an episode, or a part of one that lies between left-out steps.
        breaks = np.flatnonzero(np.diff(steps + maker.demos.episode_of_step[steps]) != 1) + 1
        self._segment_starts, self._segment_ends = (
            np.append(0, breaks),
            np.append(breaks, len(steps)),
        )
        self._sampled = self._refresh_at = 0

    def _sample(self, size: int, count: int) -> Iterator[CloningBatch]:
        if self._sampled >= self._refresh_at:
            self._refresh(first_length=int(self._rng.integers(self._sequence_length)) + 1)
            self._refresh_at = self._sampled + min(self._sampled + 4 * size, len(self.steps))
        if self._weights is None:
            chosen = self._rng.permutation(len(self._starts))
        else:
            weights = self._weights[self._starts]
            chosen = self._rng.choice(len(weights), len(weights), p=weights / weights.sum())
        chosen = chosen[: np.searchsorted(self._lengths[chosen].cumsum(), count * size) + 1]
        self._sampled += int(self._lengths[chosen].sum())
        return self._batches(chosen, size)

    def in_order(self) -> Iterator[CloningBatch]:
        self._refresh(first_length=self._sequence_length)
        return self._batches(self._starts.argsort(), self._demos.steps_at_once)

    def _batches(self, sequences: Array, size: int) -> Iterator[CloningBatch]:
        lengths = self._lengths[sequences]
        for owners, batch_lengths in split_sequences(np.repeat(sequences, lengths), lengths, size):
            firsts = np.repeat(batch_lengths.cumsum() - batch_lengths, batch_lengths)
            places = self._starts[owners] + np.arange(len(owners)) - firsts
            states = self._states[owners[batch_lengths.cumsum() - batch_lengths]]
            recurrent = RecurrentState(states, torch.from_numpy(batch_lengths).to(states.device))
            yield self._maker.batch(self.steps[places], recurrent)

    def _refresh(self, first_length: int) -> None:
        """All segments advance together, a sequence at a time. A short one stays whole."""
        starts, ends, length = self._segment_starts, self._segment_ends, first_length
        with evaluating(self.policy):
            states = self._states_before(self.steps[starts])
        goes_on = ends - starts > self._sequence_length
        levels = []
        while True:
            levels.append((starts, np.where(goes_on, length, ends - starts), states))
            if not goes_on.any():
                break
            with evaluating(self.policy):
                states = self._advance(self.steps[starts[goes_on]], length, states[goes_on])
            starts, ends, length = starts[goes_on] + length, ends[goes_on], self._sequence_length
            goes_on = ends - starts > length
        all_starts, all_lengths, all_states = zip(*levels, strict=True)
        self._starts, self._lengths = np.concatenate(all_starts), np.concatenate(all_lengths)
        self._states = torch.cat(all_states)

    def _states_before(self, firsts: Array) -> torch.Tensor:
        """Blank, unless a segment is a correction: then the agent's play before it is the past."""
        states = torch.zeros(len(firsts), self.policy.lstm_size, device=self.policy.device)
        lengths = np.minimum(firsts - self._demos.history_firsts[firsts], _MAX_BURN_IN)
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows = lengths == length
            states[rows] = self._advance(firsts[rows] - length, length, states[rows])
        return states

    def _advance(self, starts: Array, length: int, states: torch.Tensor) -> torch.Tensor:
        policy, at_once = self.policy, max(self._demos.steps_at_once // length, 1)
        following = []
        for first in range(0, len(starts), at_once):
            steps = starts[first : first + at_once, None] + np.arange(length)
            inputs = policy.inputs(*self._maker.seen(steps.ravel()))
            lengths = torch.full((len(steps),), length, device=states.device)
            recurrent = RecurrentState(states[first : first + at_once], lengths)
            following.append(policy.backbone(inputs, recurrent)[1])
        return torch.cat(following)


def sampler_for(
    maker: BatchMaker, steps: Array, rng: np.random.Generator, episode_weights: Array | None = None
) -> StepSampler:
    if memory := maker.policy.config.network.memory:
        return SequenceSampler(maker, steps, rng, episode_weights, memory.sequence_length)
    return StepSampler(maker, steps, rng, episode_weights)
