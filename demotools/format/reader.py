"""Records to steps: the one place that decides which action belongs to which observation."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demotools.episode import Ending, Mark, SensorColumn
from demotools.fitting import require_fit
from demotools.format.columns import RecordColumns, decode_columns
from demotools.format.demo_file import ActionLayout, DemoFile, Paths, blaming, find_demo_files
from demotools.format.generated.demo_pb2 import AgentInfoActionPairProto
from demotools.format.limits import FormatError
from demotools.spec import ActionBuffers, Array, BehaviorSpec

logger = logging.getLogger(__name__)

KEEP_APART = "Keep recordings of different agents in different folders."

# Observations, actions, rewards, group rewards and masks; then each episode's length and ending.
Steps = tuple[
    tuple[SensorColumn, ...], ActionBuffers, Array, Array, Array, Array, tuple[Ending, ...]
]


def load_demonstration(path: Paths) -> tuple[BehaviorSpec, list[AgentInfoActionPairProto], int]:
    """The spec, the records as stored, and their number. `load` matches actions to steps.

    Args:
        path: A .demo file, a folder of them, or a list of these.
    """
    files = [open_whole_records(found) for found in find_demo_files(path)]
    first, *others = [file for file in files if len(file.frames)] or files[:1]
    for other in others:
        require_fit(other.spec, str(other.path), first.spec, str(first.path), KEEP_APART)
    pairs = [file.pair(index) for file in files for index in range(len(file.frames))]
    return first.spec, pairs, len(pairs)


def open_whole_records(path: Path, streamed: bool = False) -> DemoFile:
    file = DemoFile.open(path, streamed)
    if file.frames.leftover_bytes:
        logger.warning(
            "%s is cut short: its %d whole records were read, and the last %d bytes were not. "
            "`demotools repair` writes a clean copy.",
            file.path,
            len(file.frames),
            file.frames.leftover_bytes,
        )
    return file


@dataclass(frozen=True)
class MatchedRecords:
    """A file's records, and per record what it holds of a step."""

    columns: RecordColumns
    starts_step: Array  # Its observation.
    ends_step: Array  # Its reward, and the next observation.
    holds_action: Array
    mask_size: int

    def steps(self) -> Steps:
        columns, starts_step, ends_step = self.columns, self.starts_step, self.ends_step
        in_episode = starts_step | ends_step
        firsts = np.flatnonzero(starts_step & ~ends_step)
        lasts = np.flatnonzero(ends_step & ~starts_step)
        rewards = columns.rewards[ends_step]
        if columns.forbidden is None:
            masks = np.broadcast_to(True, (len(rewards), self.mask_size))
        else:
            masks = ~columns.forbidden[starts_step]
        return (
            tuple(rows if in_episode.all() else rows[in_episode] for rows in columns.observations),
            columns.actions[self.holds_action],
            rewards,
            columns.group_rewards[ends_step],
            masks,
            lasts - firsts,
            _endings(columns, lasts),
        )

    def marks(self) -> tuple[Mark, ...]:
        return tuple(map(Mark, self.columns.marks[self.ends_step & ~self.starts_step].tolist()))

    def acted_by(self) -> Array:
        return self.columns.acted_by[self.ends_step]


def read_columns(file: DemoFile, layout: ActionLayout | None, keep_sensors: bool) -> MatchedRecords:
    with blaming(file.path):
        columns = decode_columns(file, keep_sensors)
        if keep_sensors:
            file.require_image_order()
        # A record starts a step unless it ends an episode or the file.
        starts_step = ~columns.done
        starts_step[-1:] = False
        ends_step = np.roll(starts_step, 1)
        holds_action = starts_step if (layout or file.layout) == "same" else ends_step
        actions = file.spec.action_spec
        if (lacking := holds_action & ~columns.has_action).any():
            cause = f"it lacks values of its actions ({actions.describe()})"
            raise FormatError(cause, int(lacking.argmax()))
    return MatchedRecords(columns, starts_step, ends_step, holds_action, actions.mask_size)


def _endings(columns: RecordColumns, lasts: Array) -> tuple[Ending, ...]:
    unfinished = columns.unfinished[lasts] | ~columns.done[lasts]
    kinds = (Ending.TERMINATED, Ending.TRUNCATED, Ending.UNFINISHED)
    return tuple(kinds[kind] for kind in np.where(unfinished, 2, columns.max_step_reached[lasts]))


def as_floats(column: SensorColumn) -> Array:
    """A sensor's rows as float32, with pixels in [0, 1]."""
    values = np.asarray(column)
    return values / np.float32(255) if values.dtype == np.uint8 else values
