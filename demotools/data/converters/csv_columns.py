"""The names of a CSV file's columns, which carry the spec."""

import itertools
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote

import numpy as np

from demotools.format.limits import FormatError
from demotools.spec import ActionSpec, Array, ObservationSpec

_SENSOR = re.compile(r"(obs|observation|goal|buffer|goal_buffer)((?:_?\d{1,8})?(?:_\d{1,8}){0,2})")
_CONTINUOUS = re.compile(r"continuous(?:_actions?)?(?:_?(\d{1,8}))?")
_DISCRETE = re.compile(r"discrete(?:_actions?)?(?:_?(\d{1,8}))?(?:_of_(\d{1,8}))?")
_NUMBERED = re.compile(r"(.*_tp1|.*?[^\d_])((?:_?\d{1,8})(?:_\d{1,8}){0,2})")
_UNTYPED_ACTION = re.compile(r"(actions?|act)_?\d*")


def as_text(name: str) -> str:
    """Percent-encoded, so that it holds no separator and a spreadsheet sees no formula."""
    return re.sub("^-", "%2D", quote(name, safe=""))


def from_text(cell: str) -> str:
    return unquote(cell)


def sensor_titles(index: int, sensor: ObservationSpec) -> list[str]:
    prefix = "_".join(["goal"] * sensor.is_goal + ["buffer"] * sensor.variable_length) or "obs"
    places = itertools.product(*map(range, sensor.shape))
    return [f"{prefix}_{index}_{'_'.join(map(str, place))}" for place in places]


def action_titles(spec: ActionSpec) -> list[str]:
    continuous = [f"continuous_{index}" for index in range(spec.continuous_size)]
    return continuous + [
        f"discrete_{index}_of_{size}" for index, size in enumerate(spec.discrete_branches)
    ]


def mask_titles(spec: ActionSpec) -> list[str]:
    return [
        f"allowed_{branch}_{choice}"
        for branch, size in enumerate(spec.discrete_branches)
        for choice in range(size)
    ]


def normalized(title: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", title).lower().strip("_")


def is_header(cells: Iterable[str], patterns: Iterable[str] = ()) -> bool:
    """`patterns` are the columns to which the user has given roles."""
    titles = list(map(normalized, cells))
    if any(
        _is_named(title, patterns) or _is_named(_place_of(title)[0], patterns) for title in titles
    ):
        return True
    is_seen = any(
        _SENSOR.fullmatch(title) or re.fullmatch(r"states?_?\d*", title) for title in titles
    )
    return is_seen and any(
        pattern.fullmatch(title)
        for title in titles
        for pattern in (_CONTINUOUS, _DISCRETE, _UNTYPED_ACTION)
    )


def _is_named(title: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(title, each.lower()) or title == normalized(each) for each in patterns)


@dataclass
class Group:
    """The columns of one array, by their place in its rows."""

    places: dict[tuple[int, ...], int]
    sensor: int | None = None  # Its number, if its titles are those of a sensor.
    prefix: str = "obs"
    sizes: dict[tuple[int, ...], int] = field(default_factory=dict)  # Of discrete branches.

    @property
    def columns(self) -> list[int]:
        return [self.places[place] for place in sorted(self.places)]

    @property
    def branch_sizes(self) -> list[int]:
        """0 where a title does not say."""
        return [self.sizes.get(place, 0) for place in sorted(self.places)]

    def spec(self, name: str) -> ObservationSpec:
        """A sensor with no column has size 0."""
        shape = tuple(len(set(axis)) for axis in zip(*self.places, strict=False)) or (0,)
        if len(set(map(len, self.places))) > 1 or math.prod(shape) != len(self.places):
            raise FormatError(
                f"the columns of sensor {self.sensor} do not fill a grid; add those that are "
                "missing"
            )
        return ObservationSpec(shape, name, "goal" in self.prefix, "buffer" in self.prefix)

    def padded(self, masks: Array, sizes: list[int]) -> Array:
        """A choice that has no column is allowed."""
        choices = [(branch, choice) for branch, size in enumerate(sizes) for choice in range(size)]
        columns = dict(zip(sorted(self.places), masks.T, strict=True))
        return (
            np.array([columns.get(each, np.ones(len(masks))) for each in choices])
            .reshape(-1, len(masks))
            .T
        )


def grouped(titles: list[str], patterns: Collection[str]) -> dict[str, Group]:
    """By array. Columns such as `force_0` and `force_1` are one, unless `patterns` name them."""
    groups: dict[str, Group] = {}
    for column, cell in enumerate(titles):
        title, group = normalized(cell), Group({})
        name, place = _place_of(title)
        if named := [each for each in patterns if normalized(each) == title and "*" not in each]:
            name, place = named[0], (0,)
        elif _is_named(title, patterns) and not _is_named(name, patterns):
            name, place = title, (0,)
        elif match := _SENSOR.fullmatch(title):
            sensor, *rest = place if len(place) > 1 else (0, *place)
            name, place, group = f"obs_{sensor}", tuple(rest), Group({}, sensor, match[1])
        elif (match := _CONTINUOUS.fullmatch(title)) or (match := _DISCRETE.fullmatch(title)):
            name, place = title.partition("_")[0].rstrip("0123456789"), (int(match[1] or 0),)
            if name == "discrete" and match[2]:
                groups.setdefault(name, group).sizes[place] = int(match[2])
        elif name.startswith("next_obs") and len(place) > 1:
            name, place = f"{name}_{place[0]}", place[1:]
        if title and groups.setdefault(name, group).places.setdefault(place, column) != column:
            raise FormatError(f"it has the column '{cell.strip()}' twice; remove one")
    return groups


def _place_of(title: str) -> tuple[str, tuple[int, ...]]:
    if match := _NUMBERED.fullmatch(title):
        return match[1], tuple(map(int, re.findall(r"\d+", match[2])))
    return title, (0,)
