"""Finding the whole records in a damaged file."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.message import DecodeError

from demotools.format import legacy
from demotools.format.file_bytes import Bytes
from demotools.format.framing import payload_range
from demotools.format.generated import demo_pb2 as pb
from demotools.format.images import decode_frame
from demotools.format.limits import MAX_RECORD_BYTES, FormatError
from demotools.format.specs import StoredSensor, read_sensors

Pair = pb.AgentInfoActionPairProto

# Bytes parsed in vain, per byte of the file, before the search gives up.
_SEARCH_BUDGET = 16
_SEARCH_ALLOWANCE = 2**24
_SEARCH_WINDOW, _LONGEST_START = 1024, 5
_PAIR_START = b"\x0a"  # The tag of agent_info.


class Found(NamedTuple):
    position: int  # Of its length.
    end: int
    signature: int


@dataclass
class Scanner:
    """A record is whole if it parses, fills its sensors, and has the sensors that most have."""

    data: Bytes
    bare_cameras: list[bool] | None = None  # Which are grey; None for a file of pairs.

    def pair(self, position: int) -> Pair:
        record = self.data[slice(*payload_range(self.data, position))]
        if self.bare_cameras is None:
            return Pair.FromString(record)
        return legacy.as_pair(record, self.bare_cameras)

    def whole_records(self, start: int) -> list[Found]:
        found = list(self._scan(start))
        for commonest, _ in Counter(each.signature for each in found).most_common(1):
            found = [each for each in found if each.signature == commonest]
        return found

    def _scan(self, position: int) -> Iterator[Found]:
        first_byte = _PAIR_START
        if self.bare_cameras is not None:
            first_byte = self.data[(first := payload_range(self.data, position)[0]) : first + 1]
        starts = re.compile(rb"[\x80-\xff]{0,3}[\x01-\x7f]" + re.escape(first_byte))
        budget = _SEARCH_ALLOWANCE + _SEARCH_BUDGET * len(self.data)
        while budget > 0:
            start, end = payload_range(self.data, position)
            if self._is_framed(start, end):
                if (signature := self._signature(position)) is not None:
                    yield Found(position, end, signature)
                    position = end
                    continue
                budget -= end - start
            if (candidate := self._search(starts, position + 1)) is None:
                return
            position = candidate

    def _search(self, pattern: re.Pattern[bytes], position: int) -> int | None:
        for first in range(position, len(self.data), _SEARCH_WINDOW):
            found = pattern.search(self.data[first : first + _SEARCH_WINDOW + _LONGEST_START])
            if found and found.start() < _SEARCH_WINDOW:
                return first + found.start()
        return None

    def _is_framed(self, start: int, end: int) -> bool:
        if not start < end <= min(len(self.data), start + MAX_RECORD_BYTES):
            return False
        if self.bare_cameras is not None:
            return True
        return (
            self.data[start : start + 1] == _PAIR_START
            and payload_range(self.data, start + 1)[1] <= end
        )

    def _signature(self, position: int) -> int | None:
        try:
            info = self.pair(position).agent_info
            sensors = read_sensors(info)
            is_whole = all(map(_is_filled, info.observations, sensors))
        except (DecodeError, FormatError):
            return None
        storage = tuple((each.spec.shape, each.is_png, each.channels_last) for each in sensors)
        return hash(storage) if sensors and is_whole else None


def _is_filled(observation: pb.ObservationProto, sensor: StoredSensor) -> bool:
    if sensor.is_png:
        decode_frame(observation.compressed_data, sensor.spec.shape, sensor.channel_mapping)
        return True
    return len(observation.float_data.data) == math.prod(sensor.spec.shape)
