"""The formats that `convert` knows, and how a path tells which one it is."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from demotools.data.importing.listing import Origin
from demotools.errors import DemotoolsError
from demotools.extras import needing_extra


@dataclass(frozen=True)
class Format:
    title: str  # As in "cannot be read as ...".
    reader: str  # A module of this package and its function, as is the writer.
    writer: str
    suffixes: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()  # A folder with one of these files is of this format.
    extra: str = ""
    files: str = ""  # For a format that is a folder, a pattern for the paths of its own files.

    @property
    def writes_folder(self) -> bool:
        return bool(self.files)


_LEROBOT: dict[str, Any] = {
    "markers": ("meta/info.json",),
    "extra": "lerobot",
    "files": (
        r"meta/(info|stats|demotools)\.json|meta/(episodes|episodes_stats|tasks)\.jsonl"
        r"|meta/(tasks|demotools_final_observations)\.parquet"
        r"|(data|meta/episodes|videos)/([^/]+/)*(episode_|file-)\d+\.(parquet|mp4)"
    ),
}
FORMATS = {
    "demo": Format("a recording", "", "demo:write", (".demo",)),
    "mlagents": Format("a recording", "", "", (".demo",)),
    "minari": Format(
        "a Minari dataset",
        "minari_reader:read",
        "minari_writer:write",
        (),
        ("data/metadata.json", "metadata.json"),
        "minari",
        r"metadata\.json|main_data\.hdf5|\d+/(metadata\.json|part-\d+\.(arrow|parquet))",
    ),
    "robomimic": Format(
        "an HDF5 dataset", "hdf5_reader:read", "robomimic_writer:write", (".hdf5", ".h5")
    ),
    "npz": Format("a .npz dataset", "npz_reader:read", "npz_writer:write", (".npz",)),
    "csv": Format("CSV", "csv_reader:read", "csv_writer:write", (".csv", ".tsv")),
    "lerobot": Format(
        "a LeRobot dataset", "lerobot.reader:read", "lerobot.writer:write", **_LEROBOT
    ),
    "lerobot-v2": Format(
        "a LeRobot dataset", "lerobot.reader:read", "lerobot.writer:write_v2", **_LEROBOT
    ),
    "zarr": Format(
        "a Zarr dataset",
        "zarr_reader:read",
        "zarr_writer:write",
        (".zarr",),
        (".zgroup", "zarr.json"),
        "zarr",
        r"((data|meta)/([^/]+/)*)?(\.z(group|array|attrs|metadata)|zarr\.json)|(data|meta)/.+/[\d.]+",
    ),
    "imitation": Format(
        "an imitation dataset",
        "imitation_reader:read",
        "npz_writer:write_for_imitation",
        (".npz",),
        ("dataset_info.json",),
        "imitation",
    ),
}
_READ_ONLY_SUFFIXES = {".txt": "csv", ".zip": "zarr"}
_MINARI_FILES = ("metadata.json", "main_data.hdf5")


def back_end(kind: str, role: str, path: Path) -> Callable[..., Any]:
    """The format's "reader" or "writer"."""
    module, _, function = getattr(FORMATS[kind], role).partition(":")
    with needing_extra(FORMATS[kind].extra or "all", f"{path}, in the {kind} format,"):
        return getattr(import_module(f"{__package__}.{module}"), function)


def minari_home() -> Path:
    # Not Minari's `get_dataset_path`, which would create that folder.
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari/datasets"))


def is_folder_of(kind: str, folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in FORMATS[kind].markers)


def find_source(path: Path) -> tuple[Path, str]:
    """What to read, and its format. `path` may be a Minari id, or a file of a Minari dataset."""
    if not path.exists() and is_folder_of("minari", minari_home() / path):
        path = minari_home() / path
    if not path.exists():
        raise DemotoolsError(
            f"{path}: no such file or folder. A relative path starts at {Path.cwd()}."
        )
    if path.name in _MINARI_FILES and is_folder_of("minari", path.parent):
        path = path.parent
    if path.is_file():
        if kind := _kind_named(path) or _READ_ONLY_SUFFIXES.get(path.suffix.lower()):
            return path, kind
        suffixes = dict.fromkeys(suffix for entry in FORMATS.values() for suffix in entry.suffixes)
        raise DemotoolsError(
            f"{path} has a name that tells no format. Make it end in one of {', '.join(suffixes)}."
        )
    kinds = [name for name in FORMATS if is_folder_of(name, path)]
    if "minari" in kinds and not _is_minari(path):  # Other tools leave a metadata.json too.
        kinds.remove("minari")
    kinds = kinds or [name for name in ("demo", "robomimic", "npz") if _files_of(path, name)]
    if not kinds:
        raise DemotoolsError(
            f"{path} holds neither .demo, .hdf5 or .npz files, nor a dataset of Minari, LeRobot, "
            "Zarr or imitation. Name the folder that does; subfolders are not searched."
        )
    return (path / "data" if kinds[0] == "minari" and (path / "data").is_dir() else path), kinds[0]


def _is_minari(folder: Path) -> bool:
    return (folder / "data/metadata.json").is_file() or any(
        (folder / name).exists() for name in ("main_data.hdf5", "0")
    )


def numbered_files(folder: Path, kind: str, origin: Origin) -> list[Path]:
    """The folder's files of this format, in the order of the numbers in their names.

    If some are named like `episode_3.hdf5`, the others are copies or summaries, and are left out.
    """
    files = sorted(
        _files_of(folder, kind), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name)
    )
    episodes = [path for path in files if re.fullmatch(r"episode_?\d+", path.stem, re.IGNORECASE)]
    if episodes and (others := sorted(path.name for path in {*files} - {*episodes})):
        origin.warn(f"these files are not named like its episodes, and are left out: {others[:8]}")
    return episodes or files


def _files_of(folder: Path, kind: str) -> list[Path]:
    return [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in FORMATS[kind].suffixes and path.is_file() and path.name[0] != "."
    ]


def _kind_named(path: Path) -> str | None:
    return next(
        (name for name, entry in FORMATS.items() if path.suffix.lower() in entry.suffixes), None
    )


def target_kind(path: Path, to: str | None) -> str:
    named = _kind_named(path)
    if to is None and (named or not path.suffix):
        return named or "minari"
    if to not in FORMATS:
        cause = "has a name that tells no format" if to is None else f"cannot be written as '{to}'"
        raise DemotoolsError(f"{path} {cause}. Pass --to with one of {', '.join(FORMATS)}.")
    if named and path.suffix.lower() not in FORMATS[to].suffixes:
        wanted = "a folder" if FORMATS[to].writes_folder else "a file with that format's ending"
        raise DemotoolsError(f"{path} is not a name for --to {to}. Name {wanted}.")
    return to
