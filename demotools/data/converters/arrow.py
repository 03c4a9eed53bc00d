"""NumPy rows from Arrow and Parquet files, and back."""

import math
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from demotools.data.importing.listing import Arrays, Unreadable
from demotools.format.limits import EXPANSION_ALLOWANCE_BYTES, MAX_COMPRESSION, FormatError
from demotools.spec import Array


def to_numpy(column: Any) -> Array:
    """Nested lists become further axes. Bytes stay objects."""
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    shape = [len(values)]
    while not values.null_count and hasattr(values.type, "value_type"):
        lengths = pc.unique(pc.list_value_length(values)).to_pylist()
        if len(lengths) > 1:
            raise FormatError(f"the rows of a column differ in length: {lengths[:2]}")
        shape, values = [*shape, sum(lengths)], values.flatten()
    if values.null_count:
        raise FormatError("a column has empty cells")
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)


def table_arrays(files: list[Path], data_format: str) -> Arrays:
    """The columns of these files, with each field of a struct as an array of its own."""
    paths = [str(file.absolute()) for file in files]
    table = pyarrow.dataset.dataset(paths, format=data_format).to_table(use_threads=False)
    arrays: Arrays = {}

    def add(name: str, column: Any) -> None:
        if pa.types.is_struct(column.type):
            for field in column.type:
                add(f"{name}/{field.name}", pc.struct_field(column, [field.name]))
            return
        try:
            arrays[name] = to_numpy(column)
        except FormatError as error:
            arrays[name] = Unreadable(str(error))

    for name in table.column_names:
        add(name, table[name])
    return arrays


def from_numpy(rows: Array) -> Any:
    """A flat list for each row, or where that has one value, the value alone."""
    values, size = pa.array(rows.ravel()), math.prod(rows.shape[1:])
    return values if size == 1 else pa.FixedSizeListArray.from_arrays(values, size)


class ParquetColumn:
    """Slices of one column. It keeps only the row group that was read last."""

    def __init__(self, path: Path, name: str, field: str | None = None) -> None:
        """`field` picks a part of a column of structs."""
        self._path, self._name, self._field = path, name, field
        self._metadata = metadata = pq.read_metadata(path)
        if name not in metadata.schema.to_arrow_schema().names:
            raise FormatError(f"{path.name} lacks the column '{name}'")
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        values = sum(
            group.column(index).num_values for group in groups for index in range(group.num_columns)
        )
        if values > max(EXPANSION_ALLOWANCE_BYTES, MAX_COMPRESSION * path.stat().st_size):
            raise FormatError(
                f"{path.name} declares {values:,} values, past the limit of {MAX_COMPRESSION:,} "
                "for each byte that it stores"
            )
        self._firsts = list(accumulate((group.num_rows for group in groups), initial=0))
        self._cached: tuple[int, Any] = -1, None

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        parts = []
        while start < stop:
            group = bisect_right(self._firsts, start) - 1
            parts.append(
                to_numpy(self._group(group).slice(start - self._firsts[group], stop - start))
            )
            start = self._firsts[group + 1]
        return np.concatenate(parts) if parts else np.empty(0)

    def _group(self, index: int) -> Any:
        if self._cached[0] != index:
            with pq.ParquetFile(self._path, metadata=self._metadata) as file:
                column = file.read_row_group(index, [self._name], use_threads=False)[self._name]
            self._cached = index, pc.struct_field(column, [self._field]) if self._field else column
        return self._cached[1]
