"""Opens a recording's file: a new one, or an earlier one that is to go on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demotools.episode import Ending
from demotools.errors import DemotoolsError
from demotools.fitting import require_fit
from demotools.format.columns import decode_columns
from demotools.format.demo_file import DemoFile, blaming
from demotools.format.framing import delimited
from demotools.format.image_order import ImageOrders
from demotools.format.images import default_mapping
from demotools.format.records import mark_ending
from demotools.format.specs import StoredSensor, brain_parameters
from demotools.format.writer import Counts, LiveWriter
from demotools.spec import BehaviorSpec

_APART = "Record to a new file; `demotools merge` joins those that fit."


@dataclass(frozen=True)
class DemoHeader:
    """What is about to be recorded."""

    behavior: str
    spec: BehaviorSpec
    are_png: list[bool]
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Output:
    path: Path
    force: bool = False
    append: bool = False
    drops_partial_record: bool = False  # For a file that only we write, and that a kill cut short.

    def open(self, header: DemoHeader) -> LiveWriter:
        if self.append and self.path.exists() and len((file := DemoFile.open(self.path)).frames):
            if file.frames.leftover_bytes and not self.drops_partial_record:
                raise DemotoolsError(
                    f"{file.path} is cut short. Append to its copy from `demotools repair`."
                )
            _require_appendable(ImageOrders([self.path]).settled(file), header)
            return LiveWriter(self.path, file.header.brain, True, _records_of(file))
        brain = brain_parameters(header.behavior, header.spec.action_spec, header.provenance)
        return LiveWriter(self.path, brain, self.force or self.append)


def _require_appendable(file: DemoFile, header: DemoHeader) -> None:
    require_fit(file.spec, str(file.path), header.spec, "the environment", _APART)
    stored = zip(file.sensors, header.are_png, strict=True)
    if file.layout != "next" or not all(_is_stored_our_way(*pair) for pair in stored):
        raise DemotoolsError(f"{file.path} stores its actions or images in another way. {_APART}")


def _is_stored_our_way(sensor: StoredSensor, is_png: bool) -> bool:
    if not is_png:
        return not (sensor.is_png or sensor.has_hwc_floats or sensor.is_order_unknown)
    ours = StoredSensor(sensor.spec, True, False, tuple(default_mapping(sensor.spec.shape[0])))
    return sensor.is_png and sensor.kept_mapping == ours.kept_mapping


def _records_of(file: DemoFile) -> tuple[list[bytes | memoryview], Counts]:
    with blaming(file.path):
        columns = decode_columns(file, keep_sensors=False)
    last = file.pair(len(file.frames) - 1)
    if not last.agent_info.done:  # Or its episode would run on into the next one.
        mark_ending(last, Ending.UNFINISHED)
    ends = [file.header.size, *file.frames.ends[-2:-1]]
    blocks = [
        memoryview(file.data[:])[ends[0] : ends[-1]],
        memoryview(delimited(last.SerializeToString())),
    ]
    done = int(columns.done[:-1].sum()) + 1
    return list(blocks), Counts(len(file.frames), done, float(columns.rewards.sum(dtype=float)))
