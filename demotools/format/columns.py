"""The records of one file, decoded into one array per field."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from demotools.episode import ActedBy, SensorColumn
from demotools.format import limits
from demotools.format.demo_file import DemoFile
from demotools.format.file_bytes import FileBytes
from demotools.format.float_rows import FloatRows, decode_floats
from demotools.format.generated import demo_pb2 as pb
from demotools.format.images import FrameSource, PngFrames
from demotools.format.limits import FormatError
from demotools.format.specs import StoredSensor
from demotools.format.wire import Fields, Spans
from demotools.spec import ActionBuffers, ActionSpec, Array

# Decoding a block at a time keeps the temporaries small and in cache.
_BLOCK_BYTES = 2**20
_EAGER_VALUES = 2**21  # Of a streamed file, a sensor with more floats stays in it.

_Pair, _Info = pb.AgentInfoActionPairProto, pb.AgentInfoProto
_Action, _Observation = pb.AgentActionProto, pb.ObservationProto


@dataclass
class RecordColumns:
    """One row per record, as stored: actions and rewards are not yet matched to observations."""

    observations: list[SensorColumn]
    actions: ActionBuffers
    has_action: Array
    rewards: Array
    group_rewards: Array
    done: Array
    max_step_reached: Array
    unfinished: Array
    marks: Array
    acted_by: Array
    forbidden: Array | None  # None if no record has a mask.


def decode_columns(file: DemoFile, keep_sensors: bool = True) -> RecordColumns:
    """Without `keep_sensors` they are only checked, and `observations` is empty."""
    count, actions = len(file.frames), file.spec.action_spec
    _check_expansion(file, 4 * (actions.continuous_size + actions.discrete_size))
    floats = sum(sensor.spec.size for sensor in file.sensors if not sensor.is_png)
    _require_all(
        file.frames.ends - file.frames.starts >= 4 * floats, "it lacks some of its sensors' values"
    )
    sensors = [_empty_column(file, sensor) for sensor in file.sensors if keep_sensors]
    columns = RecordColumns(
        sensors,
        actions.empty_action(count),
        has_action=np.empty(count, bool),
        rewards=np.empty(count, np.float32),
        group_rewards=np.empty(count, np.float32),
        done=np.empty(count, bool),
        max_step_reached=np.empty(count, bool),
        unfinished=np.empty(count, bool),
        marks=np.empty(count, np.int8),
        acted_by=np.empty(count, np.uint8),
        forbidden=None,
    )
    for rows, records in _blocks(file):
        try:
            pair = Fields(records)
            info = Fields(pair[_Pair.AGENT_INFO_FIELD_NUMBER])
            _decode_outcomes(info, columns, rows)
            _decode_masks(file, info, columns, rows)
            _decode_actions(Fields(pair[_Pair.ACTION_INFO_FIELD_NUMBER]), actions, columns, rows)
            _decode_sensors(file, info, sensors, rows)
        except FormatError as error:
            record = None if error.record is None else rows.start + error.record
            raise FormatError(str(error), record) from None
    return columns


def _empty_column(file: DemoFile, sensor: StoredSensor) -> SensorColumn:
    count, spec = len(file.frames), sensor.spec
    if sensor.is_png:
        source = FrameSource(file.path, file.data, sensor.channel_mapping)
        return PngFrames(spec.shape, (source,), np.zeros((count, 3), np.int64))
    if isinstance(file.data, FileBytes) and count * spec.size > _EAGER_VALUES:
        return FloatRows(np.zeros((count, 2), np.int64), file.data, sensor)
    return np.empty((count, *spec.shape), np.float32)


def _blocks(file: DemoFile) -> Iterator[tuple[slice, Spans]]:
    """The spans count from the start of each block's first record."""
    frames, first = file.frames, 0
    while first < len(frames):
        offset = frames.starts[first]
        stop = int(np.searchsorted(frames.starts, offset + _BLOCK_BYTES))
        rows, count = slice(first, stop), stop - first
        data = np.frombuffer(file.data[offset : frames.ends[stop - 1]], np.uint8)
        starts, ends = frames.starts[rows] - offset, frames.ends[rows] - offset
        yield rows, Spans(data, count, np.arange(count), starts, ends)
        first = stop


def _require_all(fine: Array, cause: str) -> None:
    if not fine.all():
        raise FormatError(cause, int(fine.argmin()))


def _check_expansion(file: DemoFile, bytes_per_record: int) -> None:
    needed = len(file.frames) * bytes_per_record
    if needed > max(limits.EXPANSION_ALLOWANCE_BYTES, limits.MAX_EXPANSION * len(file.data)):
        raise FormatError(
            f"its declared actions would take {needed:,} bytes, past the limit of "
            f"{limits.MAX_EXPANSION} times the file's size"
        )


def _decode_outcomes(info: Fields, columns: RecordColumns, rows: slice) -> None:
    columns.rewards[rows] = info[_Info.REWARD_FIELD_NUMBER].floats().last()
    columns.group_rewards[rows] = info[_Info.GROUP_REWARD_FIELD_NUMBER].floats().last()
    columns.done[rows] = info[_Info.DONE_FIELD_NUMBER].integers().last()
    columns.max_step_reached[rows] = info[_Info.MAX_STEP_REACHED_FIELD_NUMBER].integers().last()
    columns.unfinished[rows] = info[_Info.UNFINISHED_FIELD_NUMBER].integers().last()
    zigzag = info[_Info.MARK_FIELD_NUMBER].integers().last()  # As a sint32 is on the wire.
    columns.marks[rows] = np.where(zigzag & 1, -1, zigzag != 0)
    acted_by = info[_Info.ACTED_BY_FIELD_NUMBER].integers().last()
    _require_all((acted_by >= 0) & (acted_by <= max(ActedBy)), "it names an unknown actor")
    columns.acted_by[rows] = acted_by


def _decode_masks(file: DemoFile, info: Fields, columns: RecordColumns, rows: slice) -> None:
    masks = info[_Info.ACTION_MASK_FIELD_NUMBER].integers()
    if not masks.values.any():
        return
    width = file.spec.action_spec.mask_size
    if columns.forbidden is None:
        _check_expansion(file, width)
        columns.forbidden = np.zeros((len(file.frames), width), bool)
    columns.forbidden[rows] = masks.rows(width)


def _decode_actions(action: Fields, spec: ActionSpec, columns: RecordColumns, rows: slice) -> None:
    continuous = action[_Action.CONTINUOUS_ACTIONS_FIELD_NUMBER].floats()
    discrete = action[_Action.DISCRETE_ACTIONS_FIELD_NUMBER].integers()
    target = columns.actions[rows]
    target.continuous[:] = continuous.rows(spec.continuous_size)
    target.discrete[:] = discrete.rows(spec.discrete_size)
    columns.has_action[rows] = (continuous.counts >= spec.continuous_size) & (
        discrete.counts >= spec.discrete_size
    )

    # Before hybrid actions, one list of floats held either kind.
    old = action[_Action.VECTOR_ACTIONS_DEPRECATED_FIELD_NUMBER].floats()
    is_old = (old.counts > 0) & (continuous.counts == 0) & (discrete.counts == 0)
    if is_old.any():
        target.continuous[is_old] = old.rows(spec.continuous_size)[is_old]
        choices = old.rows(spec.discrete_size, skip=spec.continuous_size)[is_old]
        target.discrete[is_old] = np.where(np.abs(choices) < 2**31, choices, -1)
        is_whole = old.counts >= spec.continuous_size + spec.discrete_size
        columns.has_action[rows][is_old] = is_whole[is_old]


def _decode_sensors(file: DemoFile, info: Fields, targets: list[SensorColumn], rows: slice) -> None:
    observations, count = info[_Info.OBSERVATIONS_FIELD_NUMBER], len(file.sensors)
    _require_all(observations.per_record() == count, f"it lacks the first record's {count} sensors")
    for index, sensor in enumerate(file.sensors):
        part, target = observations[index::count], targets[index] if targets else None
        if sensor.is_png:
            part = Fields(part)[_Observation.COMPRESSED_DATA_FIELD_NUMBER]
            _require_all(part.per_record() == 1, f"sensor {index} has no PNG")
        else:
            values = decode_floats(part, sensor, index)
            if isinstance(target, np.ndarray):
                target[rows] = values
        if isinstance(target, PngFrames | FloatRows):
            offset = file.frames.starts[rows.start]
            target.places[rows, -2:] = offset + np.stack([part.starts, part.ends], axis=1)
