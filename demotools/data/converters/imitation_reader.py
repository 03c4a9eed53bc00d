"""The folder that `imitation` 1.0 saves: Arrow files with a row for each episode."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from demotools.data.converters import arrow
from demotools.data.importing.lazy_rows import SpooledRows
from demotools.data.importing.listing import Arrays, Listing, ReadOptions, Role, Unreadable
from demotools.format.limits import FormatError
from demotools.spec import Array


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Listing]:
    observations, terminal = SpooledRows(options.scratch / "obs"), []
    steps: dict[str, list[Array]] = {}
    others: Arrays = {}
    for file in _data_files(path):
        with pa.OSFile(str(file)) as source:
            for batch in pa.ipc.open_stream(source):
                names = set(batch.schema.names)
                others |= dict.fromkeys(
                    names - {"obs", "acts", "rews", "terminal"}, Unreadable("text")
                )
                for row in range(len(batch)):
                    observations.append(arrow.to_numpy(batch["obs"][row].values))
                    terminal.append(batch["terminal"][row].as_py())
                    for name in sorted(names & {"acts", "rews"}):
                        steps.setdefault(name, []).append(arrow.to_numpy(batch[name][row].values))
    ends = np.cumsum([len(each) for each in steps["acts"]])
    arrays = {"obs": observations} | {name: np.concatenate(parts) for name, parts in steps.items()}
    arrays |= {"indices": ends[:-1], "terminal": np.array(terminal)} | others
    yield Listing(lambda: [arrays], path.stem, roles={"infos": Role("ignore")})


def _data_files(folder: Path) -> list[Path]:
    """`datasets` leaves its caches beside them, as Arrow files too."""
    if (state := folder / "state.json").is_file():
        listed = json.loads(state.read_bytes())["_data_files"]
        files = [folder / Path(each["filename"]).name for each in listed]
    else:
        files = sorted(folder.glob("data-*-of-*[0-9].arrow"))
    if not files:
        raise FormatError("it holds no data-*.arrow file")
    count = files[0].stem.rpartition("-of-")[2]
    if not all(map(Path.is_file, files)) or (count.isdecimal() and int(count) != len(files)):
        raise FormatError("some of its data-*.arrow files are missing; copy it again")
    return files
