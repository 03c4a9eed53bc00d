"""Where the sensors and values of an earlier agent lie in a later one."""

from collections.abc import Iterator, Sequence

from demotools import sensor_names
from demotools.fitting import unique_names
from demotools.spec import ActionSpec, BehaviorSpec, ObservationSpec, SensorKind


class MismatchError(Exception):
    """The later agent is not the earlier one with additions. The message says why."""


def match_sensors(old: BehaviorSpec, new: BehaviorSpec) -> dict[int, int]:
    """For each of `old`'s sensors that has values, its index in `new`."""
    old_names, new_names = _unique_names(old), _unique_names(new)
    by_name = {name: index for index, name in new_names.items()}
    matched = {index: by_name[name] for index, name in old_names.items() if name in by_name}
    for index, target in matched.items():
        before, after = old.observation_specs[index], new.observation_specs[target]
        if obstacle := _obstacle(before, after):
            raise MismatchError(f"Its sensor '{before.name}' {obstacle}.")

    left = [i for i, each in enumerate(old.observation_specs) if each.size and i not in matched]
    free = [i for i in range(len(new.observation_specs)) if i not in matched.values()]
    may_be_renamed = old.observation_shapes == new.observation_shapes

    def score(index: int, target: int) -> int | None:
        before, after = old.observation_specs[index], new.observation_specs[target]
        are_named_apart = index in old_names and target in new_names
        if _obstacle(before, after) or (are_named_apart and not may_be_renamed):
            return None
        return 2 * (before.shape == after.shape) + (before.name == after.name != "")

    scores = [[score(index, target) for target in free] for index in left]
    places = _best_in_order(scores, len(free))
    return matched | {index: free[place] for index, place in zip(left, places, strict=True)}


def _unique_names(spec: BehaviorSpec) -> dict[int, str]:
    return unique_names([sensor.name if sensor.size else "" for sensor in spec.observation_specs])


def _best_in_order(scores: Sequence[Sequence[int | None]], columns: int) -> tuple[int, ...]:
    """A column for each row, in rising order, with the highest total score. It must be unique."""
    # By the number of columns looked at: the best total, and up to two choices that reach it.
    best: list[tuple[int, list[tuple[int, ...]]]] = [(0, [()])] * (columns + 1)
    for row in scores:
        extended: list[tuple[int, list[tuple[int, ...]]]] = [(-1, [])]
        for column, score in enumerate(row):
            (total, choices), (earlier, starts) = extended[-1], best[column]
            if score is not None and starts and earlier + score >= total:
                tied = choices if earlier + score == total else []
                total, choices = earlier + score, [*tied, *((*each, column) for each in starts)]
            extended.append((total, choices[:2]))
        best = extended
    if not (choices := best[-1][1]):
        raise MismatchError("Not all of its sensors are still there, at their size or larger.")
    if len(choices) > 1:
        raise MismatchError("Neither names nor sizes tell which of the sensors are new.")
    return choices[0]


def _frames(sensor: ObservationSpec) -> tuple[int, int]:
    """The number of stacked frames, and each one's values or channels."""
    stacked = sensor_names.stack_size(sensor.name)
    return (
        (1, sensor.shape[0]) if sensor.shape[0] % stacked else (stacked, sensor.shape[0] // stacked)
    )


def _obstacle(old: ObservationSpec, new: ObservationSpec) -> str | None:
    """Why `new` cannot be `old` with additions at its end, as the end of a sentence."""
    if old.shape == new.shape and (_frames(old) == _frames(new) or "" in (old.name, new.name)):
        return None
    if old.kind is not new.kind or len(old.shape) != len(new.shape):
        return "is now of another kind"
    if old.kind is SensorKind.BUFFER:
        has_shrunk = old.shape[0] > new.shape[0] or old.shape[1] > new.shape[1]
        return "has become smaller" if has_shrunk else None
    (old_frames, old_size), (new_frames, new_size) = _frames(old), _frames(new)
    if old.shape[1:] != new.shape[1:]:
        return "has another height or width"
    if old_frames > new_frames or old_size > new_size:
        return "has become smaller"
    if old_size < new_size and sensor_names.is_ray_sensor(old.name):
        return "has other rays or tags, which moves all of its values"
    if old_size < new_size and old.kind is SensorKind.IMAGE and not sensor_names.is_grid(old.name):
        return "has other colors"
    return None


def places_in(old: ObservationSpec, new: ObservationSpec) -> list[int]:
    """The index in `new` of each of a vector's values, an image's channels or a row's values."""
    if old.kind is SensorKind.BUFFER:
        return list(range(old.shape[1]))
    if old.shape == new.shape:
        return list(range(old.size if old.kind is SensorKind.VECTOR else old.shape[0]))
    (old_frames, old_size), (new_frames, new_size) = _frames(old), _frames(new)
    newest = range(new_frames - old_frames, new_frames)  # A stack ends with its newest frame.
    row = old.size // old.shape[0] if old.kind is SensorKind.VECTOR else 1
    return [frame * new_size * row + i for frame in newest for i in range(old_size * row)]


def require_grown_actions(old: ActionSpec, new: ActionSpec) -> None:
    pairs = zip(old.discrete_branches, new.discrete_branches, strict=False)
    has_fewer = old.continuous_size > new.continuous_size or old.discrete_size > new.discrete_size
    if has_fewer or any(before > after for before, after in pairs):
        raise MismatchError("It has actions or choices that the agent no longer has.")


def describe_growth(old: BehaviorSpec, new: BehaviorSpec, matched: dict[int, int]) -> Iterator[str]:
    sources = {target: index for index, target in matched.items()}
    for target, sensor in enumerate(new.observation_specs):
        title = f"sensor {target} ({sensor.describe(with_name=True)})"
        if target not in sources:
            yield from [f"{title} is new"] * bool(sensor.size)
        elif (before := old.observation_specs[sources[target]]).shape != sensor.shape:
            yield f"{title} was {before.describe()}, and its new values are taken to come last"
        elif sources[target] != target:
            yield f"{title} was sensor {sources[target]}"
    if old.action_spec != new.action_spec:
        yield (
            f"the actions ({new.action_spec.describe()}) were {old.action_spec.describe()}, and "
            "the new ones are taken to come last"
        )
