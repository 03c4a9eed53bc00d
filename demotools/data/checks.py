"""What can be wrong with the steps of a recording that loads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demotools.data.commands import SHELL, editing_command
from demotools.data.demonstrations import Demonstrations
from demotools.data.idle import (
    equal_to_next,
    frozen_steps,
    idle_steps,
    long_idle_stretches,
)
from demotools.data.layout_evidence import suggests_other_layout
from demotools.data.text import counted, index_ranges
from demotools.format.demo_file import ActionLayout, DemoFile
from demotools.format.images import PngFrames
from demotools.format.transcode import action_values
from demotools.spec import Array

_ENOUGH_TO_CALL_CONSTANT = 10  # Steps.
_MAX_LISTED = 12
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning"]
    code: str
    message: str
    remedy: str
    record: int | None = None  # The first that is affected, counted from 0.
    count: int = 1


class StepChecks:
    def __init__(
        self, file: DemoFile, layout: ActionLayout, demos: Demonstrations, starts_step: Array
    ) -> None:
        self._file, self._layout, self._demos = file, layout, demos
        self._records = records = np.flatnonzero(starts_step)  # Of each step's observation.
        self._action_records = records + (layout == "next")
        self._record_of_row = np.empty(demos.steps + len(demos.lengths), np.int64)
        self._record_of_row[demos.observation_rows] = records
        self._record_of_row[demos.observation_rows + 1] = records + 1

    def findings(self) -> Iterator[Finding]:
        yield from self._not_finite()
        yield from self._damaged_frames()
        yield from self._unusable_actions()
        if self._demos.steps >= _ENOUGH_TO_CALL_CONSTANT:
            yield from self._constant_actions()
            yield from self._dead_sensors()
        yield from self._idle_stretches()
        yield from self._other_layout()

    def _drop(self, records: Array) -> str:
        """The command that leaves out the episodes of these records."""
        firsts = self._records[self._demos.first_steps]
        episodes = np.unique(np.searchsorted(firsts, records, "right") - 1).tolist()
        if len(episodes) > _MAX_LISTED or len(episodes) == len(firsts):
            return "correct the agent's code, and record again"
        drop = self._command("select", "selected", "--drop", index_ranges(episodes, ","))
        return f"leave them out with {drop}"

    def _command(self, name: str, suffix: str, *flags: str) -> str:
        return f"`{editing_command(name, suffix, [self._file.path], [], flags)[SHELL]}`"

    def _not_finite(self) -> Iterator[Finding]:
        demos = self._demos
        columns = [
            (f"Sensor {index}", column, self._record_of_row)
            for index, column in enumerate(demos.observations)
            if isinstance(column, np.ndarray)
        ]
        columns += [
            ("A continuous action", demos.actions.continuous, self._action_records),
            ("The reward", demos.rewards, self._records + 1),
            ("The group reward", demos.group_rewards, self._records + 1),
        ]
        for what, values, records in columns:
            is_finite = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
            if len(bad := records[~is_finite]):
                message = f"{what} is NaN or infinite in {_counted(bad, 'record')}."
                remedy = f"Find the division by zero or the missing object; {self._drop(bad)}."
                yield Finding("error", "nan", message, remedy, int(bad[0]), len(bad))

    def _damaged_frames(self) -> Iterator[Finding]:
        for index, column in enumerate(self._demos.observations):
            if isinstance(column, PngFrames) and len(rows := column.damaged_rows()):
                bad = self._record_of_row[rows]
                message = f"Sensor {index} has a damaged PNG in {_counted(bad, 'record')}."
                remedy = "Run `demotools repair`, which leaves those records out."
                yield Finding("error", "damaged-frame", message, remedy, int(bad[0]), len(bad))

    def _unusable_actions(self) -> Iterator[Finding]:
        spec, actions = self._demos.spec.action_spec, self._demos.actions
        exists = spec.in_range(actions.discrete)
        is_masked = exists & ~spec.allowed(actions.discrete, self._demos.action_masks)
        for branch, size in enumerate(spec.discrete_branches):
            if len(bad := self._action_records[~exists[:, branch]]):
                values = _listed(np.unique(actions.discrete[~exists[:, branch], branch]))
                yield Finding(
                    "error",
                    "out-of-range",
                    f"Branch {branch} has the choices 0 to {size - 1}, but {values} in "
                    f"{_counted(bad, 'record')}.",
                    "Training skips those labels. Make Heuristic() and the branch's size agree, "
                    "and record again.",
                    int(bad[0]),
                    len(bad),
                )
            if len(bad := self._action_records[is_masked[:, branch]]):
                yield Finding(
                    "warning",
                    "masked",
                    f"Branch {branch} has a choice that its mask forbids in "
                    f"{_counted(bad, 'record')}.",
                    "Training skips those labels. Make Heuristic() obey the mask, as a policy "
                    "must.",
                    int(bad[0]),
                    len(bad),
                )
        sizes = np.where(np.isfinite(actions.continuous), np.abs(actions.continuous), 0)
        if len(bad := self._action_records[(sizes > 1 + _ROUNDING).any(axis=1)]):
            factors = ",".join(f"{1 / max(size, 1):.4g}" for size in sizes.max(axis=0))
            yield Finding(
                "warning",
                "out-of-range",
                f"Continuous actions leave [-1, 1] in {_counted(bad, 'record')}, by as much as "
                f"{sizes.max():.4g} from 0.",
                "Training clips them. If the game does not, use "
                f"{self._command('edit', 'scaled', '--scale-actions', factors)}, and have the "
                "game divide by the same factors.",
                int(bad[0]),
                len(bad),
            )

    def _constant_actions(self) -> Iterator[Finding]:
        actions = self._demos.actions
        has_choice = np.array(self._demos.spec.action_spec.discrete_branches) > 1
        for what, values, could_vary in [
            ("Continuous action", actions.continuous, True),
            ("Branch", actions.discrete, has_choice),
        ]:
            if len(constant := np.flatnonzero((values == values[0]).all(axis=0) & could_vary)):
                yield Finding(
                    "warning",
                    "constant-action",
                    f"{what} {_listed(constant)}: always {_listed(values[0, constant])}, "
                    "so a clone will never do otherwise.",
                    "If that is not meant, check that Heuristic() sets it, and record again.",
                    int(self._action_records[0]),
                    self._demos.steps,
                )

    def _dead_sensors(self) -> Iterator[Finding]:
        rows = np.arange(len(self._record_of_row) - 1)
        for index, sensor in enumerate(self._demos.spec.observation_specs):
            column = self._demos.observations[index]
            if sensor.size and all(equal_to_next(column, part).all() for part in (rows[:64], rows)):
                yield Finding(
                    "warning",
                    "dead-sensor",
                    f"Sensor {index} ({sensor.name or sensor.describe()}) never changes.",
                    "Check that it is attached and updated, or remove it with "
                    f"{self._command('edit', 'edited', '--drop-sensor', str(index))}.",
                    int(self._records[0]),
                    len(self._record_of_row),
                )

    def _idle_stretches(self) -> Iterator[Finding]:
        firsts, lengths = long_idle_stretches(self._demos, frozen_steps(self._demos))
        if len(firsts):
            yield Finding(
                "warning",
                "idle",
                "Every action is 0 for many steps on end, "
                f"{_counted(firsts, 'time')}; the longest idle stretch is "
                f"{lengths.max():,} steps.",
                "A clone may learn to stand still. Remove the idle steps that can go with "
                f"{self._command('edit', 'trimmed', '--trim-idle')}.",
                int(self._records[firsts[0]]),
                len(firsts),
            )

    def _other_layout(self) -> Iterator[Finding]:
        if self._opens_with_placeholders() or not suggests_other_layout(self._demos, self._layout):
            return
        other = "same" if self._layout == "next" else "next"
        yield Finding(
            "warning",
            "action-layout",
            f"Each action was taken from the {self._layout} record, but the {other} record's "
            "action explains much better how the observations change.",
            f"If the file has that layout, pass `--actions {other}`. A game whose actions take "
            "effect one step later or sooner looks the same, and needs nothing.",
            int(self._records[0]),
            self._demos.steps,
        )

    def _opens_with_placeholders(self) -> bool:
        """Zeros in each episode's first record, where they are rare, show Unity's layout."""
        firsts = self._records[self._demos.first_steps][:50].tolist()
        spec = self._demos.spec.action_spec
        stored = (action_values(self._file.pair(first).action_info, spec) for first in firsts)
        by_chance = float(idle_steps(self._demos).mean()) ** len(firsts)
        all_zero = not any(any(part) for parts in stored for part in parts)
        return self._layout == "next" and all_zero and len(firsts) > 2 and by_chance < 1e-3


def _counted(items: Array, noun: str) -> str:
    return counted(len(items), noun)


def _listed(values: Array) -> str:
    shown = ", ".join(f"{value:g}" for value in values[:_MAX_LISTED].tolist())
    return shown + " and more" * (len(values) > _MAX_LISTED)
