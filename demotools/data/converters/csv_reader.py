"""Episodes from the rows of a CSV file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from demotools.data.converters import csv_columns, exchange
from demotools.data.converters.csv_table import Table
from demotools.data.converters.exchange import Dataset, Description, ReadOptions
from demotools.episode import Ending, Episode
from demotools.format.limits import MAX_SENSORS, FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.spec import ActionBuffers, Array, BehaviorSpec

_KIND = "CSV"
_FLAG_COLUMNS = ("terminated", "truncated", "done")
_NUMERIC_SINGLES = ("step", "reward", "group_reward", *_FLAG_COLUMNS)


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    with exchange.reading(path, _KIND):
        rows = _Rows(path, options.branches)
    yield Dataset(rows.about, exchange.guarded(rows.episodes(), path, _KIND), not rows.is_own)


class _Rows:
    def __init__(self, path: Path, branches: tuple[int, ...] | None) -> None:
        self._path, self._known_branches, table = path, branches, Table(path)
        self._titles = table.titles
        self._header = header = csv_columns.Header.parse(table.titles)
        self.is_own = {"behavior", "sensor_names"} <= header.singles.keys()  # As we write it.
        exchange.warn_of_unread(path, "columns", header.ignored)
        self._continuous, self._discrete = (
            [part[index] for index in sorted(part)] for part in (header.continuous, header.discrete)
        )
        numeric = [column for places in header.sensors.values() for column in places.values()]
        numeric += [*self._continuous, *self._discrete, *header.allowed.values()]
        numeric += [header.singles[name] for name in _NUMERIC_SINGLES if name in header.singles]
        self._position = {column: position for position, column in enumerate(numeric)}

        self._names: dict[str, str] = {}
        self._episode_numbers: dict[str, int] = {}
        self._episode_of_row: list[int] = []
        self._stated_endings: dict[int, Ending] = {}
        self._values, self._empty, self._lines = table.read(numeric, self._note_text)
        self._acts: Array = np.logical_not(
            self._empty[:, self._positions(self._continuous + self._discrete)].all(axis=1)
        )
        if not self._acts.any():
            raise FormatError("no row under its header holds an action")
        self.about = self._describe()

    def _note_text(self, line: int, cells: list[str]) -> None:
        singles = self._header.singles
        for name in ("behavior", "sensor_names", "action_bounds"):
            if name in singles and (text := cells[singles[name]].strip()):
                self._names.setdefault(name, text)
        if "ending" in singles and (text := cells[singles["ending"]].strip().lower()):
            if text not in list(Ending):
                raise FormatError(
                    f"line {line} has the ending '{text[:40]}'; use {', '.join(Ending)}"
                )
            self._stated_endings[line] = Ending(text)
        if "episode" in singles:
            label = cells[singles["episode"]].strip()
            if not label:
                raise FormatError(f"line {line} names no episode; fill it in, or remove the line")
            self._episode_of_row.append(
                self._episode_numbers.setdefault(label, len(self._episode_numbers))
            )

    def _positions(self, columns: list[int]) -> list[int]:
        return [self._position[column] for column in columns]

    def _cells(self, rows: Array, columns: list[int]) -> Array:
        grid = np.ix_(rows, np.array(self._positions(columns), int))
        for row, column in np.argwhere(self._empty[grid])[:1]:
            raise FormatError(
                f"line {self._lines[rows[row]]} has nothing in the column "
                f"'{self._titles[columns[column]]}'; fill it in"
            )
        return self._values[grid]

    def _single(self, rows: Array, name: str) -> Array:
        """A column that may be absent, and whose empty cells are 0."""
        if name not in self._header.singles:
            return np.zeros(len(rows))
        position = self._position[self._header.singles[name]]
        return np.where(self._empty[rows, position], 0, self._values[rows, position])

    def _choices(self, rows: Array) -> Array:
        return exchange.whole_numbers(self._cells(rows, self._discrete), "discrete actions")

    def _describe(self) -> Description:
        header = self._header
        if max(header.sensors) >= MAX_SENSORS:
            raise FormatError(f"it has more sensors than the limit of {MAX_SENSORS}")
        names = self._names["sensor_names"].split("/") if "sensor_names" in self._names else []
        indices = sorted({*header.sensors, *range(len(names))})
        sensors = [
            header.sensor(index, csv_columns.from_text("".join(names[index : index + 1])))
            for index in indices
        ]
        self._sensor_columns = [columns for _, columns in sensors]
        branches = sorted(header.discrete)
        if set(header.branch_sizes) != set(branches):
            made = self._choices(np.flatnonzero(self._acts))
            guesses = exchange.guess_branches(self._path, made, self._known_branches)
            header.branch_sizes = dict(zip(branches, guesses, strict=True)) | header.branch_sizes
        sizes = tuple(header.branch_sizes[branch] for branch in branches)
        actions = checked_action_spec(len(self._continuous), sizes)
        choices = [
            (branch, choice) for branch in branches for choice in range(header.branch_sizes[branch])
        ]
        self._mask_columns = {
            index: header.allowed[key] for index, key in enumerate(choices) if key in header.allowed
        }
        spec = BehaviorSpec(check_sensors(tuple(sensor for sensor, _ in sensors)), actions)
        stated = "" if "behavior" in header.singles else self._path.stem
        behavior = csv_columns.from_text(self._names.get("behavior", stated))
        if not (self.is_own and "action_bounds" in self._names):
            return Description(spec, behavior)
        pairs = (each.split()[1::2] for each in self._names["action_bounds"].split("/"))
        provenance = {"action_bounds": [list(map(float, pair)) for pair in pairs]}
        if not (about := Description(spec, behavior, provenance, is_native=True)).has_own_units:
            raise FormatError("action_bounds needs 'from LOW to HIGH' for each continuous action")
        return about

    def _stretches(self) -> Iterator[Array]:
        """The rows of each episode, in order."""
        rows = np.arange(len(self._lines))
        steps = self._single(rows, "step")
        has_steps = "step" in self._header.singles
        if has_steps:
            self._cells(rows, [self._header.singles["step"]])
        if self._episode_of_row:
            labels = list(self._episode_numbers)
            are_numbers = all(label.isdecimal() and len(label) < 19 for label in labels)
            episodes = np.array([*map(int, labels)] if are_numbers else range(len(labels)))[
                self._episode_of_row
            ]
            rows = np.lexsort((steps, episodes))
            begins = np.diff(episodes[rows]) != 0
        else:
            ends = np.isin(self._lines, list(self._stated_endings)) | ~self._acts
            for name in _FLAG_COLUMNS:
                ends |= self._single(rows, name) != 0
            begins = (ends[:-1] & self._acts[1:]) | (np.diff(steps) < 0)
        if has_steps:
            for index in np.flatnonzero((np.diff(steps[rows]) != 1) & ~begins)[:1]:
                before, after = rows[index : index + 2]
                raise FormatError(
                    f"step {steps[after]:g} in line {self._lines[after]} follows step "
                    f"{steps[before]:g} of its episode; restore or remove rows so that steps count "
                    "up by one, or remove the column 'step'"
                )
        yield from np.split(rows, np.flatnonzero(begins) + 1)

    def episodes(self) -> Iterator[Episode]:
        has_warned = False
        for rows in self._stretches():
            steps = rows if self._acts[rows[-1]] else rows[:-1]
            if not len(steps):
                continue
            if len(steps) == len(rows) and not has_warned:
                exchange.warn_of_missing_finals(self._path)
                has_warned = True
            yield self._episode(steps, rows[-1])

    def _episode(self, steps: Array, final: int) -> Episode:
        spec, rows = self.about.spec, np.append(steps, final)
        observations = [
            self._cells(rows, columns).astype(np.float32).reshape(len(rows), *sensor.shape)
            for sensor, columns in zip(spec.observation_specs, self._sensor_columns, strict=True)
        ]
        masks = np.ones((len(steps), spec.action_spec.mask_size), bool)
        masks[:, list(self._mask_columns)] = self._cells(steps, list(self._mask_columns.values()))
        stated = [self._stated_endings.get(line) for line in self._lines[rows[-2:]].tolist()]
        flags = (bool(self._single(rows[-2:], name).any()) for name in _FLAG_COLUMNS)
        return exchange.make_episode(
            spec,
            observations,
            ActionBuffers(
                self.about.from_stored(self._cells(steps, self._continuous)), self._choices(steps)
            ),
            stated[1] or stated[0] or exchange.ending_of(*flags),
            self._single(steps, "reward"),
            masks,
            self._single(steps, "group_reward"),
        )
