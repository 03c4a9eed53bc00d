"""`edit`: a copy of recordings with marks, steps, names, values or sensors changed."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.data.editing.catalog import Catalog, Change, Entry, Pair
from demotools.data.editing.cutting import Cuts, without_cuts
from demotools.data.editing.reshaping import Layout, action_reshaping, sensor_reshaping
from demotools.data.editing.selection import Indices, named_episodes
from demotools.data.idle import frozen_steps, idle_steps, steps_worth_keeping
from demotools.data.loading import Recordings
from demotools.episode import Mark, with_env_change
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.fitting import find_sensor
from demotools.format.demo_file import ActionLayout
from demotools.format.specs import ImageOrder, empty_observation, read_provenance
from demotools.spec import Array, ObservationSpec

Sensor = int | str  # An index, or a name.


def edit(
    path: Recordings,
    output: StrPath,
    *,
    good: Indices | None = None,
    bad: Indices | None = None,
    unmark: Indices | None = None,
    cut: Cuts = (),
    trim_idle: bool = False,
    max_idle: int | None = None,
    name: str | None = None,
    behavior: str | None = None,
    scale_rewards: float | None = None,
    scale_actions: float | Sequence[float] | None = None,
    sensors: Sequence[Sensor] | None = None,
    drop_sensors: Iterable[Sensor] = (),
    rename_sensors: Mapping[Sensor, str] | None = None,
    sensor_values: Mapping[Sensor, Layout] | None = None,
    continuous: Layout | None = None,
    branches: Layout | None = None,
    fingerprint: str | None = None,
    actions: ActionLayout | None = None,
    image_order: ImageOrder | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write a changed copy. Sensors are given by their index or name in the input.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        output: The .demo file to write.
        good: Mark these episodes good: indices from 0, text such as "0,3,5-9", or "rest".
        bad: Mark these bad, given in the same way. "rest" are those that are left with no mark.
        unmark: Remove the marks of these.
        cut: Steps to remove, such as "3:40-55" for steps 40 to 55 of episode 3. Steps count from 1.
        trim_idle: Remove idle steps, wherever that makes no false transition.
        max_idle: The same, but keep this many steps of each idle stretch.
        name: The demonstration's new name.
        behavior: The behavior's new name.
        scale_rewards: A factor for rewards and group rewards.
        scale_actions: One factor for all continuous actions, or one for each.
        sensors: Keep only these, in this order. "pad:N" adds a sensor of N zeros.
        drop_sensors: Remove these.
        rename_sensors: New names, by sensor.
        sensor_values: By sensor, its new values as old indices, such as "2,0-1,pad:3".
        continuous: The new continuous actions as old indices, such as "1,0,pad".
        branches: The same for the branches. ":N" gives a branch its size.
        fingerprint: From a report. Recordings that have changed since are refused.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        image_order: How the input stores uncompressed images: "chw" or "hwc".
        force: Replace an existing output.

    Returns:
        The new file's counts.
    """
    if max_idle is not None and max_idle < 0:
        raise DemotoolsError(f"max_idle cannot be negative, as {max_idle} is.")
    trims = trim_idle or max_idle is not None
    are_all_idle = []

    def kept_steps(demos: Demonstrations) -> Array:
        are_all_idle.append(idle_steps(demos).all())
        return steps_worth_keeping(demos, frozen_steps(demos), max_idle or 0)

    catalog = Catalog(
        path, [Path(output)], force, actions, kept_steps if trims else None, image_order
    )
    catalog.require_fingerprint(fingerprint)
    if trims and all(are_all_idle):
        raise DemotoolsError(
            f"Every step in {catalog.label} is idle (all its actions are 0), so nothing was "
            "written. Check that the agent's Heuristic() sets its actions, and record again."
        )
    if name is not None:
        catalog.meta.demonstration_name = name
    if behavior is not None:
        catalog.brain.brain_name = behavior + catalog.brain.brain_name[len(catalog.behavior) :]

    entries = _marked(catalog, {Mark.NONE: unmark, Mark.GOOD: good, Mark.BAD: bad})
    if cut:
        entries = without_cuts(entries, cut, catalog)
    changes: list[Change] = []
    if scale_rewards is not None:
        changes.append(partial(_scale_rewards, _finite(scale_rewards)))
    if scale_actions is not None:
        changes.append(partial(_scale_actions, _action_factors(catalog, scale_actions)))
    for sensor, new_name in (rename_sensors or {}).items():
        changes.append(partial(_rename_sensor, _find_sensor(catalog, sensor), new_name))
    for sensor, layout in (sensor_values or {}).items():
        changes.append(sensor_reshaping(catalog, _find_sensor(catalog, sensor), layout))
    if continuous is not None or branches is not None:
        changes.append(action_reshaping(catalog, continuous, branches))
    changes += _arrangement(catalog, sensors, drop_sensors)

    if changes:
        catalog.restate(with_env_change(read_provenance(catalog.brain), "edited values"))

    def change(pair: Pair) -> None:
        for each in changes:
            each(pair)

    written = catalog.write(Path(output), entries, change)
    if scale_rewards is not None and written["mean_return"] is not None:
        written["mean_return"] *= scale_rewards
    return written


def _marked(catalog: Catalog, wanted: Mapping[Mark, Indices | None]) -> list[Entry]:
    rest = [mark for mark, which in wanted.items() if isinstance(which, str) and which == "rest"]
    named = {
        mark: named_episodes(which, catalog)
        for mark, which in wanted.items()
        if which is not None and mark not in rest
    }
    if len(rest) > 1 or Mark.NONE in rest:
        raise DemotoolsError("'rest' is for one of good and bad.")
    if len(twice := np.flatnonzero(sum(named.values()) > 1)):
        raise DemotoolsError(f"Episode {twice[0]} is given two marks. Name each episode once.")

    def mark_of(entry: Entry) -> Mark:
        mark = next((mark for mark, flags in named.items() if flags[entry.index]), entry.mark)
        return mark or next(iter(rest), Mark.NONE)

    return [replace(entry, mark=mark_of(entry)) for entry in catalog.entries]


def _finite(factor: float) -> float:
    if not math.isfinite(factor):
        raise DemotoolsError(f"{factor} cannot be a scale. Give a finite number.")
    return factor


def _scale_rewards(factor: float, pair: Pair) -> None:
    info = pair.agent_info
    if info.reward:  # Or a negative factor would store -0.0 in every record.
        info.reward *= factor
    if info.group_reward:
        info.group_reward *= factor


def _action_factors(catalog: Catalog, given: float | Sequence[float]) -> list[float]:
    size = catalog.spec.action_spec.continuous_size
    factors = list(map(_finite, given if isinstance(given, Iterable) else [given]))
    if not size or len(factors) not in (1, size):
        remedy = f"Give one factor, or {size}." if size else "Only those can be scaled."
        raise DemotoolsError(f"There are {size} continuous actions in {catalog.label}. {remedy}")
    return factors * (size // len(factors))


def _scale_actions(factors: list[float], pair: Pair) -> None:
    for values in (pair.action_info.continuous_actions, pair.action_info.vector_actions_deprecated):
        for index, factor in enumerate(factors[: len(values)]):
            values[index] *= factor


def _find_sensor(catalog: Catalog, sensor: Sensor) -> int:
    return find_sensor(catalog.spec.sensor_names, sensor, catalog.label)


def _rename_sensor(index: int, name: str, pair: Pair) -> None:
    pair.agent_info.observations[index].name = name


def _arrangement(
    catalog: Catalog, sensors: Sequence[Sensor] | None, drop_sensors: Iterable[Sensor]
) -> Iterator[Change]:
    unchanged = list(range(len(catalog.spec.observation_specs)))
    order, blanks = list(unchanged) if sensors is None else [], []
    for each in sensors or ():
        if size := re.fullmatch(r"pad:([1-9]\d{0,5})", str(each)):
            blanks.append(empty_observation(ObservationSpec((int(size[1]),))))
            blanks[-1].float_data.data.extend([0.0] * int(size[1]))
        order.append(len(unchanged) + len(blanks) - 1 if size else _find_sensor(catalog, each))
    dropped = {_find_sensor(catalog, each) for each in drop_sensors}
    order = [index for index in order if index not in dropped]
    if order == unchanged:
        return
    if not order or len(set(order)) < len(order):
        raise DemotoolsError(
            f"That would leave {catalog.label} with "
            f"{'one sensor twice' if order else 'no sensor'}. Keep at least one, and name each "
            "once."
        )

    def arrange(pair: Pair) -> None:
        observations = pair.agent_info.observations
        available = [*observations[: len(unchanged)], *blanks]
        observations.extend([available[index] for index in order])
        del observations[: len(unchanged)]

    yield arrange
