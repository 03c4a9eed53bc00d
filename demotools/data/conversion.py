"""`convert`: tells the two formats from the paths, and passes episodes between them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from demotools.data.converters import demo, formats, mlagents, scaling
from demotools.data.converters.exchange import Dataset, ReadOptions, in_native_units, with_sensors
from demotools.data.converters.formats import FORMATS
from demotools.data.editing.catalog import Catalog, describe_output
from demotools.data.in_memory import takes_demonstrations
from demotools.envs.factory import EnvSource
from demotools.episode import Episode
from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_folder, atomic_output, require_free, scratch_folder
from demotools.format.demo_file import ActionLayout
from demotools.progress import progress_bar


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
    sensors: Sequence[int | str] | None = None,
) -> dict[str, Any]:
    """Write a recording or dataset in another format. Returns the output's counts.

    `to` is a format of docs/datasets.md; by default `output`'s name tells. `sensors` keeps only
    these, by index or name, and in this order.
    `split` names one of a robomimic file's masks, such as "train".

    Other tools' continuous actions are scaled to [-1, 1] from the bounds of `env`, or from
    `action_bounds`: one (low, high) for all of them, or one for each. `env` also gives the
    behavior's name and the discrete branches; `behavior` picks one if it has several.
    """
    (source, origin), target = formats.find_source(Path(path)), Path(output)
    kind = formats.target_kind(target, to)
    if split is not None and origin != "robomimic":
        raise DemotoolsError(
            f"{source} is no robomimic file, so it has no splits. Leave out --split."
        )
    if actions is not None and origin != "demo":
        raise DemotoolsError(
            f"{source} is no .demo file, so it has one layout. Leave out --actions."
        )
    files = [] if FORMATS[kind].writes_folder else [target]
    if not files:
        _require_free_folder(target, kind, source, force)
    units = scaling.action_units(env, env_kwargs, behavior, action_bounds)

    with ExitStack() as exits:
        scratch = exits.enter_context(scratch_folder(target))
        if origin == "demo":
            catalog = Catalog(source, files, force, actions)
            dataset = demo.read(catalog)
        else:
            require_free(files, source.iterdir() if source.is_dir() else [source], force)
            options = ReadOptions(scratch, units.branches if units else None, split)
            dataset = exits.enter_context(
                formats.back_end(origin, "reader", source)(source, options)
            )
        if sensors is not None:
            dataset = with_sensors(dataset, sensors, source)
        dataset = scaling.apply(dataset, source, units)
        if origin == "demo" and sensors is None and kind == "mlagents":
            return mlagents.write(catalog, target)
        if origin == "demo" and sensors is None and kind == "demo":
            catalog.layout = "next"
            return catalog.write(target, catalog.entries)
        return _write(dataset, source, target, kind, scratch)


def _write(
    dataset: Dataset, source: Path, target: Path, kind: str, scratch: Path
) -> dict[str, Any]:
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
    if kind not in ("demo", "mlagents", "minari"):  # Minari's writer scales for itself.
        dataset = in_native_units(dataset)
    if kind == "mlagents":
        demo.write(dataset, plain := scratch / "plain.demo", target)
        mlagents.write(Catalog(plain, [], force=False), target)
    else:
        write = formats.back_end(kind, "writer", target)
        atomic = atomic_folder if FORMATS[kind].writes_folder else atomic_output
        with atomic(_written_path(target, kind)) as partial:
            write(dataset, partial, target)
    return describe_output(target, returns, sum(lengths))


def _written_path(target: Path, kind: str) -> Path:
    return target / "data" if kind == "minari" else target


def _require_free_folder(target: Path, kind: str, source: Path, force: bool) -> None:
    written = _written_path(target, kind)
    if target.is_file():
        raise DemotoolsError(
            f"{target} is a file, and the {kind} format is a folder. Choose another name."
        )
    if not written.exists() or (written == target and not any(target.iterdir())):
        return
    if source.resolve().is_relative_to(written.resolve()):
        raise DemotoolsError(f"{target} holds the input. Choose a new name.")
    if not formats.is_folder_of(kind, written):
        name = {"minari": "Minari", "zarr": "Zarr"}.get(kind, "LeRobot")
        raise DemotoolsError(f"{written} exists and is no {name} dataset. Choose another folder.")
    if not force:
        raise DemotoolsError(f"{target} already exists. Choose another name, or pass --force.")
