"""`convert`: tells the two formats from the paths, and passes episodes between them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from demotools.data.converters import demo, mlagents, scaling
from demotools.data.converters.exchange import Dataset, in_native_units
from demotools.data.editing.catalog import Catalog, describe_output
from demotools.data.in_memory import takes_demonstrations
from demotools.envs.factory import EnvSource
from demotools.episode import Episode
from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_folder, atomic_output, require_free
from demotools.format.demo_file import ActionLayout
from demotools.progress import progress_bar

KINDS = ("demo", "mlagents", "minari", "robomimic", "npz", "csv")
_KINDS_BY_SUFFIX = {
    ".demo": "demo",
    ".hdf5": "robomimic",
    ".h5": "robomimic",
    ".npz": "npz",
    ".csv": "csv",
    ".tsv": "csv",
}
_MINARI_METADATA = "metadata.json"


@takes_demonstrations
def convert(
    path: StrPath,
    output: StrPath,
    *,
    to: str | None = None,
    split: str | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
    env: EnvSource = None,
    env_kwargs: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    action_bounds: Sequence[float] | Sequence[Sequence[float]] | None = None,
) -> dict[str, Any]:
    """Write a recording or dataset in another format. Returns the output's counts.

    `to` is demo, mlagents, minari, robomimic, npz or csv; by default `output`'s name tells.
    `split` names one of a robomimic file's masks, such as "train".

    Other tools' continuous actions are scaled to [-1, 1] from the bounds of `env`, or from
    `action_bounds`: one (low, high) for all of them, or one for each. `env` also gives the
    behavior's name and the discrete branches; `behavior` picks one if it has several.
    """
    source, target = Path(path), Path(output)
    origin, kind = _source_kind(source), _target_kind(target, to)
    if split is not None and origin != "robomimic":
        raise DemotoolsError(
            f"{source} is no robomimic file, so it has no splits. Leave out --split."
        )
    if actions is not None and origin != "demo":
        raise DemotoolsError(
            f"{source} is no .demo file, so it has one layout. Leave out --actions."
        )
    files = [] if kind == "minari" else [target]
    if kind == "minari":
        _require_free_for_minari(target, source, force)
    units = scaling.action_units(env, env_kwargs, behavior, action_bounds)

    opened: AbstractContextManager[Dataset]
    if origin == "demo":
        catalog = Catalog(source, files, force, actions)
        recorded = scaling.apply(demo.read(catalog), source, units)
        if kind == "mlagents":
            return mlagents.write(catalog, target)
        if kind == "demo":
            catalog.layout = "next"
            return catalog.write(target, catalog.entries)
        return _write(recorded, source, target, kind)
    if origin == "minari":
        folder = _minari_data(source) or source
        require_free(files, folder.iterdir(), force)
        opened = _back_end("minari_reader").read(folder)
    else:
        require_free(files, [source], force)
        reader = _back_end("csv_reader" if origin == "csv" else origin)
        if origin == "robomimic":
            opened = reader.read(source, split)
        else:
            opened = reader.read(source, units.branches if units else None)
    with opened as dataset:
        return _write(scaling.apply(dataset, source, units), source, target, kind)


def _write(dataset: Dataset, source: Path, target: Path, kind: str) -> dict[str, Any]:
    returns: list[float] = []
    lengths: list[int] = []

    def counted(episodes: Iterable[Episode]) -> Iterator[Episode]:
        with progress_bar("Converting", 0, "step") as bar:
            for episode in episodes:
                returns.append(float((episode.rewards + episode.group_rewards).sum(dtype=float)))
                lengths.append(len(episode))
                yield episode
                bar.update(len(episode))
        if not lengths:
            raise DemotoolsError(f"There is no step in {source}. Name another dataset.")

    about = replace(dataset.description, is_native=False)  # Its reader has scaled them.
    dataset = Dataset(about, counted(dataset.episodes))
    if kind in ("npz", "robomimic", "csv"):
        dataset = in_native_units(dataset)
    if kind == "mlagents":
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=target.parent) as folder:
            demo.write(dataset, plain := Path(folder, "plain.demo"), target)
            mlagents.write(Catalog(plain, [], force=False), target)
    else:
        writer = _back_end(f"{kind}_writer" if kind in ("minari", "csv") else kind)
        with (
            atomic_folder(target / "data") if kind == "minari" else atomic_output(target) as scratch
        ):
            writer.write(dataset, scratch, target)
    return describe_output(target, returns, sum(lengths))


def _back_end(name: str) -> ModuleType:
    return import_module(f"demotools.data.converters.{name}")


def _minari_data(path: Path) -> Path | None:
    """The folder with a Minari dataset's files, given it, its parent or one of them."""
    is_part = path.name in (_MINARI_METADATA, "main_data.hdf5")
    folders = [path.parent] if is_part else [path / "data", path]
    return next((each for each in folders if (each / _MINARI_METADATA).is_file()), None)


def _source_kind(path: Path) -> str:
    if not path.exists():
        raise DemotoolsError(
            f"{path}: no such file or folder. A relative path starts at {Path.cwd()}."
        )
    if path.is_dir() and any(each.suffix.lower() == ".demo" for each in path.iterdir()):
        return "demo"
    if _minari_data(path):
        return "minari"
    if path.is_dir():
        raise DemotoolsError(
            f"{path} holds neither .demo files nor Minari's data/{_MINARI_METADATA}. Name a folder "
            "that does."
        )
    if kind := _KINDS_BY_SUFFIX.get(path.suffix.lower(), "csv" * (path.suffix.lower() == ".txt")):
        return kind
    raise DemotoolsError(
        f"{path} has a name that tells no format. Make it end in one of "
        f"{', '.join(_KINDS_BY_SUFFIX)}."
    )


def _target_kind(path: Path, to: str | None) -> str:
    suffix = path.suffix.lower()
    named = _KINDS_BY_SUFFIX.get(suffix)
    if to is None and (named or not suffix):
        return named or "minari"
    if to not in KINDS:
        cause = "has a name that tells no format" if to is None else f"cannot be written as '{to}'"
        raise DemotoolsError(f"{path} {cause}. Pass --to with one of {', '.join(KINDS)}.")
    if named and named != to.replace("mlagents", "demo"):
        wanted = "a folder" if to == "minari" else "a file with that format's ending"
        raise DemotoolsError(f"{path} is not a name for --to {to}. Name {wanted}.")
    return to


def _require_free_for_minari(folder: Path, source: Path, force: bool) -> None:
    data = folder / "data"
    if folder.is_file():
        raise DemotoolsError(
            f"{folder} is a file, and a Minari dataset is a folder. Choose another name."
        )
    if not data.exists():
        return
    if (
        source.resolve().is_relative_to(data.resolve())
        or _minari_data(source.resolve()) == data.resolve()
    ):
        raise DemotoolsError(f"{folder} holds the input. Choose a new name.")
    if not _minari_data(data):
        raise DemotoolsError(f"{data} exists and is no Minari dataset. Choose another folder.")
    if not force:
        raise DemotoolsError(f"{folder} already exists. Choose another name, or pass --force.")
