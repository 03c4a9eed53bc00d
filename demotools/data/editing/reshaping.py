"""Pads, drops and reorders sensor values and actions, to suit an agent that has changed."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from demotools.data.editing.catalog import Catalog, Change, Pair
from demotools.errors import DemotoolsError
from demotools.format import limits, transcode
from demotools.format.specs import brain_parameters, read_action_bounds
from demotools.spec import ActionSpec, SensorKind

# The new order, as in "0-3,5,pad:2", or as a list of such items.
Layout = str | Iterable[int | str]

PAD = -1  # As an index, it picks the zero that is appended to the old values.
_ITEM = re.compile(r"(?:(pad)|(\d{1,9})(?:-(\d{1,9}))?)(?::(\d{1,9}))?")


class _Item(NamedTuple):
    sources: range | None  # None: padding.
    number: int | None  # What follows the colon.


def _items(layout: Layout, size: int, what: str) -> Iterator[_Item]:
    parts = layout.split(",") if isinstance(layout, str) else map(str, layout)
    for part in filter(None, (part.strip().lower() for part in parts)):
        if not (found := _ITEM.fullmatch(part)):
            raise DemotoolsError(
                f"'{part}' is no place among {what}. Give indices, ranges and new zeros, as in "
                "0-3,5,pad:2."
            )
        is_pad, first, last, number = found.groups()
        sources = None if is_pad else range(int(first), int(last or first) + 1)
        if sources is not None and not (sources and sources[-1] < size):
            raise DemotoolsError(f"'{part}' is outside {what}: there are {size}, counted from 0.")
        yield _Item(sources, None if number is None else int(number))


def _places(layout: Layout, size: int, what: str, limit: int) -> list[int]:
    """Each new value's old index, or `PAD`."""
    places: list[int] = []
    for sources, number in _items(layout, size, what):
        if sources and number is not None:
            raise DemotoolsError(f"Among {what}, only `pad` takes a number after a colon.")
        count = len(sources) if sources else 1 if number is None else number
        if len(places) + count > limit:
            raise DemotoolsError(f"That would make {what} more than the limit of {limit:,}.")
        places += sources or [PAD] * count
    return places


def sensor_reshaping(catalog: Catalog, index: int, layout: Layout) -> Change:
    """Of a buffer, it changes each entity's values."""
    sensor, what = catalog.spec.observation_specs[index], f"the values of sensor {index}"
    if sensor.kind is SensorKind.IMAGE:
        raise DemotoolsError(f"Sensor {index} of {catalog.label} is an image. Name another one.")
    rows, size = (1, *sensor.shape)[-2:]
    limit = limits.MAX_SENSOR_VALUES // max(rows, 1)
    if not (places := _places(layout, size, f"{what} in {catalog.label}", limit)):
        raise DemotoolsError(f"That would leave none of {what}. Use --drop-sensor for that.")

    def reshape(pair: Pair) -> None:
        observation, old = pair.agent_info.observations[index], np.zeros((rows, size + 1))
        old[:, :size] = np.reshape(observation.float_data.data[:], (rows, size))
        observation.float_data.data[:] = old[:, places].ravel().tolist()
        observation.shape[-1] = len(places)

    return reshape


def _branches(layout: Layout, old: tuple[int, ...], label: str) -> list[tuple[int, int]]:
    """Each new branch's old index, or `PAD`, and its size."""
    branches = []
    for sources, number in _items(layout, len(old), f"the branches of {label}"):
        for source in sources or [PAD]:
            min_size = old[source] if sources else 1
            if (size := min_size if number is None and sources else number or 0) < min_size:
                raise DemotoolsError(
                    f"A new branch needs its size, as in pad:3, and a branch of {label} can only "
                    "grow, as in 0:5."
                )
            branches.append((source, size))
    too_many = sum(size for _, size in branches) > limits.MAX_DISCRETE_CHOICES
    if too_many or len(branches) > limits.MAX_BRANCHES:
        raise DemotoolsError(f"That would give {label} more choices than a recording can hold.")
    return branches


def action_reshaping(
    catalog: Catalog, continuous: Layout | None, branches: Layout | None
) -> Change:
    """It restates the catalog's header too. New actions are 0, and new choices are allowed."""
    old, label = catalog.spec.action_spec, catalog.label
    axes = _places(
        range(old.continuous_size) if continuous is None else continuous,
        old.continuous_size,
        f"the continuous actions of {label}",
        limits.MAX_CONTINUOUS_ACTIONS,
    )
    layout = range(old.discrete_size) if branches is None else branches
    kept = _branches(layout, old.discrete_branches, label)
    if not (axes or kept):
        raise DemotoolsError(f"That would leave {label} with no action. Keep at least one.")
    starts = tuple([*old.first_choices, 0][source] for source, _ in kept)
    _restate_header(catalog, ActionSpec(len(axes), tuple(size for _, size in kept), starts), axes)
    choices: list[int] = []
    for source, size in kept:
        old_columns = range(0) if source == PAD else range(old.mask_size)[old.branch_slices[source]]
        choices += [*old_columns, *[PAD] * (size - len(old_columns))]

    def reshape(pair: Pair) -> None:
        action, mask = pair.action_info, pair.agent_info.action_mask
        if mask:
            forbidden = [*mask, *[False] * old.mask_size]
            mask[:] = [choice != PAD and forbidden[choice] for choice in choices]
        if not transcode.has_whole_action(action, old):  # No step has this one.
            return
        values, chosen = ([*each, 0] for each in transcode.action_values(action, old))
        values, chosen = [values[axis] for axis in axes], [chosen[source] for source, _ in kept]
        if action.vector_actions_deprecated:
            action.vector_actions_deprecated[:] = values + chosen
        if action.continuous_actions or action.discrete_actions:
            action.continuous_actions[:], action.discrete_actions[:] = values, map(int, chosen)

    return reshape


def _restate_header(catalog: Catalog, new: ActionSpec, axes: list[int]) -> None:
    brain, provenance = catalog.brain, dict(catalog.provenance)
    if (bounds := read_action_bounds(provenance, catalog.spec.action_spec)) is not None:
        padded = [*bounds, [-1.0, 1.0]]
        provenance["action_bounds"] = [padded[axis] for axis in axes]
    brain.ClearField("provenance_json")
    for field, _ in brain.ListFields():
        if "action" in field.name:
            brain.ClearField(field.name)
    brain.MergeFrom(brain_parameters(brain.brain_name, new, provenance))
