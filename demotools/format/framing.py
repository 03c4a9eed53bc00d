"""Where the header, the records and the trailer lie in a file."""

from array import array
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from demotools.format.file_bytes import Bytes, blocks_of
from demotools.format.generated.demo_pb2 import BrainParametersProto, DemonstrationMetaProto
from demotools.format.limits import MAX_RECORD_BYTES, FormatError

META_SLOT_BYTES = 33
API_VERSION = 1
LONGEST_TRAILER = 128

_WINDOW_BYTES = 2**16
_BAD_HEADER = "its header is cut, damaged or not that of a .demo file"
_Part = TypeVar("_Part", bound=Message)


def delimited(payload: bytes) -> bytes:
    """`payload` behind its length, as a varint."""
    prefix, length = bytearray(), len(payload)
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix) + payload


def write_delimited(file: BinaryIO, message: Message) -> None:
    """Write a protobuf message behind its length.

    Args:
        file: A binary file that is open for writing.
        message: Any protobuf message.
    """
    file.write(delimited(message.SerializeToString()))


def fit_meta(meta: DemonstrationMetaProto) -> bytes:
    """Serialize `meta`, shortening its name until it fits the header's slot."""
    while meta.ByteSize() >= META_SLOT_BYTES and meta.demonstration_name:
        meta.demonstration_name = meta.demonstration_name[:META_SLOT_BYTES][:-1]
    return meta.SerializeToString()


@dataclass(frozen=True)
class Header:
    meta: DemonstrationMetaProto
    brain: BrainParametersProto
    size: int


@dataclass(frozen=True)
class Frames:
    """The byte range of each whole record."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    has_trailer: bool
    leftover_bytes: int  # After the last whole record, and not a trailer.

    def __len__(self) -> int:
        return len(self.starts)


def payload_range(data: Bytes, position: int) -> tuple[int, int]:
    """The range behind the length at `position`. It ends past the data if they are cut."""
    length = 0
    for offset, byte in enumerate(data[position : position + 5]):
        length |= (byte & 0x7F) << (7 * offset)
        if byte < 0x80:
            return position + offset + 1, position + offset + 1 + length
    return position + 5, position + 5 + length


def read_header(data: Bytes) -> Header:
    if len(data) <= META_SLOT_BYTES:
        raise FormatError(f"it has {len(data)} bytes, too few for a .demo header")
    return Header(read_meta(data), *read_brain(data))


def read_meta(data: Bytes) -> DemonstrationMetaProto:
    start, end = payload_range(data, 0)
    meta = _parse_header_part(DemonstrationMetaProto, data[:META_SLOT_BYTES], start, end)
    if meta.api_version not in (0, API_VERSION):
        raise FormatError(f"it has api_version {meta.api_version}, and only 0 and 1 are known")
    return meta


def read_brain(data: Bytes) -> tuple[BrainParametersProto, int]:
    """The message, and where it ends."""
    start, end = payload_range(data, META_SLOT_BYTES)
    if start == end:
        raise FormatError(_BAD_HEADER)
    return _parse_header_part(BrainParametersProto, data, start, end), end


def _parse_header_part(kind: type[_Part], data: Bytes, start: int, end: int) -> _Part:
    if end <= len(data):
        with suppress(DecodeError):
            return kind.FromString(data[start:end])
    raise FormatError(_BAD_HEADER)


def find_frames(data: Bytes, header: Header) -> Frames:
    """Walk the records' lengths. The header's counts are ignored: a crash leaves them at 0."""
    starts, ends = array("q"), array("q")
    position, size = header.size, len(data)
    trailer_zone = size - LONGEST_TRAILER
    has_trailer, window, first, stop = False, b"", 0, 0
    while position < size:
        if position >= trailer_zone and (has_trailer := is_trailer(data[position:], header.meta)):
            position = size
            break
        if position >= stop:  # Indexing real bytes is the faster.
            first, stop = position, position + _WINDOW_BYTES
            window = data[first:stop]
        length = window[position - first]
        if length < 0x80:
            start, end = position + 1, position + 1 + length
        else:
            start, end = payload_range(data, position)
        if end - start > MAX_RECORD_BYTES:
            cause = f"it claims {end - start:,} bytes, past the limit of {MAX_RECORD_BYTES:,}"
            raise FormatError(cause, len(starts))
        if start == end and any(block.strip(b"\0") for block in blocks_of(data, position)):
            raise FormatError("it is empty", len(starts))
        if end > size or start == end:  # Cut short, or padded with zeros by a crash.
            break
        starts.append(start)
        ends.append(end)
        position = end
    return Frames(
        np.frombuffer(starts, np.int64), np.frombuffer(ends, np.int64), has_trailer, size - position
    )


def is_trailer(tail: bytes, meta: DemonstrationMetaProto | None) -> bool:
    # "api_version: 1" cannot start a record: as one it would begin with field number 0.
    is_own = meta is not None and tail == meta.SerializeToString()
    return 0 < len(tail) <= LONGEST_TRAILER and (tail.startswith(b"\x08\x01") or is_own)
