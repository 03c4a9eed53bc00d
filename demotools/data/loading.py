"""The edge at which paths are opened. Every function that takes recordings goes through it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import SensorColumn, shared_provenance
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.fitting import sensor_order
from demotools.format.demo_file import ActionLayout, DemoFile, find_demo_files, require_layout
from demotools.format.episode_records import file_in_memory
from demotools.format.float_rows import FloatRows, RowsOfParts
from demotools.format.image_order import ImageOrders
from demotools.format.images import PngFrames
from demotools.format.reader import KEEP_APART, as_floats, open_whole_records, read_columns
from demotools.format.specs import ImageOrder, read_action_bounds
from demotools.spec import ActionBuffers, Array, SensorKind

Recording = Path | Demonstrations
Recordings = StrPath | Demonstrations | Iterable[StrPath | Demonstrations]


def load(
    path: Recordings, actions: ActionLayout | None = None, *, image_order: ImageOrder | None = None
) -> Demonstrations:
    """Load recordings as one set.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        image_order: How uncompressed images are stored: "chw" or "hwc". None detects it.
    """
    return load_recordings(path, actions, image_order=image_order)


def load_recordings(
    given: Recordings,
    actions: ActionLayout | None = None,
    keep_sensors: bool = True,
    image_order: ImageOrder | None = None,
    max_image_bytes: float = math.inf,
) -> Demonstrations:
    """If the files are larger than `max_image_bytes`, their images stay there until needed."""
    require_layout(actions)
    found = find_recordings(given)
    orders = ImageOrders(files_among(found), image_order)
    is_large = sum(path.stat().st_size for path in files_among(found)) > max_image_bytes

    def loaded(each: Recording) -> Demonstrations:
        if isinstance(each, Demonstrations):
            return each if keep_sensors else replace(each, observations=())
        streamed = is_large or not keep_sensors
        demos, _ = read_steps(
            orders.settled(open_whole_records(each, streamed)), actions, keep_sensors
        )
        if not (is_large and keep_sensors):
            return demos
        images, columns = demos.spec.sensors_of(SensorKind.IMAGE), enumerate(demos.observations)
        read = tuple(column if i in images else np.asarray(column) for i, column in columns)
        return replace(demos, observations=read)

    return concatenate(list(map(loaded, found)))


def files_of_episodes(given: Recordings, actions: ActionLayout | None) -> list[str] | None:
    """The name of each episode's file. None if there is only one file."""
    if len(found := find_recordings(given)) < 2:
        return None
    counts = (
        len(
            read_steps(DemoFile.open(each, True), actions, False)[0]
            if isinstance(each, Path)
            else each
        )
        for each in found
    )
    return [
        str(name) for name, count in zip(names_of(found), counts, strict=True) for _ in range(count)
    ]


def as_recordings(given: Recordings) -> list[Recording]:
    """Folders stay as they are."""
    parts = [given] if isinstance(given, str | PathLike | Demonstrations) else given
    return [each if isinstance(each, Demonstrations) else Path(each) for each in parts]


def find_recordings(given: Recordings) -> list[Recording]:
    """With each folder's .demo files in its place."""
    found: list[Recording] = []
    for each in as_recordings(given):
        found += [each] if isinstance(each, Demonstrations) else find_demo_files(each)
    if not found:
        raise DemotoolsError("No .demo file was named.")
    return found


def files_among(recordings: Iterable[Recording]) -> list[Path]:
    return [each for each in recordings if isinstance(each, Path)]


def names_of(recordings: Sequence[Recording]) -> list[Path]:
    """For messages. `Demonstrations` are named by their place in the list."""
    return [
        each if isinstance(each, Path) else Path(f"demonstrations_{index}")
        for index, each in enumerate(recordings)
    ]


def as_records(demos: Demonstrations, name: Path) -> DemoFile:
    return file_in_memory(demos.description, demos.episodes, name)


def read_steps(
    file: DemoFile, layout: ActionLayout | None = None, keep_sensors: bool = True
) -> tuple[Demonstrations, Array]:
    """The file's steps, and per record whether it holds the observation of one."""
    spec, behavior, path, provenance = file.spec, file.behavior, file.path, file.provenance
    bounds, runtime = read_action_bounds(provenance, spec.action_spec), file.unity_runtime
    records = read_columns(file, layout, keep_sensors)
    del file  # So that its bytes, the columns and their copies are never all in memory.
    notes = records.marks(), records.acted_by()
    demos = Demonstrations(
        spec, behavior, (path,), *records.steps(), bounds, runtime, provenance, *notes
    )
    return demos, records.starts_step


def concatenate(parts: Sequence[Demonstrations]) -> Demonstrations:
    """Join recordings of one agent, in the first one's order of sensors.

    Those without steps say nothing of the agent's spec.
    """
    if len(parts) == 1:
        return parts[0]
    files = tuple(path for part in parts for path in part.files)
    first, *others = [part for part in parts if part.steps] or parts[:1]
    parts = [first] + [
        part.with_sensors(sensor_order(part.spec, part.label, first.spec, first.label, KEEP_APART))
        for part in others
    ]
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
        shared_provenance([part.provenance for part in parts]),
        tuple(mark for part in parts for mark in part.marks),
        np.concatenate([part.acted_by for part in parts]),
    )


def _join_sensor(columns: Sequence[SensorColumn]) -> SensorColumn:
    frames = [column for column in columns if isinstance(column, PngFrames)]
    if len(frames) == len(columns):
        return PngFrames.concatenate(frames)
    if any(isinstance(column, FloatRows) for column in columns):
        return RowsOfParts.of(columns)
    are_bytes = all(column.dtype == np.uint8 for column in columns)
    return np.concatenate(list(map(np.asarray if are_bytes else as_floats, columns)))
