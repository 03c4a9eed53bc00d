"""The formats that `convert` knows, and how a path tells which one it is."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from demotools.errors import DemotoolsError
from demotools.extras import needing_extra


@dataclass(frozen=True)
class Format:
    reader: str  # A module of this package and its function, as is the writer.
    writer: str
    suffixes: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()  # A folder with one of these files is of this format.
    extra: str = ""
    writes_folder: bool = False


_LEROBOT: dict[str, Any] = {
    "markers": ("meta/info.json",),
    "extra": "lerobot",
    "writes_folder": True,
}
FORMATS = {
    "demo": Format("", "demo:write", (".demo",)),
    "mlagents": Format("", "", (".demo",)),
    "minari": Format(
        "minari_reader:read",
        "minari_writer:write",
        (),
        ("data/metadata.json", "metadata.json"),
        "minari",
        True,
    ),
    "robomimic": Format("robomimic:read", "robomimic:write", (".hdf5", ".h5")),
    "npz": Format("npz_reader:read", "npz_writer:write", (".npz",)),
    "csv": Format("csv_reader:read", "csv_writer:write", (".csv", ".tsv")),
    "lerobot": Format("lerobot.reader:read", "lerobot.writer:write", **_LEROBOT),
    "lerobot-v2": Format("lerobot.reader:read", "lerobot.writer:write_v2", **_LEROBOT),
    "zarr": Format(
        "zarr_store:read", "zarr_store:write", (".zarr",), (".zgroup", "zarr.json"), "zarr", True
    ),
    "imitation": Format(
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
        suffixes = dict.fromkeys(suffix for own in FORMATS.values() for suffix in own.suffixes)
        raise DemotoolsError(
            f"{path} has a name that tells no format. Make it end in one of {', '.join(suffixes)}."
        )
    if any(each.suffix.lower() == ".demo" for each in path.iterdir()):
        return path, "demo"
    kind = next((name for name in FORMATS if is_folder_of(name, path)), None)
    if kind is None:
        raise DemotoolsError(
            f"{path} holds neither .demo files nor a dataset of Minari, LeRobot, Zarr or "
            "imitation. Name the folder that does; subfolders are not searched."
        )
    return (path / "data" if (path / "data/metadata.json").is_file() else path), kind


def _kind_named(path: Path) -> str | None:
    return next(
        (name for name, own in FORMATS.items() if path.suffix.lower() in own.suffixes), None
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
