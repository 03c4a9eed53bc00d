"""Specs from messages, and messages from specs."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from demotools import sensor_names
from demotools.format import limits
from demotools.format.generated import demo_pb2 as pb
from demotools.format.images import default_mapping, newest_png_size
from demotools.format.limits import FormatError
from demotools.spec import ActionBounds, ActionSpec, Array, ObservationSpec, SensorKind

# Unity's DimensionProperty.
_PLAIN, _SPATIAL, _VARIABLE = 1, 2, 4
_CHANNELS_FIRST = [_PLAIN, _SPATIAL, _SPATIAL]

_STARTS = "action_starts"  # In the provenance: the number of each branch's first choice.

# The order of an uncompressed image's floats. Some packages declare CHW, and write HWC.
ImageOrder = Literal["chw", "hwc"]
_ORDERS: dict[int, ImageOrder] = {pb.CHW: "chw", pb.HWC: "hwc"}


@dataclass(frozen=True)
class StoredSensor:
    """A sensor, and how one file stores it."""

    spec: ObservationSpec
    is_png: bool
    channels_last: bool  # In its declared shape.
    channel_mapping: tuple[int, ...]
    order: ImageOrder | None = None  # For a sensor with two readings, once that is known.

    @property
    def has_two_readings(self) -> bool:
        """Whether it is an uncompressed image, declared CHW, that would differ in HWC order."""
        is_chw_floats = self.spec.kind is SensorKind.IMAGE and not (
            self.is_png or self.channels_last
        )
        return is_chw_floats and 1 < self.spec.shape[0] < self.spec.size

    @property
    def is_order_unknown(self) -> bool:
        return self.has_two_readings and self.order is None

    @property
    def has_hwc_floats(self) -> bool:
        return not self.is_png and (self.channels_last or self.order == "hwc")

    def in_order(self, order: ImageOrder | None) -> "StoredSensor":
        return replace(self, order=order) if self.has_two_readings else self

    def frames(self, floats: Array) -> Array:
        """Rows of its stored floats in the spec's shape, with images channel-first."""
        shape = self.spec.shape
        if self.has_hwc_floats:
            return floats.reshape(len(floats), *shape[1:], shape[0]).transpose(0, 3, 1, 2)
        return floats.reshape(len(floats), *shape)

    @property
    def kept_mapping(self) -> tuple[int, ...]:
        """The mapping in a form that is equal for any two that give the same pixels."""
        mapping = list(self.channel_mapping or default_mapping(self.spec.shape[0]))
        while mapping and mapping[-1] < 0:
            mapping.pop()
        return tuple(mapping)


def read_action_spec(brain: pb.BrainParametersProto) -> ActionSpec:
    continuous = brain.action_spec.num_continuous_actions
    branches = tuple(brain.action_spec.discrete_branch_sizes)
    if not continuous and not branches:
        if brain.vector_action_space_type_deprecated == pb.continuous:
            continuous = sum(brain.vector_action_size_deprecated[:1])
        else:
            branches = tuple(brain.vector_action_size_deprecated)
    starts = read_provenance(brain).get(_STARTS)
    are_usable = isinstance(starts, list) and all(type(n) is int and abs(n) < 2**31 for n in starts)
    return checked_action_spec(continuous, branches, (starts or ()) if are_usable else ())


def checked_action_spec(
    continuous: int, branches: tuple[int, ...], starts: Iterable[int] = ()
) -> ActionSpec:
    if not 0 <= continuous <= limits.MAX_CONTINUOUS_ACTIONS:
        raise FormatError(
            f"it declares {continuous:,} continuous actions, "
            f"outside the limit of 0 to {limits.MAX_CONTINUOUS_ACTIONS:,}"
        )
    if min(branches, default=1) < 1:
        raise FormatError(f"it declares a discrete branch of size {min(branches)}")
    if sum(branches) > limits.MAX_DISCRETE_CHOICES or len(branches) > limits.MAX_BRANCHES:
        raise FormatError(
            f"it declares {sum(branches):,} discrete choices in {len(branches):,} branches, past "
            f"the limit of {limits.MAX_DISCRETE_CHOICES:,} in {limits.MAX_BRANCHES:,}"
        )
    return ActionSpec(continuous, branches, tuple(starts))


def read_provenance(brain: pb.BrainParametersProto) -> dict[str, Any]:
    try:
        provenance = json.loads(brain.provenance_json)
    except (ValueError, RecursionError):
        return {}
    return provenance if isinstance(provenance, dict) else {}


def read_action_bounds(provenance: Mapping[str, Any], spec: ActionSpec) -> ActionBounds | None:
    """None unless there is a usable pair for each continuous action."""
    try:
        bounds = [[float(low), float(high)] for low, high in provenance["action_bounds"]]
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
    are_usable = all(0 <= high - low < math.inf for low, high in bounds)
    return bounds if are_usable and len(bounds) == spec.continuous_size else None


def read_sensors(info: pb.AgentInfoProto, is_channels_first: bool = False) -> list[StoredSensor]:
    """`is_channels_first` is the layout of images that do not state their own."""
    _check_sensor_count(len(info.observations))
    return [_read_sensor(observation, is_channels_first) for observation in info.observations]


def check_sensors(sensors: tuple[ObservationSpec, ...]) -> tuple[ObservationSpec, ...]:
    """The sensors, if a file may declare them."""
    _check_sensor_count(len(sensors))
    for sensor in sensors:
        _check_shape(sensor.shape)
    return sensors


def _check_sensor_count(count: int) -> None:
    if count > limits.MAX_SENSORS:
        raise FormatError(f"it has more sensors than the limit of {limits.MAX_SENSORS}", 0)


def _check_shape(shape: tuple[int, ...]) -> None:
    if not 1 <= len(shape) <= 3 or min(shape) < 0:
        raise FormatError(f"a sensor has the impossible shape {list(shape[:8])}", 0)
    if math.prod(max(size, 1) for size in shape) > limits.MAX_SENSOR_VALUES:
        cause = f"a sensor of shape {list(shape)} is past the limit of "
        raise FormatError(f"{cause}{limits.MAX_SENSOR_VALUES:,} values", 0)


def _read_sensor(observation: pb.ObservationProto, is_channels_first: bool) -> StoredSensor:
    shape, properties = tuple(observation.shape), list(observation.dimension_properties)
    _check_shape(shape)
    is_png = observation.compression_type == pb.PNG
    is_last = (
        properties == _CHANNELS_FIRST[::-1] if is_channels_first else properties != _CHANNELS_FIRST
    )
    channels_last = len(shape) == 3 and is_last
    mapping = tuple(observation.compressed_channel_mapping)
    if is_png:
        shape, channels_last = _png_shape(shape, channels_last, observation.compressed_data)
    elif channels_last:
        shape = (shape[2], shape[0], shape[1])
    if is_png and mapping and not _covers(mapping, shape):
        raise FormatError(f"a camera's channel mapping does not give its {shape[0]} channels", 0)
    spec = ObservationSpec(
        shape,
        observation.name,
        is_goal=observation.observation_type == pb.GOAL_SIGNAL,
        variable_length=_VARIABLE in properties,
        is_dimmed=is_png and _is_grid_of_one_tag(observation.name, shape),
        is_bytes=is_png,
    )
    sensor = StoredSensor(spec, is_png, channels_last, mapping)
    return sensor.in_order(_ORDERS.get(observation.image_order))


def _png_shape(
    declared: tuple[int, ...], channels_last: bool, pngs: bytes
) -> tuple[tuple[int, ...], bool]:
    """The CHW shape, and whether the declared one was HWC. The PNG's own size settles both.

    A GridSensor declares its sides in the opposite order to its PNG. In the game it writes in the
    PNG's order, into a tensor of the model's shape, so the PNG's shape is the one that works there.
    """
    size = newest_png_size(pngs)
    if len(declared) == 3 and 0 not in declared:
        readings = {True: (declared[2], declared[:2]), False: (declared[0], declared[1:])}
        for is_last, may_swap in ((channels_last, True), (not channels_last, False)):
            channels, sides = readings[is_last]
            if size == sides or (may_swap and size == sides[::-1]):
                return (channels, *size), is_last
    raise FormatError(f"a sensor of shape {list(declared)} holds a PNG of size {size}", 0)


def _is_grid_of_one_tag(name: str, shape: tuple[int, ...]) -> bool:
    return sensor_names.is_one_hot_grid(name) and shape[0] == sensor_names.stack_size(name)


def _covers(mapping: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    targets = set(mapping) - {-1}
    is_bounded = len(mapping) * shape[1] * shape[2] <= 3 * limits.MAX_SENSOR_VALUES
    return is_bounded and len(targets) == shape[0] and targets == set(range(shape[0]))


def brain_parameters(
    behavior: str, actions: ActionSpec, provenance: Mapping[str, Any] | None = None
) -> pb.BrainParametersProto:
    provenance = {key: value for key, value in (provenance or {}).items() if key != _STARTS}
    if actions.discrete_starts:
        provenance[_STARTS] = actions.discrete_starts
    brain = pb.BrainParametersProto(
        brain_name=behavior,
        action_spec=pb.ActionSpecProto(
            num_continuous_actions=actions.continuous_size,
            num_discrete_actions=actions.discrete_size,
            discrete_branch_sizes=actions.discrete_branches,
        ),
        provenance_json=json.dumps(provenance, default=str) if provenance else "",
    )
    # As Unity does, for readers that predate hybrid actions.
    if not actions.continuous_size:
        brain.vector_action_size_deprecated.extend(actions.discrete_branches)
    elif not actions.discrete_size:
        brain.vector_action_size_deprecated.append(actions.continuous_size)
        brain.vector_action_space_type_deprecated = pb.continuous
    return brain


def empty_observation(sensor: ObservationSpec) -> pb.ObservationProto:
    """The message of one sensor, without its values."""
    properties = {
        SensorKind.VECTOR: [_PLAIN] * len(sensor.shape),
        SensorKind.IMAGE: _CHANNELS_FIRST,
        SensorKind.BUFFER: [_VARIABLE, _PLAIN],
    }
    return pb.ObservationProto(
        shape=sensor.shape,
        dimension_properties=properties[sensor.kind],
        observation_type=pb.GOAL_SIGNAL if sensor.is_goal else pb.DEFAULT,
        name=sensor.name,
    )


def state_order(observation: pb.ObservationProto, order: ImageOrder) -> None:
    """So that no reader of ours has to infer the order of this image's floats."""
    observation.image_order = pb.CHW if order == "chw" else pb.HWC
