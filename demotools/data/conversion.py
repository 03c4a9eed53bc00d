"""`convert`: tells the two formats from the paths, and passes episodes between them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from demotools.data.converters import demo, formats, mlagents
from demotools.data.converters.formats import FORMATS
from demotools.data.corrections import demonstrated_parts
from demotools.data.dataset import Dataset, in_native_units
from demotools.data.demonstrations import Demonstrations
from demotools.data.editing.catalog import Catalog, describe_output
from demotools.data.importing import environment
from demotools.data.importing.assembly import Import, ImportOptions
from demotools.data.importing.listing import Origin, ReadOptions
from demotools.data.importing.sensors import sensor_indices
from demotools.data.loading import Recordings, as_recordings, files_among
from demotools.envs.factory import EnvSource
from demotools.episode import ActedBy, Episode, with_env_change
from demotools.errors import DemotoolsError
from demotools.files import (
    StrPath,
    atomic_folder,
    atomic_output,
    require_free,
    scratch_folder,
    writing,
)
from demotools.format.demo_file import ActionLayout
from demotools.locks import owning_output
from demotools.progress import progress_bar


def convert(
    path: Recordings,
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
    roles: Mapping[str, str] | None = None,
    axes: str | None = None,
) -> dict[str, Any]:
    """Write a recording or a dataset in another format. docs/datasets.md describes the formats.

    Args:
        path: A dataset of any format, or recordings as `load` takes them.
        output: The file or folder to write.
        to: The format to write, if `output`'s name does not tell it.
        split: Read only this mask of a robomimic file, such as "train".
        actions: For a .demo file, which record holds an observation's action.
        force: Replace an earlier output.
        env: The environment of the data, which gives the actions' units and the sensors' order.
        env_kwargs: Arguments for `env`.
        behavior: The one in the data, if `env` has several.
        action_bounds: In place of `env`, (low, high) for all continuous actions, or for each.
        sensors: Keep only these, by index or name, and in this order.
        roles: What arrays hold where their names do not tell, such as {"qpos": "sensor:arm"}.
        axes: What the arrays' first axes count: "step", "episode,step" or "step,copy".

    Returns:
        The output's counts, and under "arrays" the role that each array of a dataset got.
    """
    given, target, source_kind = as_recordings(path), Path(output), "demo"
    if len(given) == 1 and isinstance(given[0], Path):
        given[0], source_kind = formats.find_source(given[0])
    first = given[0] if given else "The input"
    origin = Origin(
        first.label if isinstance(first, Demonstrations) else first, FORMATS[source_kind].title
    )
    kind = formats.target_kind(target, to)
    for option, value, is_usable, what in [
        ("--split", split, source_kind == "robomimic", "is no robomimic file, so it has no splits"),
        ("--actions", actions, source_kind == "demo", "is no .demo file, so it has one layout"),
        (
            "--role and --axes",
            roles or axes,
            source_kind != "demo",
            "is a recording, and has no arrays",
        ),
    ]:
        if value and not is_usable:
            raise DemotoolsError(f"{origin.label} {what}. Leave out {option}.")
    files = [] if FORMATS[kind].writes_folder else [target]

    with owning_output(target), ExitStack() as exits:
        if not files:
            _require_free_folder(target, kind, files_among(given), force)
        units = environment.units_of(env, env_kwargs, behavior, action_bounds)
        scratch = exits.enter_context(scratch_folder(target))
        if source_kind == "demo":
            catalog = Catalog(given, files, force, actions)
            dataset = _narrowed(whole := demo.read(catalog), sensors, units, origin)
            if dataset is whole and kind == "mlagents" and not catalog.has_agent_steps:
                return mlagents.write(catalog, target)
            if dataset is whole and kind == "demo":
                catalog.layout = "next"
                return catalog.write(target, catalog.entries)
            return _write(dataset, origin, target, kind, scratch)
        (source,) = files_among(given)
        require_free(files, source.iterdir() if source.is_dir() else [source], force)
        read = formats.back_end(source_kind, "reader", source)
        with origin.reading():
            options = ReadOptions(origin, scratch, roles or {}, env is not None, split)
            listing = exits.enter_context(read(source, options))
        imported = Import(listing, origin, ImportOptions(units, roles or {}, sensors, axes))
        return _write(imported.dataset, origin, target, kind, scratch) | {"arrays": imported.arrays}


def _narrowed(
    dataset: Dataset, sensors: Sequence[int | str] | None, units: environment.Units, origin: Origin
) -> Dataset:
    """A recording with the sensors that were asked for. The same object if that changes nothing."""
    if sensors is not None:
        about = dataset.description
        order = sensor_indices(about.spec.sensor_names, sensors, origin.label)
        if (narrowed := environment.with_dataset_sensors(dataset, order)) is not dataset:
            provenance = with_env_change(about.provenance, "other sensors")
            dataset = replace(
                narrowed, description=replace(narrowed.description, provenance=provenance)
            )
    dataset = environment.in_env_order(dataset, units, origin)
    environment.warn_of_scaled_actions(dataset.description, units, origin)
    return dataset


def _write(
    dataset: Dataset, origin: Origin, target: Path, kind: str, scratch: Path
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
            raise DemotoolsError(f"There is no step in {origin.label}. Name another dataset.")

    if kind not in ("demo", "npz"):
        dataset = replace(dataset, episodes=_without_agent_steps(dataset.episodes, origin))
    dataset = replace(dataset, episodes=counted(dataset.episodes))
    if kind not in ("demo", "mlagents"):
        dataset = in_native_units(dataset)
    if kind == "mlagents":
        with writing(target):
            demo.write(dataset, plain := scratch / "plain.demo", target)
        mlagents.write(Catalog(plain, [], force=False), target)
    else:
        write = formats.back_end(kind, "writer", target)
        written, is_ours = _written_path(target, kind), re.compile(FORMATS[kind].files).fullmatch
        is_folder = FORMATS[kind].writes_folder
        with atomic_folder(written, is_ours) if is_folder else atomic_output(written) as partial:
            write(dataset, partial, target)
    return describe_output(target, returns, sum(lengths))


def _without_agent_steps(episodes: Iterable[Episode], origin: Origin) -> Iterator[Episode]:
    """For formats whose readers would take an agent's mistakes for demonstrations."""
    for episode in episodes:
        if (episode.acted_by == ActedBy.AGENT).any():
            origin.warn(
                "this format cannot say who acted, so the agent's steps are left out, and each "
                "correction is an episode. A .demo or .npz file keeps all"
            )
            yield from demonstrated_parts(episode)
        else:
            yield episode


def _written_path(target: Path, kind: str) -> Path:
    return target / "data" if kind == "minari" else target


def _require_free_folder(target: Path, kind: str, sources: list[Path], force: bool) -> None:
    written = _written_path(target, kind)
    if target.is_file():
        raise DemotoolsError(
            f"{target} is a file, and the {kind} format is a folder. Choose another name."
        )
    if not written.exists() or (written == target and not any(target.iterdir())):
        return
    if any(source.resolve().is_relative_to(written.resolve()) for source in sources):
        raise DemotoolsError(f"{target} holds the input. Choose a new name.")
    if not formats.is_folder_of(kind, written):
        name = {"minari": "Minari", "zarr": "Zarr"}.get(kind, "LeRobot")
        raise DemotoolsError(f"{written} exists and is no {name} dataset. Choose another folder.")
    if not force:
        raise DemotoolsError(f"{target} already exists. Choose another name, or pass --force.")
