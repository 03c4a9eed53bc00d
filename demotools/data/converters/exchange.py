"""What passes between formats, and the description that makes a round trip exact."""

import io
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from demotools.envs.spaces import LEAST_PICTURE_SIDE
from demotools.episode import Ending, Episode, SensorColumn
from demotools.errors import DemotoolsError
from demotools.format.limits import MAX_SENSOR_VALUES, FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import ActionBuffers, Array, BehaviorSpec, ObservationSpec, find_sensor

logger = logging.getLogger(__name__)

DESCRIPTION_KEY = "demotools"
_SCALED_VERSION, _NATIVE_VERSION = 1, 2
_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Description:
    """What a .demo file says of its agent, and other formats have no place for."""

    spec: BehaviorSpec
    behavior: str
    provenance: dict[str, Any] = field(default_factory=dict)
    is_native: bool = False  # The file holds actions within `action_bounds`, and not in [-1, 1].

    def to_json(self) -> str:
        content = asdict(self)
        version = _NATIVE_VERSION if content.pop("is_native") else _SCALED_VERSION
        return json.dumps({"version": version, **content})

    @staticmethod
    def from_json(text: str) -> "Description":
        content = json.loads(text)
        if content["version"] > _NATIVE_VERSION:
            raise FormatError("it was written by a newer demotools, so upgrade")
        sensors = tuple(
            ObservationSpec(**each | {"shape": tuple(each["shape"])})
            for each in content["spec"]["observation_specs"]
        )
        actions = content["spec"]["action_spec"]
        sizes = actions["continuous_size"], tuple(actions["discrete_branches"])
        spec = BehaviorSpec(check_sensors(sensors), checked_action_spec(*sizes))
        return Description(
            spec,
            str(content["behavior"]),
            dict(content["provenance"]),
            content["version"] == _NATIVE_VERSION,
        )

    @property
    def action_bounds(self) -> tuple[Array, Array]:
        """Lows and highs in the environment's own units, or -1 and 1 where those are unknown."""
        size = self.spec.action_spec.continuous_size
        try:
            low, high = np.array(self.provenance["action_bounds"], np.float64).reshape(size, 2).T
            if (low < high).all() and np.isfinite(high - low).all():
                return low, high
        except (KeyError, ValueError, TypeError):
            pass
        return np.full(size, -1.0), np.full(size, 1.0)

    @property
    def has_own_units(self) -> bool:
        low, high = self.action_bounds
        return bool((low != -1).any() or (high != 1).any())

    def to_native(self, continuous: Array) -> Array:
        """In float64, so that scaling back is exact."""
        low, high = self.action_bounds
        return (
            (high + low) / 2 + (high - low) / 2 * continuous if self.has_own_units else continuous
        )

    def from_native(self, continuous: Array) -> Array:
        low, high = self.action_bounds
        return ((continuous - (high + low) / 2) / ((high - low) / 2)).astype(np.float32)

    def from_stored(self, continuous: Array) -> Array:
        return self.from_native(continuous) if self.is_native else continuous.astype(np.float32)

    @property
    def sensor_keys(self) -> list[str]:
        """For files that key sensors by name: their own names, if those can all be keys."""
        return self.sensor_keys_beside(lambda _: False)

    def sensor_keys_beside(self, is_taken: Callable[[str], bool]) -> list[str]:
        names = [sensor.name for sensor in self.spec.observation_specs]
        if len(set(names)) == len(names) and all(
            re.fullmatch(r"[A-Za-z0-9][\w.-]*", name) and not is_taken(name) for name in names
        ):
            return names
        return [f"obs_{index}" for index in range(len(names))]


@dataclass(frozen=True)
class Dataset:
    description: Description
    episodes: Iterable[Episode]  # For one pass.
    native_actions: bool = False  # They are in the environment's units, and not yet scaled.


@dataclass(frozen=True)
class ReadOptions:
    """What `convert` tells each reader."""

    scratch: Path  # An empty folder beside the output, which is removed afterwards.
    branches: tuple[int, ...] | None = None  # The environment's, if the user named one.
    split: str | None = None


def in_native_units(dataset: Dataset) -> Dataset:
    """For writing. Other tools would replay [-1, 1] as it stands."""
    about = dataset.description

    def restated(episode: Episode) -> Episode:
        continuous = about.to_native(episode.actions.continuous)
        return replace(episode, actions=ActionBuffers(continuous, episode.actions.discrete))

    return Dataset(replace(about, is_native=about.has_own_units), map(restated, dataset.episodes))


def with_sensors(dataset: Dataset, wanted: Iterable[int | str], path: Path) -> Dataset:
    """Only these, by index or name, and in this order."""
    about = dataset.description
    order = [find_sensor(about.spec, sensor, str(path)) for sensor in wanted]
    if not order or len(set(order)) < len(order):
        raise DemotoolsError(f"--sensors must name at least one sensor of {path}, and each once.")

    def narrowed(episode: Episode) -> Episode:
        return replace(episode, observations=tuple(episode.observations[index] for index in order))

    sensors = tuple(about.spec.observation_specs[index] for index in order)
    about = replace(about, spec=replace(about.spec, observation_specs=sensors))
    return replace(dataset, description=about, episodes=map(narrowed, dataset.episodes))


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged or foreign file makes a back end raise into one message."""
    try:
        yield
    except DemotoolsError:
        raise
    except (
        FormatError,
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DemotoolsError(
            f"{path} cannot be read as {kind}: {cause.rstrip('.')}. docs/datasets.md describes "
            "the layout that is expected."
        ) from error


def guarded(episodes: Iterable[Episode], path: Path, kind: str) -> Iterator[Episode]:
    with reading(path, kind):
        yield from episodes


def make_episode(
    spec: BehaviorSpec,
    observations: Iterable[SensorColumn],
    actions: ActionBuffers,
    ending: Ending,
    rewards: Array | None = None,
    masks: Array | None = None,
    group_rewards: Array | None = None,
) -> Episode:
    """An episode from foreign columns, which must agree with the spec and with each other."""
    steps, observations = len(actions), tuple(observations)
    for sensor, column in zip(spec.observation_specs, observations, strict=True):
        _require_shape(f"the sensor '{sensor.name}'", column.shape, (steps + 1, *sensor.shape))
    _require_shape(
        "continuous actions", actions.continuous.shape, (steps, spec.action_spec.continuous_size)
    )
    _require_shape(
        "discrete actions", actions.discrete.shape, (steps, spec.action_spec.discrete_size)
    )
    mask_shape = steps, spec.action_spec.mask_size
    masks = np.broadcast_to(True, mask_shape) if masks is None else masks != 0
    _require_shape("action masks", masks.shape, mask_shape)

    def per_step(what: str, values: Array | None) -> Array:
        values = (
            np.zeros(steps, np.float32) if values is None else values.astype(np.float32).ravel()
        )
        _require_shape(what, values.shape, (steps,))
        return values

    return Episode(
        observations,
        actions,
        per_step("rewards", rewards),
        masks,
        ending,
        per_step("group rewards", group_rewards),
    )


def _require_shape(what: str, actual: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if tuple(actual) != expected:
        raise FormatError(f"in an episode, the shape of {what} is {tuple(actual)}, not {expected}")


def last_step_flags(episode: Episode, ending: Ending) -> Array:
    """Per step, whether the episode ends there in this way."""
    return (np.arange(len(episode)) == len(episode) - 1) & (episode.ending is ending)


def joined_rows(columns: Iterable[SensorColumn]) -> Array:
    """Each row's values of all these sensors, as one vector."""
    arrays = map(np.asarray, columns)
    return np.hstack([rows.reshape(len(rows), math.prod(rows.shape[1:])) for rows in arrays])


def joined_actions(actions: ActionBuffers) -> Array:
    """For formats with one array of actions: discrete choices follow the continuous values."""
    return np.hstack([actions.continuous, actions.discrete.astype(actions.continuous.dtype)])


def split_actions(about: Description, joined: Array) -> ActionBuffers:
    """Undo `joined_actions`, and `in_native_units`."""
    rows = joined.reshape(len(joined), math.prod(joined.shape[1:]))
    continuous, discrete = np.split(rows, [about.spec.action_spec.continuous_size], axis=1)
    return ActionBuffers(about.from_stored(continuous), whole_numbers(discrete, "discrete actions"))


def whole_numbers(values: Array, what: str) -> Array:
    if not ((values == np.round(values)) & (values >= -(2**31)) & (values < 2**31)).all():
        raise FormatError(f"{what} must be whole numbers")
    return values.astype(np.int32)


def is_pixels(column: Any) -> bool:
    return bool(column.dtype == np.uint8 and len(column.shape) == 4)


def _picture_scale(column: Any) -> int | None:
    """255 for pixels in any number type, and 1 for floats in [0, 1], such as a depth map."""
    if is_pixels(column):
        return 255
    count, *shape = column.shape
    if len(shape) != 3 or not count or sorted(shape)[1] < LEAST_PICTURE_SIDE:
        return None
    sample = np.concatenate([column[row : row + 1] for row in (0, count // 2, count - 1)])
    if column.dtype.kind == "f" and ((sample >= 0) & (sample <= 1)).all():
        return 1
    return 255 if min(shape) <= 4 and sample.max() > 1 and _are_bytes(sample) else None


def _are_bytes(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 255) & (values == values.round())).all())


def foreign_sensor(name: str, column: Any) -> tuple[ObservationSpec, Callable[[Array], Array]]:
    """As the recorder would take these rows: a picture is a camera, and the rest is a vector."""
    shape, scale = tuple(column.shape[1:]), _picture_scale(column)
    if scale is None:
        size = math.prod(shape)
        vector = ObservationSpec((size,), name)
        return vector, lambda rows: rows.reshape(len(rows), size).astype(np.float32)
    is_channel_last = shape[2] <= 4 or shape[2] < shape[0]

    def decode(rows: Array) -> Array:
        if scale == 255 and not is_pixels(rows) and not _are_bytes(rows):
            raise FormatError(f"only some pictures of '{name}' are whole numbers from 0 to 255")
        rows = rows.astype(np.uint8 if scale == 255 else np.float32, copy=False)
        return channels_first(rows) if is_channel_last else rows

    return ObservationSpec((shape[2], *shape[:2]) if is_channel_last else shape, name), decode


def decode_pictures(files: Iterable[Any]) -> Array:
    """PNG or JPEG files as [N, H, W, C]."""

    def decoded(file: Any) -> Array:
        try:
            image = Image.open(io.BytesIO(bytes(file)), formats=["PNG", "JPEG"])
        except (UnidentifiedImageError, Image.DecompressionBombError):
            raise FormatError("a picture is no PNG or JPEG of a usual size") from None
        if image.width * image.height > MAX_SENSOR_VALUES:
            raise FormatError(f"a picture is past the limit of {MAX_SENSOR_VALUES:,} values")
        return np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "P" else image))

    return np.stack([decoded(file) for file in files])


def pixels_or_floats(rows: Array) -> Array:
    return rows if is_pixels(rows) else rows.astype(np.float32, copy=False)


def from_channels_last(rows: Array) -> Array:
    return channels_first(pixels_or_floats(rows))


def channels_first(rows: Array) -> Array:
    return rows.transpose(0, 3, 1, 2) if rows.ndim == 4 else rows


def channels_last(rows: Array) -> Array:
    return rows.transpose(0, 2, 3, 1) if rows.ndim == 4 else rows


def rows_per_block(column: SensorColumn) -> int:
    return max(_VALUES_AT_ONCE // max(math.prod(column.shape[1:]), 1), 1)


def blocks(column: SensorColumn) -> Iterator[Array]:
    """The rows, decoded a few megabytes at a time."""
    size = rows_per_block(column)
    return (np.asarray(column[first : first + size]) for first in range(0, len(column), size))


def warn_of_unread(path: Path, what: str, names: Iterable[str]) -> None:
    if listed := ", ".join(names):
        logger.warning(f"{path}: these {what} are not read: {listed}.")


def warn_of_missing_finals(path: Path) -> None:
    logger.warning(
        f"{path} lacks the observation after an episode's last action, so the one before it is "
        "repeated. Cloning never uses it."
    )


def guess_branches(path: Path, discrete: Array, known: tuple[int, ...] | None) -> tuple[int, ...]:
    """`known` are the environment's branch sizes, if the user named one."""
    if known is not None and len(known) == discrete.shape[1]:
        return known
    branches = tuple(max(int(highest), 0) + 1 for highest in discrete.max(axis=0))
    if branches and known is None:
        logger.warning(
            f"{path} does not say how many choices its discrete actions have, so the highest "
            f"that were made are taken as the last: {list(branches)}. Pass --env to take them from "
            "the environment."
        )
    return branches


def ending_of(terminated: bool, truncated: bool, done: bool) -> Ending:
    if terminated or (done and not truncated):
        return Ending.TERMINATED
    return Ending.TRUNCATED if truncated else Ending.UNFINISHED
