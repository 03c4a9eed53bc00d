"""The episodes of a Minari dataset in its `arrow` or `parquet` format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from demotools.data.converters import arrow
from demotools.envs.spaces import Keys
from demotools.format.limits import FormatError

_PADDED = ("actions", "rewards", "terminations", "truncations")  # To the observations' length.


class ArrowEpisode:
    is_unfinished = False

    def __init__(self, folder: Path, data_format: str) -> None:
        files = sorted(str(each.absolute()) for each in folder.glob(f"[!.]*.{data_format}"))
        if not files:
            raise FormatError(f"{folder} holds no .{data_format} file")
        self._table = pyarrow.dataset.dataset(files, format=data_format).to_table(use_threads=False)

    def find(self, name: str, keys: Keys = ()) -> Any:
        column = self._table[name] if name in self._table.column_names else None
        for key in map(str, keys):
            has_key = (
                column and pa.types.is_struct(column.type) and column.type.get_field_index(key) >= 0
            )
            column = pc.struct_field(column, [key]) if has_key else None
        if column is None:
            return None
        return arrow.to_numpy(column[:-1] if name in _PADDED else column)


def episodes(folder: Path, data_format: str) -> Iterator[ArrowEpisode]:
    numbered = sorted((int(each.name), each) for each in folder.iterdir() if each.name.isdecimal())
    return (ArrowEpisode(each, data_format) for _, each in numbered)
