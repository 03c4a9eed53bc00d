"""A sensor's floats, decoded from their records at once or on demand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demotools.episode import SensorColumn
from demotools.format.file_bytes import Bytes
from demotools.format.generated.demo_pb2 import ObservationProto
from demotools.format.limits import FormatError
from demotools.format.specs import StoredSensor
from demotools.format.wire import Fields, Spans
from demotools.spec import Array


def decode_floats(observations: Spans, sensor: StoredSensor, index: int) -> Array:
    """A row for each of these messages, with images channel-first."""
    float_data = Fields(Fields(observations)[ObservationProto.FLOAT_DATA_FIELD_NUMBER])
    floats, size = (
        float_data[ObservationProto.FloatData.DATA_FIELD_NUMBER].floats(),
        sensor.spec.size,
    )
    if (is_wrong := floats.counts != size).any():
        raise FormatError(f"sensor {index} does not have its {size} values", int(is_wrong.argmax()))
    return sensor.frames(floats.values.reshape(observations.count, size))


@dataclass(frozen=True, eq=False, repr=False)
class _PlacedRows:
    """Stands in for a float32 array, and holds only where each row is.

    Slices and index arrays read nothing; one index, or `np.asarray`, reads.
    """

    places: Array  # [N, 2]

    dtype = np.dtype(np.float32)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> Any:
        chosen = replace(self, places=self.places[rows].reshape(-1, 2))
        return np.asarray(chosen)[0] if isinstance(rows, int | np.integer) else chosen


@dataclass(frozen=True, eq=False, repr=False)
class FloatRows(_PlacedRows):
    """Rows that have been checked, and left in the file. A place is a message's start and end."""

    data: Bytes
    sensor: StoredSensor

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.sensor.spec.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        joined = b"".join(self.data[start:end] for start, end in self.places.tolist())
        lengths = self.places[:, 1] - self.places[:, 0]
        ends, count = np.cumsum(lengths), len(self)
        spans = Spans(
            np.frombuffer(joined, np.uint8), count, np.arange(count), ends - lengths, ends
        )
        return decode_floats(spans, self.sensor, 0).astype(dtype or np.float32, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class RowsOfParts(_PlacedRows):
    """The columns of several files, joined. A place is the index of a part, and of a row in it."""

    parts: Sequence[SensorColumn]

    @staticmethod
    def of(parts: Sequence[SensorColumn]) -> "RowsOfParts":
        rows = [np.arange(len(part)) for part in parts]
        owners = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        return RowsOfParts(np.stack([owners, np.concatenate(rows)], axis=1), parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.parts[0].shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values, (owners, rows) = np.empty(self.shape, dtype or np.float32), self.places.T
        for owner in np.unique(owners):
            found = np.asarray(self.parts[owner][rows[owners == owner]])
            values[owners == owner] = found / 255 if found.dtype == np.uint8 else found
        return values
