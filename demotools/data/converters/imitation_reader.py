"""The folder that `imitation` 1.0 saves: Arrow files with a row for each episode."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demotools.data.converters import arrow, exchange
from demotools.data.converters.arrays import to_dataset
from demotools.data.converters.exchange import Dataset, ReadOptions
from demotools.data.converters.lazy_rows import SpooledRows
from demotools.format.limits import FormatError
from demotools.spec import Array

_KIND = "an imitation dataset"
_PER_STEP = {"acts": "actions", "rews": "rewards"}


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    with exchange.reading(path, _KIND):
        observations, terminal = SpooledRows(options.scratch / "obs"), []
        steps: dict[str, list[Array]] = {}
        for row in _episodes(path):
            observations.append(arrow.to_numpy(row["obs"].values))
            terminal.append(row["terminal"].as_py())
            for name in _PER_STEP.keys() & row.keys():
                steps.setdefault(_PER_STEP[name], []).append(arrow.to_numpy(row[name].values))
        ends = np.cumsum([len(each) for each in steps["actions"]])
        arrays = {name: np.concatenate(parts) for name, parts in steps.items()}
        layout = {"obs_0": observations, "indices": ends[:-1], "terminated": np.array(terminal)}
        dataset = to_dataset((path, _KIND), arrays | layout, [], options.branches)
    yield dataset


def _episodes(folder: Path) -> Iterator[dict[str, Any]]:
    if not (files := sorted(folder.glob("*.arrow"))):
        raise FormatError("it holds no .arrow file")
    for file in files:
        with pa.OSFile(str(file)) as source:
            for batch in pa.ipc.open_stream(source):
                for row in range(len(batch)):
                    yield {name: batch[name][row] for name in batch.schema.names}
