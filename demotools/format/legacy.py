"""Records from ML-Agents 0.11 and earlier: a bare AgentInfoProto, with the action inside."""

import numpy as np
from google.protobuf.message import DecodeError

from demotools.format.file_bytes import Bytes
from demotools.format.framing import Frames, Header, delimited
from demotools.format.generated import demo_pb2 as pb
from demotools.format.images import png_size
from demotools.format.limits import MAX_SENSORS, FormatError
from demotools.format.wire import Fields, Spans

# Stored actions, id and observations: a pair has none of these at its top level.
_BARE_FIELDS = [4, 10, 13]


def is_bare(data: Bytes, start: int, end: int) -> bool:
    """Told by a record, since files of pairs can have an old header too."""
    record = Spans(
        np.frombuffer(data[start:end], np.uint8), 1, *np.array([[0], [0], [end - start]])
    )
    return not set(_BARE_FIELDS).isdisjoint(Fields(record).numbers.tolist())


def grey_cameras(brain: pb.BrainParametersProto) -> list[bool]:
    cameras = pb.BareBrainParametersProto.FromString(brain.SerializeToString()).cameras
    return [camera.grey for camera in cameras]


def upgrade_records(data: Bytes, header: Header, frames: Frames) -> bytes:
    """The header and the whole records of a bare file, as a file of pairs would have them."""
    upgraded = bytearray(data[: header.size])
    index = 0
    try:
        grey = grey_cameras(header.brain)
        for index, (start, end) in enumerate(zip(frames.starts, frames.ends, strict=True)):  # noqa: B007
            upgraded += delimited(as_pair(data[start:end], grey).SerializeToString())
    except DecodeError:
        raise FormatError("it is no valid message", index) from None
    except FormatError as error:
        raise FormatError(str(error), index) from None
    return bytes(upgraded)


def as_pair(record: bytes, grey: list[bool]) -> pb.AgentInfoActionPairProto:
    bare = pb.BareRecordProto.FromString(record)
    if len(bare.visual_observations) > MAX_SENSORS:
        raise FormatError(f"it has more sensors than the limit of {MAX_SENSORS}")
    pair = pb.AgentInfoActionPairProto()
    info = pair.agent_info
    info.MergeFromString(record)
    info.DiscardUnknownFields()
    for camera, png in enumerate(bare.visual_observations):
        channels = 1 if camera < len(grey) and grey[camera] else 3
        shape = [min(size, 2**31 - 1) for size in (*png_size(png), channels)]
        info.observations.add(shape=shape, compression_type=pb.PNG, compressed_data=png)
    if vector := bare.stacked_vector_observation:
        info.observations.add(shape=[len(vector)]).float_data.data.extend(vector)
    pair.action_info.vector_actions_deprecated.extend(bare.stored_vector_actions)
    return pair
