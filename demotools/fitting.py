"""Whether two specs describe one agent: the one place where sensors are matched with each other."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from demotools.errors import DemotoolsError
from demotools.sensor_names import base_name, is_placeholder
from demotools.spec import BehaviorSpec

logger = logging.getLogger(__name__)


def unique_names(names: Sequence[str]) -> dict[int, str]:
    """By index, the names that tell a sensor apart from the others."""
    named = {i: base_name(name) for i, name in enumerate(names) if not is_placeholder(name)}
    counts = Counter(named.values())
    return {index: name for index, name in named.items() if counts[name] == 1}


def paired_by_name(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """For each of `wanted`, an index into as many `names`. Those without a namesake go in order."""
    places = {name: index for index, name in unique_names(names).items()}
    found = {i: places[name] for i, name in unique_names(wanted).items() if name in places}
    others = (index for index in range(len(names)) if index not in found.values())
    return [found[i] if i in found else next(others) for i in range(len(wanted))]


def fitting_order(spec: BehaviorSpec, other: BehaviorSpec) -> list[int] | None:
    """For each of `other`'s sensors, its index in `spec`. None if they are not of one agent."""
    if len(spec.observation_specs) != len(other.observation_specs):
        return None
    order = paired_by_name(spec.sensor_names, other.sensor_names)
    return order if with_sensors(spec, order).fits(other) else None


def sensor_order(
    spec: BehaviorSpec, label: str, other: BehaviorSpec, other_label: str, remedy: str
) -> list[int]:
    """As `fitting_order`, but it raises with both specs side by side, and warns of other names."""
    if (order := fitting_order(spec, other)) is None:
        raise _misfit(spec, label, other, other_label, remedy)
    pairs = zip(with_sensors(spec, order).sensor_names, other.sensor_names, strict=True)
    guessed = [
        f"'{name}' for '{wanted}'"
        for name, wanted in pairs
        if base_name(name) != base_name(wanted) and not any(map(is_placeholder, (name, wanted)))
    ]
    if guessed and len(order) > 1:
        logger.warning(
            f"{label} names its sensors otherwise than {other_label}, so they are taken in order: "
            f"{', '.join(guessed)}. `demotools edit --rename-sensor` settles which is which."
        )
    return order


def require_fit(
    spec: BehaviorSpec, label: str, other: BehaviorSpec, other_label: str, remedy: str
) -> None:
    """For where the sensors cannot be reordered."""
    order = sensor_order(spec, label, other, other_label, remedy)
    if order != sorted(order):
        raise _misfit(spec, label, other, other_label, remedy)


def with_sensors(spec: BehaviorSpec, order: Sequence[int]) -> BehaviorSpec:
    return replace(spec, observation_specs=tuple(spec.observation_specs[i] for i in order))


def _misfit(
    spec: BehaviorSpec, label: str, other: BehaviorSpec, other_label: str, remedy: str
) -> DemotoolsError:
    table = side_by_side(spec, label, other, other_label)
    return DemotoolsError(f"{label} does not fit {other_label}:\n{table}\n{remedy}")


def side_by_side(spec: BehaviorSpec, label: str, other: BehaviorSpec, other_label: str) -> str:
    rows = [("", label, other_label, "")]
    names, other_names = unique_names(spec.sensor_names), unique_names(other.sensor_names)
    shared = {*names.values()} & {*other_names.values()}
    for index, pair in enumerate(zip_longest(spec.observation_specs, other.observation_specs)):
        left, right = (sensor.describe(with_name=True) if sensor else "-" for sensor in pair)
        here = {names.get(index), other_names.get(index)}
        has_moved = len(here) > 1 and bool(here & shared)
        differs = has_moved or len({sensor and sensor.shape for sensor in pair}) > 1
        rows.append((f"sensor {index}", left, right, "<- differs" * differs))
    actions = spec.action_spec.describe(), other.action_spec.describe()
    rows.append(("actions", *actions, "<- differs" * (spec.action_spec != other.action_spec)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def find_sensor(names: Sequence[str], sensor: int | str, label: str) -> int:
    """The index of the one that has this index or name."""
    found = [index for index in range(len(names)) if str(index) == str(sensor)] or [
        index for index, name in enumerate(names) if name == sensor
    ]
    if len(found) != 1:
        listed = ", ".join(f"{index} ({name or 'unnamed'})" for index, name in enumerate(names))
        raise DemotoolsError(
            f"{'Several sensors are' if found else 'No sensor is'} called '{sensor}' in "
            f"{label}. Give one of these indices: {listed}."
        )
    return found[0]
