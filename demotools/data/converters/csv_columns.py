"""The names of a CSV file's columns, which carry the spec."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from demotools.format.limits import FormatError
from demotools.spec import ActionSpec, ObservationSpec

_SINGLES = {
    "episode": "episode",
    "episode_id": "episode",
    "step": "step",
    "reward": "reward",
    "rewards": "reward",
    "group_reward": "group_reward",
    "ending": "ending",
    "done": "done",
    "dones": "done",
    "terminated": "terminated",
    "truncated": "truncated",
    "behavior": "behavior",
    "sensor_names": "sensor_names",
    "action_bounds": "action_bounds",
}
_SENSOR = re.compile(r"(obs|observation|goal|buffer|goal_buffer)((?:_?\d{1,8})?(?:_\d{1,8}){0,2})")
_CONTINUOUS = re.compile(r"continuous(?:_actions?)?(?:_?(\d{1,8}))?")
_DISCRETE = re.compile(r"discrete(?:_actions?)?(?:_?(\d{1,8}))?(?:_of_(\d{1,8}))?")
_ALLOWED = re.compile(r"allowed_(\d{1,8})_(\d{1,8})")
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
    return re.sub(r"[\W_]+", "_", title.lower()).strip("_")


def is_header(cells: Iterable[str]) -> bool:
    titles = list(map(normalized, cells))
    return any(map(_SENSOR.fullmatch, titles)) and any(
        pattern.fullmatch(title)
        for title in titles
        for pattern in (_CONTINUOUS, _DISCRETE, _UNTYPED_ACTION)
    )


@dataclass
class Header:
    """Where each thing is, as indices of columns."""

    singles: dict[str, int] = field(default_factory=dict)
    sensors: dict[int, dict[tuple[int, ...], int]] = field(default_factory=dict)
    prefixes: dict[int, str] = field(default_factory=dict)
    continuous: dict[int, int] = field(default_factory=dict)
    discrete: dict[int, int] = field(default_factory=dict)
    branch_sizes: dict[int, int] = field(default_factory=dict)
    allowed: dict[tuple[int, int], int] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)

    @staticmethod
    def parse(cells: list[str]) -> "Header":
        header = Header()
        for column, cell in enumerate(cells):
            if header._place(normalized(cell), column) != column:
                raise FormatError(f"it has the column '{cell.strip()}' twice; remove one")
        return header

    def _place(self, title: str, column: int) -> int:
        """Note what the column holds. Returns the first column that claimed to hold the same."""
        if title in _SINGLES:
            return self.singles.setdefault(_SINGLES[title], column)
        if match := _SENSOR.fullmatch(title):
            numbers = [int(number) for number in re.findall(r"\d+", match[2])] or [0]
            sensor, *place = numbers if len(numbers) > 1 else [0, *numbers]
            self.prefixes[sensor] = match[1]
            return self.sensors.setdefault(sensor, {}).setdefault(tuple(place), column)
        if match := _CONTINUOUS.fullmatch(title):
            return self.continuous.setdefault(int(match[1] or 0), column)
        if match := _DISCRETE.fullmatch(title):
            if match[2]:
                self.branch_sizes[int(match[1] or 0)] = int(match[2])
            return self.discrete.setdefault(int(match[1] or 0), column)
        if match := _ALLOWED.fullmatch(title):
            return self.allowed.setdefault((int(match[1]), int(match[2])), column)
        if _UNTYPED_ACTION.fullmatch(title):
            raise FormatError(
                f"the column '{title}' could hold either kind of action; call it continuous_0, or "
                "discrete_0_of_3 if it has 3 choices"
            )
        if title:
            self.ignored.append(title)
        return column

    def sensor(self, index: int, name: str) -> tuple[ObservationSpec, list[int]]:
        """A sensor, and its columns in order. One with no column has size 0."""
        places, prefix = self.sensors.get(index, {}), self.prefixes.get(index, "obs")
        shape = tuple(len(set(axis)) for axis in zip(*places, strict=False)) or (0,)
        if len({len(place) for place in places}) > 1 or math.prod(shape) != len(places):
            raise FormatError(
                f"the columns of sensor {index} do not fill a grid; add those that are missing"
            )
        spec = ObservationSpec(shape, name, "goal" in prefix, "buffer" in prefix)
        return spec, [places[place] for place in sorted(places)]
