"""Named arrays with a row per step, as .npz files and Zarr stores hold them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.converters import exchange
from demotools.data.converters.exchange import DESCRIPTION_KEY, Dataset, Description
from demotools.data.converters.lazy_rows import Decoder, LazyRows
from demotools.episode import Episode
from demotools.format.limits import FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import ActionBuffers, Array, BehaviorSpec

Arrays = dict[str, Any]  # Those of sensors need only have a shape and a dtype, and be sliceable.

_OTHER_NAMES = {
    "obs_0": ("obs", "observations", "observation", "states"),
    "next_obs_0": ("next_obs", "next_observations", "next_observation", "next_states"),
    "actions": ("action", "acts"),
    "rewards": ("reward", "rews"),
    "terminated": ("terminations", "terminals", "terminal"),
    "truncated": ("truncations", "timeouts"),
    "done": ("dones",),
}
_USUAL_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others}
_SENSOR_NAMES = re.compile(r"((next|final)_)?obs_\d+")
_STEP_NAMES = re.compile(
    r"((continuous|discrete)_)?actions|action_masks|(group_)?rewards"
    rf"|terminated|truncated|done|episode_(starts|ends|lengths)|{DESCRIPTION_KEY}"
)


def usual_name(stored: str) -> str:
    return _USUAL_NAMES.get(stored.lower(), stored.lower())


def is_sensor(name: str) -> bool:
    return bool(_SENSOR_NAMES.fullmatch(name))


def is_step_column(name: str) -> bool:
    return bool(_STEP_NAMES.fullmatch(name))


def to_dataset(
    origin: tuple[Path, str],
    arrays: Arrays,
    ignored: list[str],
    branches: tuple[int, ...] | None,
    sensor_names: Mapping[str, str] | None = None,
) -> Dataset:
    """`arrays` have their usual names. `ignored` are those that the caller has left out."""
    path, actions = origin[0], _actions(arrays)
    sensors = _sensors(path, arrays, len(actions))
    _translate_imitation_layout(arrays, len(actions))
    unknown = [name for name in arrays if not (is_sensor(name) or is_step_column(name))]
    exchange.warn_of_unread(path, "arrays", ignored + unknown)
    if is_own := DESCRIPTION_KEY in arrays:
        about = Description.from_json(str(arrays[DESCRIPTION_KEY]))
        # Our own layout has the two kinds of action apart, and pictures channel-first.
        is_joined = "actions" in arrays
        typed: list[Any] = [arrays.get(f"{kind}_actions") for kind in ("continuous", "discrete")]
        actions = exchange.split_actions(
            about, arrays["actions"] if is_joined else np.hstack(typed)
        )
        decoders: dict[str, Decoder] = dict.fromkeys(
            sensors, exchange.from_channels_last if is_joined else exchange.pixels_or_floats
        )
    else:
        names = sensor_names or {}
        found = {key: exchange.foreign_sensor(names.get(key, key), arrays[key]) for key in sensors}
        decoders = {key: decode for key, (_, decode) in found.items()}
        sizes = exchange.guess_branches(path, actions.discrete, branches)
        spec = BehaviorSpec(
            check_sensors(tuple(sensor for sensor, _ in found.values())),
            checked_action_spec(actions.continuous.shape[1], sizes),
        )
        about = Description(spec, path.stem)
    episodes = _episodes(origin, about.spec, arrays, decoders, actions)
    return Dataset(about, exchange.guarded(episodes, *origin), not is_own)


def typed_name(actions: Array) -> str:
    return "continuous_actions" if actions.dtype.kind == "f" else "discrete_actions"


def _actions(arrays: Arrays) -> ActionBuffers:
    if "actions" in arrays:
        arrays.setdefault(typed_name(arrays["actions"]), arrays["actions"])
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


def _sensors(path: Path, arrays: Arrays, steps: int) -> list[str]:
    names = [name for name in arrays if re.fullmatch(r"obs_\d+", name)]
    if not names and DESCRIPTION_KEY not in arrays:
        raise FormatError(_lacking("obs", arrays))
    if any(
        arrays[name].shape[0] == steps and not {f"final_{name}", f"next_{name}"} & set(arrays)
        for name in names
    ):
        exchange.warn_of_missing_finals(path)
    return sorted(names, key=lambda name: int(name[4:]))


def _translate_imitation_layout(arrays: Arrays, steps: int) -> None:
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


def _stated_ends(arrays: Arrays, steps: int) -> Array | None:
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
    origin: tuple[Path, str],
    spec: BehaviorSpec,
    arrays: Arrays,
    decoders: dict[str, Decoder],
    actions: ActionBuffers,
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

    def observations(name: str, index: int, rows: slice) -> LazyRows:
        column, decode = arrays[name], decoders[name]
        count, *shape = column.shape
        if count == steps + len(stops):  # Each episode's final observation follows it.
            own = range(rows.start + index, rows.stop + index + 1)
            return LazyRows(column, own, decode, origin=origin)
        if count != steps:
            raise FormatError(f"'{name}' has {count:,} rows, but there are {steps:,} actions")
        if f"final_{name}" in arrays:
            final = arrays[f"final_{name}"][index : index + 1]
        else:
            following: Any = arrays.get(f"next_{name}", column)
            final = following[rows.stop - 1 : rows.stop]
        final = final.reshape(1, *shape).astype(column.dtype)
        return LazyRows(column, range(rows.start, rows.stop), decode, final, origin)

    for index, rows in enumerate(map(slice, [0, *stops], stops)):
        last = rows.stop - 1
        yield exchange.make_episode(
            spec,
            [observations(name, index, rows) for name in decoders],
            actions[rows],
            exchange.ending_of(terminated[last], truncated[last], done[last]),
            *(
                arrays[name][rows] if name in arrays else None
                for name in ("rewards", "action_masks", "group_rewards")
            ),
        )
