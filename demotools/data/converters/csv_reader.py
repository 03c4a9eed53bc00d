"""The columns of a CSV file as named arrays. Faults in its cells are reported by their line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.converters import csv_columns
from demotools.data.converters.csv_table import Table
from demotools.data.dataset import native_bounds
from demotools.data.importing.listing import Arrays, Listing, ReadOptions, Role, Unreadable
from demotools.data.importing.roles import ACTIONS, IGNORE, SENSORS, Roles, given_roles
from demotools.data.importing.sensors import vector_sensor
from demotools.episode import Description, Ending
from demotools.format.limits import FormatError
from demotools.format.specs import checked_action_spec
from demotools.spec import Array, BehaviorSpec

_TEXTS = ("behavior", "sensor_names", "action_bounds", "action_starts", "ending")
_FLAGS = ("terminated", "truncated", "done", "success", "cut", "starts", "final_row")
_ENDING_ROLES = dict(zip(Ending, ("terminated", "truncated", "cut"), strict=True))


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Listing]:
    yield _Sheet(path, options).listing


class _Sheet:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._table = table = Table(path, list(options.roles))
        self._groups = groups = csv_columns.grouped(table.titles, options.roles)
        given = given_roles(groups, options.roles, path)
        self.listing = listing = Listing(list, path.stem)
        listing.is_ours = {"behavior", "sensor_names"} <= groups.keys() and not given
        listing.roles = {name: Role(IGNORE) for name in _TEXTS if name in groups}
        self._texts: dict[str, str] = {}
        self._endings: dict[int, Ending] = {}
        self._state_sensors([])
        self._roles = roles = Roles(groups, listing, given)
        roles.require(ACTIONS)
        for name in roles.of("action")[:1] if not options.has_env else ():
            raise FormatError(
                f"the column '{name}' could hold either kind of action; pass --env, or --role "
                f"{name}=continuous or --role {name}=discrete"
            )
        # Episodes may be labelled in words, and times may be dates.
        self._labels: dict[str, list[str]] = {
            name: [] for name in roles.of("episode", "copy", "time")
        }
        self._text_columns = {
            name: groups[name].columns[0] for name in (*_TEXTS, *self._labels) if name in groups
        }
        numeric = [n for n in groups if roles.by_array[n].kind != IGNORE and n not in self._labels]
        columns = [column for name in numeric for column in groups[name].columns]
        self._place = {column: place for place, column in enumerate(columns)}
        self._values, self._empty, self._lines = table.read(columns, self._note_text)
        lacks_action = np.hstack([self._cells(self._empty, name) for name in roles.of(*ACTIONS)])
        self._acts = np.asarray(~lacks_action.all(axis=1))
        if not self._acts.any():
            raise FormatError("no row under its header holds an action")

        arrays: Arrays = dict.fromkeys(groups, Unreadable(""))
        arrays |= {name: self._cells(self._values, name) for name in numeric}
        arrays |= {
            name: _numbers(labels, name in roles.of("time"))
            for name, labels in self._labels.items()
        }
        for ending, kind in _ENDING_ROLES.items() if "ending" in groups else ():
            lines = [line for line, stated in self._endings.items() if stated is ending]
            arrays[f"ending: {ending}"] = np.isin(self._lines, lines)
            listing.roles[f"ending: {ending}"] = Role(kind)
        if not self._acts.all():
            arrays["rows without an action"] = ~self._acts
            listing.roles["rows without an action"] = Role("final_row")
        order = self._checked_order(arrays)
        self._check_empty_cells(arrays, options)
        self._describe(arrays)
        ordered = {name: a if isinstance(a, Unreadable) else a[order] for name, a in arrays.items()}
        listing.parts = lambda: [ordered]

    def _note_text(self, line: int, cells: list[str]) -> None:
        texts = {name: cells[column].strip() for name, column in self._text_columns.items()}
        for name, labels in self._labels.items():
            if not texts[name] and name in self._roles.of("episode"):
                raise FormatError(f"line {line} names no episode; fill it in, or remove the line")
            labels.append(texts[name])
        if text := texts.get("ending", "").lower():
            if text not in list(Ending):
                raise FormatError(
                    f"line {line} has the ending '{text[:40]}'; use {', '.join(Ending)}"
                )
            self._endings[line] = Ending(text)
        for name, text in texts.items():
            if text and name not in self._texts:
                self._texts[name] = text

    def _cells(self, table: Array, name: str) -> Array:
        return table[:, [self._place[column] for column in self._groups[name].columns]]

    def _checked_order(self, arrays: Arrays) -> Array:
        """The rows by episode and step. In a table that people edit, a missing step is an error."""
        roles, rows = self._roles, np.arange(len(self._lines))
        counter, episode, copy = (roles.one(kind) for kind in ("step", "episode", "copy"))
        self._require_filled(counter, rows >= 0)
        steps = arrays[counter][:, 0] if counter else np.zeros(len(rows))
        if episode:
            keys = [arrays[name] for name in (episode, copy) if name]
            rows = np.lexsort((steps, *keys))
            begins = np.any([np.diff(key[rows]) != 0 for key in keys], axis=0)
            for name in roles.of(*ACTIONS):  # Only an episode's last row may lack its action.
                self._require_filled(name, np.isin(np.arange(len(rows)), rows[:-1][~begins]))
        else:
            ends = np.isin(self._lines, list(self._endings)) | ~self._acts
            for name in roles.of("terminated", "truncated", "done"):
                ends |= np.nan_to_num(arrays[name][:, 0]) != 0
            begins = (ends[:-1] & self._acts[1:]) | (np.diff(steps) < 0) | bool(copy)
        if counter and self._table.titles[self._groups[counter].columns[0]].lower() == "step":
            for index in np.flatnonzero((np.diff(steps[rows]) != 1) & ~begins)[:1]:
                before, after = rows[index : index + 2]
                raise FormatError(
                    f"step {steps[after]:g} in line {self._lines[after]} follows step "
                    f"{steps[before]:g} of its episode; restore or remove rows so that steps count "
                    "up by one, or pass --role step=ignore"
                )
        return rows

    def _require_filled(self, name: str | None, is_needed: Array) -> None:
        for row, column in (
            np.argwhere(self._cells(self._empty, name) & is_needed[:, None])[:1] if name else ()
        ):
            title = self._table.titles[self._groups[name or ""].columns[column]]
            raise FormatError(
                f"line {self._lines[row]} has nothing in the column '{title}'; fill it in"
            )

    def _check_empty_cells(self, arrays: Arrays, options: ReadOptions) -> None:
        roles = self._roles
        for name in roles.of(*SENSORS):
            self._require_filled(name, np.ones_like(self._acts))
        for name in roles.of(*ACTIONS, "mask", "next"):
            self._require_filled(name, self._acts)
        for name in roles.of("reward", "group_reward"):
            if self._cells(self._empty, name)[self._acts].any():
                options.origin.warn(f"steps with nothing in the column '{name}' get 0")
        for name in roles.of(*ACTIONS, "reward", "group_reward", *_FLAGS):
            arrays[name][self._cells(self._empty, name)] = 0

    def _state_sensors(self, names: list[str]) -> None:
        """Those whose columns are titled as ours are."""
        numbers = {
            group.sensor: name for name, group in self._groups.items() if group.sensor is not None
        }
        self.listing.sensors = {}
        for number in sorted({*numbers, *range(len(names))}):
            array, name = numbers.get(number, f"obs_{number}"), "".join(names[number : number + 1])
            group = self._groups.get(array, csv_columns.Group({}, number))
            self.listing.sensors[array] = vector_sensor(group.spec(csv_columns.from_text(name)))

    def _describe(self, arrays: Arrays) -> None:
        listing, texts = self.listing, self._texts
        self._state_sensors(texts["sensor_names"].split("/") if "sensor_names" in texts else [])
        arrays |= {
            name: np.zeros((len(self._lines), 0)) for name in listing.sensors if name not in arrays
        }
        if "behavior" in self._groups:
            listing.behavior = csv_columns.from_text(texts.get("behavior", ""))
        widths = {name: arrays[name].shape[1] for name in self._roles.of(*ACTIONS)}
        sizes = self._groups["discrete"].branch_sizes if "discrete" in widths else []
        if set(widths) <= {"continuous", "discrete"} and all(sizes) and (sizes or listing.is_ours):
            starts = [
                int(each.split()[-1]) for each in texts.get("action_starts", "").split("/") if each
            ]
            listing.actions = checked_action_spec(widths.get("continuous", 0), tuple(sizes), starts)
            if "allowed" in self._roles.of("mask"):
                arrays["allowed"] = self._groups["allowed"].padded(arrays["allowed"], sizes)
        listing.states_units = listing.is_ours = listing.is_ours and listing.actions is not None
        if listing.is_ours and listing.actions and "action_bounds" in texts:
            pairs = (each.split()[1::2] for each in texts["action_bounds"].split("/"))
            listing.provenance = {"action_bounds": [list(map(float, pair)) for pair in pairs]}
            listing.bounds = native_bounds(
                Description(BehaviorSpec((), listing.actions), "", listing.provenance)
            )
            if listing.bounds is None:
                raise FormatError(
                    "action_bounds needs 'from LOW to HIGH' for each continuous action"
                )


def _numbers(labels: list[str], is_time: bool) -> Any:
    """Words are numbered in the order in which they first come."""
    if all(re.fullmatch(r"-?\d{1,18}([.,]\d*)?(e[-+]?\d+)?", label) for label in set(labels)):
        is_whole = all(label.isdecimal() for label in labels)
        return np.array(
            [int(each) if is_whole else float(each.replace(",", ".")) for each in labels]
        )
    if is_time:
        return Unreadable("no numbers")
    places: dict[str, int] = {}
    return np.array([places.setdefault(label, len(places)) for label in labels])
