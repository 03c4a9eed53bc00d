"""Files to episodes: the one place that decides which action belongs to which observation."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from demotools.episode import Demonstrations, Ending, SensorColumn
from demotools.format.columns import RecordColumns, decode_columns
from demotools.format.demo_file import (
    ActionLayout,
    DemoFile,
    Paths,
    blaming,
    find_demo_files,
    require_layout,
)
from demotools.format.generated.demo_pb2 import AgentInfoActionPairProto
from demotools.format.image_order import ImageOrders
from demotools.format.images import PngFrames
from demotools.format.limits import FormatError
from demotools.format.specs import ImageOrder, read_action_bounds
from demotools.spec import ActionBuffers, Array, BehaviorSpec, require_fit

logger = logging.getLogger(__name__)

KEEP_APART = "Keep recordings of different agents in different folders."


def load(
    path: Paths, actions: ActionLayout | None = None, *, image_order: ImageOrder | None = None
) -> Demonstrations:
    """Load a .demo file, a folder of them, or a list of either.

    `actions` says which record holds an observation's action, "next" or "same". `image_order` says
    how uncompressed images are stored, "chw" or "hwc". By default both are detected for each file.
    """
    return load_files(path, actions, image_order=image_order)


def load_files(
    path: Paths,
    actions: ActionLayout | None = None,
    keep_sensors: bool = True,
    image_order: ImageOrder | None = None,
) -> Demonstrations:
    require_layout(actions)
    found = find_demo_files(path)
    orders, streamed = ImageOrders(found, image_order), not keep_sensors
    return concatenate(
        [
            read_steps(orders.settled(open_whole_records(each, streamed)), actions, keep_sensors)[0]
            for each in found
        ]
    )


def load_demonstration(path: Paths) -> tuple[BehaviorSpec, list[AgentInfoActionPairProto], int]:
    """The spec, the records as stored, and their number. `load` matches actions to steps."""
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


def read_steps(
    file: DemoFile, layout: ActionLayout | None = None, keep_sensors: bool = True
) -> tuple[Demonstrations, Array]:
    """The file's steps, and per record whether it holds the observation of one."""
    with blaming(file.path):
        columns = decode_columns(file, keep_sensors)
        if keep_sensors:
            file.require_image_order()
        # A record starts a step unless it ends an episode or the file.
        starts_step = ~columns.done
        starts_step[-1:] = False
        ends_step = np.roll(starts_step, 1)
        holds_action = starts_step if (layout or file.layout) == "same" else ends_step
        if (lacking := holds_action & ~columns.has_action).any():
            cause = f"it lacks values of its actions ({file.spec.action_spec.describe()})"
            raise FormatError(cause, int(lacking.argmax()))
    spec, behavior, path = file.spec, file.behavior, file.path
    bounds = read_action_bounds(file.provenance, spec.action_spec)
    runtime = file.unity_runtime
    del file  # So that its bytes, the columns and their copies are never all in memory.
    in_episode = starts_step | ends_step
    firsts = np.flatnonzero(starts_step & ~ends_step)
    lasts = np.flatnonzero(ends_step & ~starts_step)
    rewards = columns.rewards[ends_step]
    if columns.forbidden is None:
        masks = np.broadcast_to(True, (len(rewards), spec.action_spec.mask_size))
    else:
        masks = ~columns.forbidden[starts_step]
    demos = Demonstrations(
        spec,
        behavior,
        (path,),
        tuple(rows if in_episode.all() else rows[in_episode] for rows in columns.observations),
        columns.actions[holds_action],
        rewards,
        columns.group_rewards[ends_step],
        masks,
        lengths=lasts - firsts,
        endings=_endings(columns, lasts),
        action_bounds=bounds,
        unity_runtime=runtime,
    )
    return demos, starts_step


def _endings(columns: RecordColumns, lasts: Array) -> tuple[Ending, ...]:
    unfinished = columns.unfinished[lasts] | ~columns.done[lasts]
    kinds = (Ending.TERMINATED, Ending.TRUNCATED, Ending.UNFINISHED)
    return tuple(kinds[kind] for kind in np.where(unfinished, 2, columns.max_step_reached[lasts]))


def concatenate(parts: Sequence[Demonstrations]) -> Demonstrations:
    """Join recordings of one agent. Those without steps say nothing of its spec."""
    if len(parts) == 1:
        return parts[0]
    files = tuple(path for part in parts for path in part.files)
    parts = [part for part in parts if part.steps] or parts[:1]
    first = parts[0]
    for other in parts[1:]:
        require_fit(other.spec, str(other.files[0]), first.spec, str(first.files[0]), KEEP_APART)
    return Demonstrations(
        first.spec,
        first.behavior,
        files,
        tuple(map(_join_sensor, zip(*(part.observations for part in parts), strict=True))),
        ActionBuffers(
            np.concatenate([part.actions.continuous for part in parts]),
            np.concatenate([part.actions.discrete for part in parts]),
        ),
        np.concatenate([part.rewards for part in parts]),
        np.concatenate([part.group_rewards for part in parts]),
        np.concatenate([part.action_masks for part in parts]),
        np.concatenate([part.lengths for part in parts]),
        tuple(ending for part in parts for ending in part.endings),
        first.action_bounds if all(p.action_bounds == first.action_bounds for p in parts) else None,
        first.unity_runtime if all(p.unity_runtime == first.unity_runtime for p in parts) else None,
    )


def _join_sensor(columns: Sequence[SensorColumn]) -> SensorColumn:
    frames = [column for column in columns if isinstance(column, PngFrames)]
    if len(frames) == len(columns):
        return PngFrames.concatenate(frames)
    return np.concatenate([as_floats(column) for column in columns])


def as_floats(column: SensorColumn) -> Array:
    """A sensor's rows as float32, with pixels in [0, 1]."""
    values = np.asarray(column)
    return values / np.float32(255) if values.dtype == np.uint8 else values
