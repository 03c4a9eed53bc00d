"""Transitions in preallocated columns, linked along each agent's episode."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch

from demotools.rl.batch import Transitions
from demotools.spec import Array

NO_ROW = -1
_NO_LINK = NO_ROW, 0
_ROWS_AT_ONCE = 512


class ReplayBuffer:
    """When full, it overwrites the oldest rows. PPO clears it after each update.

    Each image is kept once: a step's next image is its successor's own. Only steps without a
    successor, at endings and at each agent's newest step, keep one aside.

    For an LSTM, episodes are cut into sequences of `sequence_length` steps.
    """

    def __init__(self, capacity: int, sequence_length: int = 1) -> None:
        self.capacity, self._sequence_length = capacity, sequence_length
        self.successors = np.empty(capacity, np.int64)
        self.starts_sequence = np.empty(capacity, bool)
        self._columns: Transitions | None = None
        self._cameras: list[int] = []
        self.clear()

    def clear(self) -> None:
        self._added = 0
        # Per episode: its last step's number, and the depth of its next.
        self._newest: dict[int, tuple[int, int]] = {}
        self._last_images: dict[int, list[Array]] = {}  # By row.

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, new: Transitions) -> None:
        if self._columns is None:
            self._cameras = [i for i, sensor in enumerate(new.observations) if sensor.ndim == 4]
            self._columns = self._without_next_images(new).map(
                lambda rows: np.empty((self.capacity, *rows.shape[1:]), rows.dtype)
            )
        while len(new) > (room := self.capacity - self._added % self.capacity):
            self.add(new[:room])
            new = new[room:]
        first = self.capacity - room
        columns = self._columns.to_dict()
        for name, rows in self._without_next_images(new).to_dict().items():
            if rows.size:
                columns[name][first : first + len(rows)] = rows
        self._link(new, first)

    def _without_next_images(self, steps: Transitions) -> Transitions:
        if not self._cameras:
            return steps
        kept = [rows[:, :0] if rows.ndim == 4 else rows for rows in steps.next_observations]
        return replace(steps, next_observations=kept)

    def _link(self, new: Transitions, first: int) -> None:
        rows = slice(first, first + len(new))
        if self._added >= self.capacity:  # A sequence that loses its first step starts later.
            orphans = self.successors[rows]
            self.starts_sequence[orphans[orphans != NO_ROW]] = True
        self.successors[rows] = NO_ROW
        oldest, newest = max(self._added + len(new) - self.capacity, 0), self._newest
        endings = (new.terminated | new.truncated).tolist()
        links = []  # For each step, the number of the one before it, and its depth.
        for offset, episode in enumerate(new.episode_id.tolist()):
            link = newest.pop(episode, _NO_LINK)
            links.append(link := link if link[0] >= oldest else _NO_LINK)
            if not endings[offset]:
                newest[episode] = self._added + offset, link[1] + 1
        previous, depths = np.fromiter(chain(*links), np.int64).reshape(-1, 2).T
        followers = np.flatnonzero(previous != NO_ROW)
        followed = previous[followers] % self.capacity
        self.successors[followed] = first + followers
        self.starts_sequence[rows] = depths % self._sequence_length == 0
        self._added += len(new)
        if self._cameras:
            for row in chain(followed.tolist(), range(rows.start, rows.stop)):
                self._last_images.pop(row, None)
            for offset in np.flatnonzero(self.successors[rows] == NO_ROW).tolist():
                images = (new.next_observations[camera][offset] for camera in self._cameras)
                self._last_images[first + offset] = [image.copy() for image in images]

    def take(self, rows: Array, with_next: bool = True) -> Transitions:
        """Without `with_next`, the next images have width 0."""
        assert self._columns is not None
        steps = self._columns.map(lambda column: column.take(rows, axis=0))
        for index, camera in enumerate(self._cameras if with_next else ()):
            successors = self.successors[rows]
            images = steps.next_observations[camera] = self._columns.observations[camera][
                successors
            ]
            for place in np.flatnonzero(successors == NO_ROW):
                images[place] = self._last_images[rows[place]][index]
        return steps

    def blocks(self, rows: Array) -> Iterator[Transitions]:
        """Few enough steps at a time for a network's intermediate results to stay in cache."""
        return (self.take(block) for block in in_blocks(rows))

    @property
    def columns(self) -> Transitions:
        """All rows, the unfilled ones too. They lack the next images."""
        assert self._columns is not None
        return self._columns

    def without_observations(self) -> Transitions:
        """Views of all rows, for work on their rewards and endings."""
        assert self._columns is not None
        return replace(self._columns, observations=[], next_observations=[])[: len(self)]

    def newest_rows(self, count: int) -> Array:
        """Up to `count`, in the order of their arrival."""
        return np.arange(self._added - min(count, len(self)), self._added) % self.capacity

    def sequences(self, starts: Array) -> tuple[Array, Array]:
        """The rows of the sequences that begin at `starts`, end to end, and their lengths."""
        levels = [starts]
        while (levels[-1] != NO_ROW).any():
            rows = np.where(levels[-1] == NO_ROW, NO_ROW, self.successors[levels[-1]])
            levels.append(np.where(self.starts_sequence[rows], NO_ROW, rows))
        grid = np.stack(levels, axis=1)
        return grid[grid != NO_ROW], (grid != NO_ROW).sum(axis=1)

    def sample_sequences(self, steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Just enough sequences for `steps` steps. Every step is equally likely."""
        starts = np.empty(0, np.int64)
        while True:
            drawn = rng.integers(len(self), size=2 * steps)
            starts = np.concatenate([starts, drawn[self.starts_sequence[drawn]]])
            rows, lengths = self.sequences(starts)
            if len(rows) >= steps:
                lengths = lengths[: np.searchsorted(lengths.cumsum(), steps) + 1]
                return rows[: lengths.sum()], lengths

    def saved(self) -> dict[str, Any]:
        """The steps as tensors, for a checkpoint. Episodes that are under way count as cut."""
        assert self._columns is not None
        steps = self._columns[: len(self)]
        is_last = self.successors[: len(self)] == NO_ROW
        steps.truncated = is_last & ~steps.terminated
        for index, camera in enumerate(self._cameras):
            images = [self._last_images[row][index] for row in np.flatnonzero(is_last).tolist()]
            steps.next_observations[camera] = np.stack(images)
        columns = steps.map(torch.from_numpy).to_dict()
        return {"columns": columns, "oldest": int(self.newest_rows(len(self))[0])}

    def restore(self, saved: dict[str, Any]) -> None:
        """Add what `saved` gave, from a buffer of any capacity."""
        steps = Transitions.from_dict(saved["columns"]).map(torch.Tensor.numpy)
        # The next image of a step that has a successor is dropped, so any will do for it.
        last_image_of = ((steps.terminated | steps.truncated).cumsum() - 1).clip(0)
        for rows in in_blocks(np.roll(np.arange(len(steps)), -saved["oldest"])):
            block = replace(steps, next_observations=steps.observations)[rows]
            block.next_observations = [
                column[last_image_of[rows] if column.ndim == 4 else rows]
                for column in steps.next_observations
            ]
            self.add(block)


def in_blocks(rows: Array) -> Iterator[Array]:
    return (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE))


def split_sequences(rows: Array, lengths: Array, size: int) -> Iterator[tuple[Array, Array]]:
    """Whole sequences, in groups of about `size` steps."""
    ends, count = lengths.cumsum(), max(len(rows) // size, 1)
    group_of_sequence = (ends - 1) * count // len(rows)
    cuts = np.flatnonzero(np.diff(group_of_sequence)) + 1
    return zip(np.split(rows, ends[cuts - 1]), np.split(lengths, cuts), strict=True)
