"""Rewrites a record's actions and images between the format's encodings."""

import numpy as np

from demotools.format.generated import demo_pb2 as pb
from demotools.format.images import decode_frame, encode_frame
from demotools.format.specs import StoredSensor, empty_observation, state_order
from demotools.spec import ActionSpec, Array


def action_values(action: pb.AgentActionProto, spec: ActionSpec) -> tuple[list[float], list[int]]:
    """The values that count, from whichever fields hold them. They may be too few."""
    if action.continuous_actions or action.discrete_actions:
        continuous, discrete = action.continuous_actions, action.discrete_actions
        return continuous[: spec.continuous_size], discrete[: spec.discrete_size]
    old = action.vector_actions_deprecated
    choices = old[spec.continuous_size :][: spec.discrete_size]
    return old[: spec.continuous_size], [int(each) if abs(each) < 2**31 else -1 for each in choices]


def has_whole_action(action: pb.AgentActionProto, spec: ActionSpec) -> bool:
    continuous, discrete = action_values(action, spec)
    return (len(continuous), len(discrete)) == (spec.continuous_size, spec.discrete_size)


def zero_action(spec: ActionSpec) -> pb.AgentActionProto:
    return pb.AgentActionProto(
        continuous_actions=[0.0] * spec.continuous_size, discrete_actions=[0] * spec.discrete_size
    )


def make_channels_first(observation: pb.ObservationProto, stored: StoredSensor) -> None:
    """A PNG keeps its bytes, which are the same in both layouts."""
    if stored.has_hwc_floats:
        _set_floats(observation, _frame(observation, stored))
    elif not stored.is_png:
        state_order(observation, "chw")
    _set_shape(observation, stored)


def store_plainly(observation: pb.ObservationProto, stored: StoredSensor, as_png: bool) -> None:
    """Store an image as the recorder would, whatever its layout and channel mapping were."""
    frame = _frame(observation, stored)
    _set_shape(observation, stored)
    observation.ClearField("compressed_channel_mapping")
    if as_png:
        observation.compressed_data, mapping = encode_frame(frame)
        observation.compressed_channel_mapping.extend(mapping)
    else:
        _set_floats(observation, frame / np.float32(255) if stored.is_png else frame)


def _frame(observation: pb.ObservationProto, stored: StoredSensor) -> Array:
    if stored.is_png:
        return decode_frame(observation.compressed_data, stored.spec.shape, stored.channel_mapping)
    return stored.frames(np.array(observation.float_data.data, np.float32)[None])[0]


def _set_floats(observation: pb.ObservationProto, frame: Array) -> None:
    observation.compression_type = pb.NONE
    observation.float_data.data[:] = frame.ravel().tolist()
    state_order(observation, "chw")


def _set_shape(observation: pb.ObservationProto, stored: StoredSensor) -> None:
    observation.shape[:] = stored.spec.shape
    observation.dimension_properties[:] = empty_observation(stored.spec).dimension_properties
