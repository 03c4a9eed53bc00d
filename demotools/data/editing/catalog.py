"""The episodes of some files, known by their records, so that they can be copied to a new file.

The inputs are streamed. Records pass through as messages, so whatever is not
changed on purpose (PNG bytes, names, unknown fields) arrives as it was.
"""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations, fingerprint_of
from demotools.data.loading import (
    Recordings,
    as_records,
    files_among,
    find_recordings,
    names_of,
    read_steps,
)
from demotools.data.summary import statistics
from demotools.episode import ActedBy, Ending, Mark, shared_provenance
from demotools.errors import DemotoolsError
from demotools.files import atomic_outputs, require_free
from demotools.fitting import sensor_order
from demotools.format import transcode
from demotools.format.demo_file import ActionLayout, DemoFile, blaming, require_layout
from demotools.format.generated import demo_pb2 as pb
from demotools.format.image_order import ImageOrders
from demotools.format.reader import KEEP_APART, open_whole_records
from demotools.format.records import mark_ending
from demotools.format.specs import ImageOrder, StoredSensor, state_order
from demotools.format.writer import write_messages
from demotools.progress import progress_bar
from demotools.spec import Array, SensorKind

logger = logging.getLogger(__name__)

Pair = pb.AgentInfoActionPairProto
Change = Callable[[Pair], None]


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    layout: ActionLayout
    sensors: tuple[StoredSensor, ...]
    order: list[int]  # Its index of each of the catalog's sensors.
    in_memory: DemoFile | None

    def open(self) -> DemoFile:
        file = self.in_memory or DemoFile.open(self.path, streamed=True)
        return replace(file, sensors=self.sensors)

    def stored(self, index: int) -> StoredSensor:
        """How it stores this sensor of the catalog."""
        return self.sensors[self.order[index]]


@dataclass(frozen=True, eq=False)
class Entry:
    """One episode, or the steps that remain of it."""

    source: Source
    first_record: int
    records: Array  # Per step, the record of its observation.
    rewards: Array  # Per step, with the group's.
    ending: Ending
    mark: Mark
    index: int  # Among the input's episodes, of which some may have no step left.

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum(dtype=np.float64))


class Catalog:
    """`kept_steps`, if given, says for one file's steps which of them to keep."""

    def __init__(
        self,
        path: Recordings,
        outputs: Iterable[Path],
        force: bool,
        actions: ActionLayout | None = None,
        kept_steps: Callable[[Demonstrations], Array] | None = None,
        image_order: ImageOrder | None = None,
    ) -> None:
        require_layout(actions)
        found = find_recordings(path)
        names, files = names_of(found), files_among(found)
        self.label = str(names[0]) + " and the other inputs" * (len(names) > 1)
        require_free(outputs, files, force)
        self.entries: list[Entry] = []
        self.input_lengths: list[int] = []
        self._input_returns: list[float] = []
        self.has_agent_steps = False
        self.sources: list[Source] = []
        orders = ImageOrders(files, image_order)
        for each, name in zip(found, names, strict=True):
            if isinstance(each, Path):
                file = orders.settled(open_whole_records(each, streamed=True))
                self._add(file, actions, kept_steps)
            else:
                self._add(as_records(each, name), None, kept_steps, is_in_memory=True)
        if not self.sources:
            raise DemotoolsError(f"There is no step in {self.label}. Name another recording.")
        layouts = {source.layout for source in self.sources}
        self.layout: ActionLayout = "same" if layouts == {"same"} else "next"
        self.channels_first = False  # Whether to restate images that agree with each other too.

    @property
    def input_episodes(self) -> int:
        return len(self.input_lengths)

    def _add(
        self,
        file: DemoFile,
        actions: ActionLayout | None,
        kept_steps: Callable[[Demonstrations], Array] | None,
        is_in_memory: bool = False,
    ) -> None:
        demos, starts_step = read_steps(file, actions, keep_sensors=kept_steps is not None)
        records = np.flatnonzero(starts_step)
        if not demos.steps:
            return
        order = list(range(len(file.sensors)))
        if self.sources:
            order = self._reconcile(file)
        else:
            self.spec, self.behavior, self.provenance = file.spec, file.behavior, file.provenance
            self.meta, self.brain = file.header.meta, file.header.brain
        source = Source(
            file.path, actions or file.layout, file.sensors, order, file if is_in_memory else None
        )
        self.sources.append(source)
        self.has_agent_steps |= bool((demos.acted_by == ActedBy.AGENT).any())
        rewards = demos.total_rewards
        is_kept = kept_steps(demos) if kept_steps else np.ones(demos.steps, bool)
        episodes = zip(demos.first_steps, demos.lengths, demos.endings, demos.marks, strict=True)
        for index, (first, length, ending, mark) in enumerate(episodes, self.input_episodes):
            if len(steps := first + np.flatnonzero(is_kept[first : first + length])):
                kept = records[steps], rewards[steps]
                self.entries.append(Entry(source, records[first], *kept, ending, mark, index))
        self.input_lengths += demos.lengths.tolist()
        self._input_returns += demos.returns.tolist()

    def require_fingerprint(self, fingerprint: str | None) -> None:
        """A command from a report names episodes by their numbers at that time."""
        if fingerprint and fingerprint != fingerprint_of(self.input_lengths, self._input_returns):
            raise DemotoolsError(
                f"The episodes of {self.label} have changed since this command was made, so its "
                "numbers may mean others. Write the report again with `demotools inspect --html`."
            )

    def checksums(self) -> Array:
        """One for each of the input's episodes."""
        parts = (
            read_steps(each.open(), each.layout)[0].with_sensors(each.order)
            for each in self.sources
        )
        return np.concatenate([part.checksums for part in parts])

    def _reconcile(self, file: DemoFile) -> list[int]:
        """Returns the file's index of each of the catalog's sensors."""
        first = self.sources[0].path
        order = sensor_order(file.spec, str(file.path), self.spec, str(first), KEEP_APART)
        if file.behavior != self.behavior:
            logger.warning(
                f"{file.path} is of the behavior '{file.behavior}'. The output takes the name "
                f"'{self.behavior}' from {first}."
            )
        if file.provenance != self.provenance:
            self.restate(shared_provenance([self.provenance, file.provenance]))
        return order

    def restate(self, provenance: dict[str, Any]) -> None:
        """Give the output another provenance."""
        self.provenance = provenance
        self.brain.provenance_json = json.dumps(provenance) if provenance else ""

    def write(
        self, output: Path, entries: Sequence[Entry], change: Change | None = None
    ) -> dict[str, Any]:
        """Write these episodes, and say what the new file holds."""
        return self.write_all({output: entries}, change)[0]

    def write_all(
        self, outputs: Mapping[Path, Sequence[Entry]], change: Change | None = None
    ) -> list[dict[str, Any]]:
        meta = deepcopy(self.meta)
        meta.number_episodes = 0  # To be counted anew.
        with atomic_outputs() as scratch_for:
            for output, entries in outputs.items():
                with scratch_for(output).open("wb") as file:
                    write_messages(file, meta, self.brain, self._pairs(entries, change))
        return [self._described(output, entries) for output, entries in outputs.items()]

    def _described(self, output: Path, entries: Sequence[Entry]) -> dict[str, Any]:
        return describe_output(
            output,
            [entry.total_reward for entry in entries],
            sum(len(entry.records) for entry in entries),
        ) | {"input_episodes": self.input_episodes, "input_steps": sum(self.input_lengths)}

    def _pairs(self, entries: Sequence[Entry], change: Change | None) -> Iterator[Pair]:
        total = sum(len(entry.records) + 1 for entry in entries)
        with progress_bar("Writing", total, "record") as bar:
            for source, group in groupby(entries, lambda entry: entry.source):
                changes = [self._aligner(source), *([change] if change else [])]
                for pair in self._pairs_of(source, group, entries[-1], changes):
                    yield pair
                    bar.update()

    def _pairs_of(
        self, source: Source, entries: Iterable[Entry], last: Entry, changes: list[Change]
    ) -> Iterator[Pair]:
        file = source.open()
        with blaming(source.path):
            for entry in entries:
                for pair in self._episode(file, entry, entry is last):
                    for change in changes:
                        change(pair)
                    yield pair

    def _episode(self, file: DemoFile, entry: Entry, ends_file: bool) -> Iterator[Pair]:
        steps: list[int] = entry.records.tolist()
        for before, record in zip([None, *steps], [*steps, steps[-1] + 1], strict=True):
            pair, is_final = file.pair(record), record > steps[-1]
            info = pair.agent_info
            if before is None and record != entry.first_record:
                info.reward = info.group_reward = info.acted_by = 0
            elif before is not None and before + 1 != record:
                outcome = file.pair(before + 1).agent_info
                info.reward, info.group_reward = outcome.reward, outcome.group_reward
                info.acted_by = outcome.acted_by

            holder = self._action_record(entry, before, record)
            if self.layout == "same" and is_final and ends_file:
                pair.ClearField("action_info")  # The mark by which readers know this layout.
            elif holder is None:
                pair.action_info.CopyFrom(transcode.zero_action(self.spec.action_spec))
            elif holder != record:
                pair.action_info.CopyFrom(file.pair(holder).action_info)
            elif is_final and not pair.HasField("action_info"):
                pair.action_info.CopyFrom(file.pair(record - 1).action_info)

            is_open_tail = ends_file and entry.ending is Ending.UNFINISHED
            if is_final and not info.done and not is_open_tail:
                mark_ending(pair, entry.ending)
            if is_final:
                info.mark = entry.mark
            yield pair

    def _action_record(self, entry: Entry, before: int | None, record: int) -> int | None:
        """The input record whose action the output has beside this observation, if any."""
        is_late = entry.source.layout == "next"
        if self.layout == "same":  # A final record repeats the last action.
            return record + 1 if is_late and record <= entry.records[-1] else record
        if before is None:
            return record if is_late and record == entry.first_record else None
        return before + 1 if is_late else before

    def _aligner(self, source: Source) -> Change:
        """Readers take a sensor's storage from the first record, so all inputs must share one."""
        relaid, recoded, stated = [], [], {}
        for place, index in enumerate(source.order):
            if (sensor := source.sensors[index]).spec.kind is SensorKind.IMAGE:
                ways = [each.stored(place) for each in self.sources]
                layouts = {(way.channels_last, way.order) for way in ways}
                if len({(way.is_png, way.kept_mapping) for way in ways}) > 1:
                    recoded.append((index, all(way.is_png for way in ways)))
                elif len(layouts) > 1 or (self.channels_first and sensor.channels_last):
                    relaid.append(index)
                elif sensor.order:  # A part of a file may no longer show the order.
                    stated[index] = sensor.order
        if relaid or recoded:
            source.open().require_image_order()
        is_reordered = source.order != sorted(source.order)

        def align(pair: Pair) -> None:
            observations = pair.agent_info.observations
            for index in relaid:
                transcode.make_channels_first(observations[index], source.sensors[index])
            for index, as_png in recoded:
                transcode.store_plainly(observations[index], source.sensors[index], as_png)
            for index, order in stated.items():
                state_order(observations[index], order)
            if is_reordered:
                observations.extend([observations[index] for index in source.order])
                del observations[: len(source.order)]

        return align


def describe_output(path: Path, returns: Sequence[float], steps: int) -> dict[str, Any]:
    mean = statistics(np.array(returns))["mean"]
    return {"path": str(path), "episodes": len(returns), "steps": steps, "mean_return": mean}
