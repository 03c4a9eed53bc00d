"""NumPy archives with a row per step."""

import logging
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.converters import exchange
from demotools.data.converters.exchange import DESCRIPTION_KEY, Dataset, Description
from demotools.episode import Ending, Episode, SensorColumn
from demotools.format.limits import MAX_COMPRESSION, FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import ActionBuffers, Array, BehaviorSpec

logger = logging.getLogger(__name__)

_KIND = "a .npz dataset"
_OTHER_NAMES = {
    "obs_0": ("obs", "observations", "observation", "states"),
    "next_obs_0": ("next_obs", "next_observations", "next_observation", "next_states"),
    "actions": ("action", "acts"),
    "rewards": ("reward", "rews"),
    "terminated": ("terminations", "terminals", "terminal"),
    "truncated": ("truncations", "timeouts"),
    "done": ("dones",),
}
_KNOWN_NAMES = re.compile(
    r"((next|final)_)?obs_\d+|((continuous|discrete)_)?actions|action_masks|(group_)?rewards"
    rf"|terminated|truncated|done|episode_(starts|ends|lengths)|{DESCRIPTION_KEY}"
)


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    episodes = list(dataset.episodes)  # Views, or compressed frames.
    lengths = np.array([len(episode) for episode in episodes])

    def ends_as(ending: Ending) -> Array:
        flags = np.zeros(lengths.sum(), bool)
        flags[np.cumsum(lengths) - 1] = [episode.ending is ending for episode in episodes]
        return flags

    columns: dict[str, list[Any]] = {}
    for index in range(len(episodes[0].observations)):
        columns[f"obs_{index}"] = [
            _Slice(each.observations[index], 0, len(each)) for each in episodes
        ]
        columns[f"final_obs_{index}"] = [each.observations[index][len(each) :] for each in episodes]
    columns |= {
        "continuous_actions": [episode.actions.continuous for episode in episodes],
        "discrete_actions": [episode.actions.discrete for episode in episodes],
        "action_masks": [episode.action_masks for episode in episodes],
        "rewards": [episode.rewards for episode in episodes],
        "group_rewards": [episode.group_rewards for episode in episodes],
        "terminated": [ends_as(Ending.TERMINATED)],
        "truncated": [ends_as(Ending.TRUNCATED)],
        "episode_lengths": [lengths],
    }
    with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, parts in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                _write_joined(file, parts)
        with archive.open(f"{DESCRIPTION_KEY}.npy", "w") as file:
            np.save(file, np.array(dataset.description.to_json()))


class _Slice:
    """Rows of a column, which unlike `column[start:stop]` are never read before they are needed."""

    def __init__(self, column: SensorColumn, start: int, stop: int) -> None:
        self._column, self._rows = column, range(start, stop)
        self.shape = (stop - start, *column.shape[1:])

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> Any:
        return self._column[self._rows[rows].start : self._rows[rows].stop]


def _write_joined(file: Any, parts: list[Any]) -> None:
    """As `np.save` of the parts end to end, without holding them in memory."""
    header = {
        "descr": np.asarray(parts[0][:1]).dtype.str,
        "fortran_order": False,
        "shape": (sum(map(len, parts)), *parts[0].shape[1:]),
    }
    np.lib.format.write_array_header_1_0(file, header)
    for part in parts:
        for block in exchange.blocks(part):
            file.write(block.tobytes())


@contextmanager
def read(path: Path, branches: tuple[int, ...] | None = None) -> Iterator[Dataset]:
    with exchange.reading(path, _KIND):
        arrays, ignored = _load(path)
        _flatten_episode_axis(arrays)
        actions = _actions(arrays)
        sensors = _sensors(path, arrays)
        _translate_imitation_layout(arrays, len(actions))
        ignored += [name for name in arrays if not _KNOWN_NAMES.fullmatch(name)]
        if ignored:
            logger.warning(f"{path}: these arrays are not read: {', '.join(ignored)}.")
        if is_own := DESCRIPTION_KEY in arrays:
            about = Description.from_json(str(arrays[DESCRIPTION_KEY]))
            if about.is_native:
                actions = ActionBuffers(
                    about.from_native(arrays["continuous_actions"]), actions.discrete
                )
        else:
            about = _describe(path, arrays, sensors, actions, branches)
    episodes = _episodes(about.spec, arrays, sensors, actions)
    yield Dataset(about, exchange.guarded(episodes, path, _KIND), not is_own)


def _load(path: Path) -> tuple[dict[str, Array], list[str]]:
    """The arrays under our names, and the names of those that are pickled or superseded."""
    usual = {other: name for name, others in _OTHER_NAMES.items() for other in others}
    arrays, ignored, stored_names = {}, [], dict[str, str]()
    try:
        with zipfile.ZipFile(path) as archive:
            if (
                sum(each.file_size for each in archive.infolist())
                > MAX_COMPRESSION * path.stat().st_size
            ):
                raise FormatError(
                    f"it unpacks past the limit of {MAX_COMPRESSION:,} times its size"
                )
            for entry in archive.infolist():
                stored = entry.filename.removesuffix(".npy")
                if (array := _load_entry(archive, entry)) is None:
                    ignored.append(f"{stored} (pickled)")
                    continue
                name = usual.get(stored.lower(), stored.lower())
                if name in arrays:
                    ignored.append(f"{stored_names[name]} ({stored} is read in its place)")
                arrays[name], stored_names[name] = array, stored
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FormatError(f"it is cut, damaged or no archive ({error})") from None
    if "actions" in arrays and (typed := _typed_name(arrays["actions"])) in arrays:
        ignored.append(f"{stored_names['actions']} ({typed} is read in its place)")
    return arrays, ignored


def _load_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array | None:
    """None for pickled objects, such as `infos`: loading those could run code."""
    with archive.open(entry) as file:
        version = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0
            if version == (1, 0)
            else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            return None
        if math.prod(shape) * dtype.itemsize > entry.file_size:
            raise FormatError(f"{entry.filename} declares more values than it holds")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _flatten_episode_axis(arrays: dict[str, Array]) -> None:
    """OpenAI Baselines' experts are [episode, step, value]. Their rewards or actions show it."""
    seen, actions = arrays.get("obs_0"), arrays.get("actions")
    if seen is None or actions is None or seen.ndim < 3 or actions.ndim < 2:
        return
    episodes, steps = shape = actions.shape[:2]
    if len(seen) != episodes or seen.shape[1] not in (steps, steps + 1) or not actions.size:
        return
    if "rewards" in arrays and arrays["rewards"].shape[:2] != shape:
        return
    if "rewards" not in arrays and actions.ndim == 2:
        if actions.dtype.kind == "f" or seen.ndim > 3:
            return
        raise FormatError(
            f"its first two axes, {shape}, could be episodes and steps, or steps and agents. Lay "
            "the steps end to end and add episode_ends, or add rewards of that shape"
        )
    for name, array in arrays.items():
        if array.shape[:2] in (shape, seen.shape[:2]):
            arrays[name] = array.reshape(-1, *array.shape[2:])
    arrays.setdefault("episode_lengths", np.full(episodes, steps))


def _typed_name(actions: Array) -> str:
    return "continuous_actions" if actions.dtype.kind == "f" else "discrete_actions"


def _actions(arrays: dict[str, Array]) -> ActionBuffers:
    if "actions" in arrays:
        arrays.setdefault(_typed_name(arrays["actions"]), arrays["actions"])
    given = {kind: arrays.get(f"{kind}_actions") for kind in ("continuous", "discrete")}
    steps = max((len(each) for each in given.values() if each is not None), default=0)
    if not steps:
        raise FormatError(_lacking("actions", arrays))
    continuous, discrete = (
        np.empty((steps, 0)) if each is None else each.reshape(len(each), math.prod(each.shape[1:]))
        for each in given.values()
    )
    return ActionBuffers(
        continuous.astype(np.float32), exchange.whole_numbers(discrete, "discrete actions")
    )


def _lacking(what: str, arrays: Iterable[str]) -> str:
    return (
        f"it has no array of numbers called '{what}' (it has: {', '.join(arrays) or 'none'}; "
        "pickled ones are not read)"
    )


def _sensors(path: Path, arrays: dict[str, Array]) -> list[str]:
    names = [name for name in arrays if re.fullmatch(r"obs_\d+", name)]
    if not names and DESCRIPTION_KEY not in arrays:
        raise FormatError(_lacking("obs", arrays))
    steps = len(_actions(arrays))
    if any(
        len(arrays[name]) == steps and not {f"final_{name}", f"next_{name}"} & set(arrays)
        for name in names
    ):
        exchange.warn_of_missing_finals(path)
    return sorted(names, key=lambda name: int(name[4:]))


def _describe(
    path: Path,
    arrays: dict[str, Array],
    sensors: list[str],
    actions: ActionBuffers,
    known_branches: tuple[int, ...] | None,
) -> Description:
    """Also brings a foreign archive's sensors into our form."""
    specs = []
    for name in sensors:
        spec, decode = exchange.foreign_sensor(name, arrays[name])
        specs.append(spec)
        for key in {name, f"next_{name}", f"final_{name}"} & set(arrays):
            arrays[key] = decode(arrays[key])
    branches = exchange.guess_branches(path, actions.discrete, known_branches)
    action_spec = checked_action_spec(actions.continuous.shape[1], branches)
    return Description(BehaviorSpec(check_sensors(tuple(specs)), action_spec), path.stem)


def _translate_imitation_layout(arrays: dict[str, Array], steps: int) -> None:
    """`imitation` splits the steps at `indices`, and has one `terminal` flag per episode."""
    if not {"indices", "terminated"} <= arrays.keys():
        return
    if arrays["terminated"].size != arrays["indices"].size + 1:
        return
    ends = _checked_ends(np.append(arrays.pop("indices"), steps), steps, "indices")
    is_terminal = arrays["terminated"].ravel() != 0
    for name, flags in (("terminated", is_terminal), ("truncated", ~is_terminal)):
        arrays[name] = np.zeros(steps, bool)
        arrays[name][ends - 1] = flags


def _checked_ends(values: Array, steps: int, name: str) -> Array:
    ends = exchange.whole_numbers(values.ravel(), name)
    if not ends.size or ends[-1] != steps or (np.diff(ends.astype(int), prepend=0) < 1).any():
        raise FormatError(
            f"{name} must hold the row after each episode, rising from above 0 to the {steps:,} "
            f"actions, but it is {np.array2string(ends, threshold=6, separator=', ')}"
        )
    return ends


def _stated_ends(arrays: dict[str, Array], steps: int) -> Array | None:
    """The row after each episode, if the archive lists its episodes."""
    ends = None
    if "episode_ends" in arrays:
        ends = _checked_ends(arrays["episode_ends"], steps, "episode_ends")
    if "episode_lengths" not in arrays:
        return ends
    lengths = exchange.whole_numbers(arrays["episode_lengths"], "episode_lengths")
    if lengths.sum() != steps or lengths.min() < 1:
        raise FormatError(f"episode_lengths do not add up to the {steps:,} actions")
    if ends is not None and not np.array_equal(ends, np.cumsum(lengths)):
        raise FormatError("episode_ends and episode_lengths disagree; remove the wrong one")
    return np.cumsum(lengths)


def _episodes(
    spec: BehaviorSpec, arrays: dict[str, Array], sensors: list[str], actions: ActionBuffers
) -> Iterator[Episode]:
    steps = len(actions)
    for name in {"terminated", "truncated", "done", "episode_starts", "rewards"} & set(arrays):
        if arrays[name].size != steps:
            raise FormatError(
                f"'{name}' has {arrays[name].size:,} values, but there are {steps:,} actions"
            )
    terminated, truncated, done, starts = (
        np.ravel(arrays.get(name, np.zeros(steps))) != 0
        for name in ("terminated", "truncated", "done", "episode_starts")
    )
    is_last = terminated | truncated | done | np.roll(starts, -1)
    if (ends := _stated_ends(arrays, steps)) is not None:
        is_last[:] = False
        is_last[ends - 1] = True
    is_last[-1] = True
    stops = (np.flatnonzero(is_last) + 1).tolist()

    def observations(name: str, index: int, rows: slice) -> Array:
        column = (
            arrays[name]
            if exchange.is_pixels(arrays[name])
            else arrays[name].astype(np.float32, copy=False)
        )
        if len(column) == steps + len(stops):  # Each episode's final observation follows it.
            return column[rows.start + index : rows.stop + index + 1]
        if len(column) != steps:
            raise FormatError(f"'{name}' has {len(column):,} rows, but there are {steps:,} actions")
        if f"final_{name}" in arrays:
            final = arrays[f"final_{name}"][index]
        else:
            final = arrays.get(f"next_{name}", column)[rows.stop - 1]
        return np.concatenate([column[rows], final[None].astype(column.dtype)])

    for index, rows in enumerate(map(slice, [0, *stops], stops)):
        last = rows.stop - 1
        yield exchange.make_episode(
            spec,
            [observations(name, index, rows) for name in sensors],
            actions[rows],
            exchange.ending_of(terminated[last], truncated[last], done[last]),
            *(
                arrays[name][rows] if name in arrays else None
                for name in ("rewards", "action_masks", "group_rewards")
            ),
        )
