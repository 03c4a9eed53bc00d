"""Protobuf's wire format, read for thousands of messages at once.

The protobuf library costs several Python calls per field. Here every message advances by one field
per NumPy operation, so the number of operations does not depend on the number of messages.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from demotools.format.limits import MAX_FIELDS_PER_MESSAGE, FormatError
from demotools.spec import Array

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_LONGEST_VARINT = 10


@dataclass(frozen=True)
class Spans:
    """Byte ranges of `data`. Each belongs to one of `count` records, and they are in order."""

    data: Array
    count: int
    records: Array
    starts: Array
    ends: Array

    def __getitem__(self, chosen: Array | slice) -> "Spans":
        return Spans(
            self.data, self.count, self.records[chosen], self.starts[chosen], self.ends[chosen]
        )

    def require(self, fine: Array, cause: str) -> None:
        if not fine.all():
            raise FormatError(cause, int(self.records[fine.argmin()]))

    def per_record(self, amounts: Array | None = None) -> Array:
        """Per record, the sum of its spans' `amounts`, or the number of its spans."""
        return np.bincount(self.records, amounts, self.count).astype(np.int64)

    def floats(self) -> "Ragged":
        lengths = self.ends - self.starts
        self.require(lengths % 4 == 0, "a list of floats is cut")
        return Ragged(self._joined().view("<f4"), self.per_record(lengths // 4))

    def integers(self) -> "Ragged":
        joined, lengths = self._joined(), self.ends - self.starts
        is_last_byte = joined < 0x80
        if is_last_byte.all():
            return Ragged(joined, self.per_record(lengths))
        self.require((lengths == 0) | (self.data[self.ends - 1] < 0x80), "a number is cut")
        ends = np.flatnonzero(is_last_byte) + 1
        values, _ = _varints(joined, np.concatenate([[0], ends[:-1]]))
        counts = np.diff(np.searchsorted(ends, np.cumsum(lengths), "right"), prepend=0)
        return Ragged(values.astype(np.int32), self.per_record(counts))

    def _joined(self) -> Array:
        lengths = self.ends - self.starts
        if len(lengths) and (lengths == lengths[0]).all():
            return sliding_window_view(self.data, int(lengths[0]))[self.starts].reshape(-1)
        return self.data[ranges(self.starts, lengths)]


@dataclass(frozen=True)
class Ragged:
    """A list of values per record, end to end."""

    values: Array
    counts: Array

    def last(self) -> Array:
        """As a singular field: the last value wins, and an absent one is 0."""
        result = np.zeros(len(self.counts), self.values.dtype)
        present = self.counts > 0
        result[present] = self.values[np.cumsum(self.counts)[present] - 1]
        return result

    def rows(self, width: int, skip: int = 0) -> Array:
        """Per record, `width` values after the first `skip`. Missing ones are 0."""
        if skip == 0 and (self.counts == width).all():
            return self.values.reshape(len(self.counts), width)
        result = np.zeros((len(self.counts), width), self.values.dtype)
        taken = np.clip(self.counts - skip, 0, width)
        firsts = np.cumsum(self.counts) - self.counts + skip
        result[np.arange(width) < taken[:, None]] = self.values[ranges(firsts, taken)]
        return result


def ranges(starts: Array, lengths: Array) -> Array:
    """The indices start, start + 1, ... of every range, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


class Fields:
    """The fields of the messages in some spans; `fields[number]` gives that field's payloads."""

    def __init__(self, messages: Spans) -> None:
        self._messages = messages
        found: list[tuple[Array, ...]] = [(np.empty(0, np.int64),) * 4]
        rest = messages[messages.starts < messages.ends]
        while len(rest.starts):
            if len(found) > MAX_FIELDS_PER_MESSAGE:
                cause = f"a message has more than {MAX_FIELDS_PER_MESSAGE} fields"
                raise FormatError(cause, int(rest.records[0]))
            numbers, starts, ends = _next_fields(rest)
            found.append((numbers, rest.records, starts, ends))
            rest = Spans(rest.data, rest.count, rest.records, ends, rest.ends)[ends < rest.ends]
        self.numbers, self._records, self._starts, self._ends = (
            np.concatenate(column) for column in zip(*found, strict=True)
        )

    def __getitem__(self, number: int) -> Spans:
        chosen = np.flatnonzero(self.numbers == number)
        chosen = chosen[np.argsort(self._starts[chosen], kind="stable")]
        data, count = self._messages.data, self._messages.count
        return Spans(data, count, self._records[chosen], self._starts[chosen], self._ends[chosen])


def _next_fields(rest: Spans) -> tuple[Array, Array, Array]:
    """The number and the payload's range of the first field in each span."""
    tags, after_tag = _varints(rest.data, rest.starts)
    kinds = tags & 7
    values, after_value = _varints(rest.data, after_tag, (kinds == _VARINT) | (kinds == _DELIMITED))
    starts = np.where(kinds == _DELIMITED, after_value, after_tag)
    ends = np.select(
        [kinds == _VARINT, kinds == _DELIMITED, kinds == _FIXED32, kinds == _FIXED64],
        [after_value, after_value + values, after_tag + 4, after_tag + 8],
        default=-1,
    )
    rest.require((tags >= 8) & (starts <= ends) & (ends <= rest.ends), "it is no valid message")
    return tags >> 3, starts, ends


def _varints(data: Array, positions: Array, wanted: Array | bool = True) -> tuple[Array, Array]:
    """The varints at `positions`, and the positions after them."""
    first_bytes = data.take(positions, mode="clip")
    values, after = (first_bytes & 0x7F).astype(np.int64), positions + 1
    longer = np.flatnonzero((first_bytes >= 0x80) & wanted)
    for shift in range(7, 7 * _LONGEST_VARINT, 7):
        if not len(longer):
            break
        next_bytes = data.take(after[longer], mode="clip")
        values[longer] |= (next_bytes & 0x7F).astype(np.int64) << shift
        after[longer] += 1
        longer = longer[next_bytes >= 0x80]
    return values, after
