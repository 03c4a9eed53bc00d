"""Side channels: each message is a channel's id, a length, and little-endian values."""

import struct
from collections.abc import Iterator
from uuid import UUID

from demotools.envs.agent_env import Aggregation, Stat
from demotools.envs.parameters import Distribution
from demotools.envs.unity.options import UnityOptions
from demotools.format.limits import FormatError

_ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
_PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_HEAD = struct.Struct("<16sI")

# Each is sent as its index.
_SAMPLERS = ("uniform", "gaussian", "multirangeuniform")
_AGGREGATIONS: tuple[Aggregation, ...] = ("mean", "latest", "sum", "histogram")


def _framed(channel: bytes, body: bytes) -> bytes:
    return _HEAD.pack(channel, len(body)) + body


def engine_messages(options: UnityOptions) -> bytes:
    settings = [
        struct.pack("<ii", options.width, options.height),
        struct.pack("<i", options.quality_level),
        struct.pack("<f", options.time_scale),
        struct.pack("<i", options.target_frame_rate),
        struct.pack("<i", options.capture_frame_rate),
    ]
    return b"".join(
        _framed(_ENGINE, struct.pack("<i", i) + setting) for i, setting in enumerate(settings)
    )


def parameter_message(name: str, distribution: Distribution) -> bytes:
    key, numbers = name.encode(), distribution.numbers
    integers = [0]
    if distribution.kind != "constant":
        integers = [1, distribution.seed, _SAMPLERS.index(distribution.kind)]
        integers += [len(numbers)] * (distribution.kind == "multirangeuniform")
    layout = f"<i{len(key)}s{len(integers)}i{len(numbers)}f"
    return _framed(_PARAMETERS, struct.pack(layout, len(key), key, *integers, *numbers))


def read_stats(data: bytes) -> Iterator[Stat]:
    """Other channels' messages are skipped."""
    position = 0
    try:
        while position < len(data):
            channel, length = _HEAD.unpack_from(data, position)
            position += _HEAD.size
            if channel == _STATS:
                (size,) = struct.unpack_from("<I", data, position)
                tag, value, kind = struct.unpack_from(f"<{size}sfI", data, position + 4)
                yield Stat(tag.decode(errors="replace"), value, _AGGREGATIONS[kind])
            position += length
    except (struct.error, IndexError):
        raise FormatError("a side channel's message is cut or unknown") from None
