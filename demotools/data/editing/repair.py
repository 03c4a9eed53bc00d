"""`repair`: a clean file from what is whole in an unclosed, cut or damaged one."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from demotools.data.editing.catalog import describe_output
from demotools.data.loading import read_steps
from demotools.episode import Ending
from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, require_free
from demotools.format import framing, legacy
from demotools.format.demo_file import (
    ActionLayout,
    DemoFile,
    holds_action,
    read_recording,
    require_layout,
)
from demotools.format.generated import demo_pb2 as pb
from demotools.format.limits import FormatError
from demotools.format.records import mark_ending
from demotools.format.recovery import Found, Pair, Scanner
from demotools.format.specs import brain_parameters, checked_action_spec, read_action_spec
from demotools.format.transcode import has_whole_action, zero_action
from demotools.format.writer import file_name_for_header, write_messages
from demotools.spec import ActionSpec

_RECORDS_SAMPLED = 200


def repair(
    path: StrPath,
    output: StrPath,
    *,
    like: StrPath | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Copy the whole records of a damaged file to a new one, under a true header.

    Args:
        path: The damaged .demo file.
        output: The .demo file to write.
        like: A sound recording of the same agent, whose header stands in for a lost one.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        force: Replace an existing output.

    Returns:
        The new file's counts, the byte ranges that were "lost", and "notes" on what was done.
    """
    require_layout(actions)
    source, target = Path(path), Path(output)
    require_free([target], [source, *([Path(like)] if like else [])], force)
    damaged = _Damaged(source, DemoFile.open(Path(like), streamed=True) if like else None, actions)
    with atomic_output(target) as scratch:
        with scratch.open("wb") as file:
            write_messages(file, damaged.meta, damaged.brain, damaged.pairs())
        try:
            demos, _ = read_steps(DemoFile.open(scratch, streamed=True), keep_sensors=False)
        except DemotoolsError as error:
            raise _hopeless(source, f"what is left is unreadable too ({error.__cause__})") from None
    return describe_output(target, demos.returns.tolist(), demos.steps) | {
        "records": len(damaged.records),
        "lost": damaged.lost,
        "notes": damaged.notes,
    }


def _hopeless(path: Path, cause: str) -> DemotoolsError:
    return DemotoolsError(
        f"{path} cannot be repaired: {cause}. Check that it is a .demo file, or restore it from "
        "a copy."
    )


class _Damaged:
    def __init__(self, path: Path, like: DemoFile | None, actions: ActionLayout | None) -> None:
        self.path, self.data = path, read_recording(path, streamed=True)
        self.notes: list[str] = []
        meta, brain, self._start = self._salvage_header()
        self._scanner = Scanner(self.data, self._bare_cameras(like.header.brain if like else brain))
        self.records = self._scanner.whole_records(self._start)
        if not self.records and (brain is None or meta is None):
            raise _hopeless(path, "it has neither a header nor a whole record")

        self.meta = pb.DemonstrationMetaProto(
            demonstration_name=meta.demonstration_name if meta else file_name_for_header(path)
        )
        if meta is None:
            self.notes.append("The header's name and counts were damaged, and are written anew.")
        elif meta.number_steps != len(self.records):
            self.notes.append(
                f"The header counted {meta.number_steps:,} records, and {len(self.records):,} are "
                "whole."
            )
        self.brain = self._choose_brain(brain, like)
        self._actions = read_action_spec(self.brain)

        end = self.records[-1].end if self.records else self._start
        has_trailer = framing.is_trailer(self.data[end : end + framing.LONGEST_TRAILER + 1], meta)
        self._end = end if has_trailer else len(self.data)
        is_same = self.records and not has_trailer and not holds_action(self._pair(-1))
        self._layout = actions or ("same" if is_same else "next")

    def _pair(self, index: int) -> Pair:
        return self._scanner.pair(self.records[index].position)

    def _salvage_header(
        self,
    ) -> tuple[pb.DemonstrationMetaProto | None, pb.BrainParametersProto | None, int]:
        meta, brain, start = None, None, 0
        with suppress(FormatError):
            meta = framing.read_meta(self.data)
        with suppress(FormatError):
            candidate, end = framing.read_brain(self.data)
            read_action_spec(candidate)
            brain, start = candidate, end
        return meta, brain, start

    def _bare_cameras(self, brain: pb.BrainParametersProto | None) -> list[bool] | None:
        start, end = framing.payload_range(self.data, self._start)
        with suppress(FormatError, DecodeError):
            if (
                brain
                and self._start
                and end <= len(self.data)
                and legacy.is_bare(self.data, start, end)
            ):
                return legacy.grey_cameras(brain)
        return None

    def _choose_brain(
        self, stored_brain: pb.BrainParametersProto | None, like: DemoFile | None
    ) -> pb.BrainParametersProto:
        if like:
            if not self._suits(like.spec.action_spec):
                raise DemotoolsError(
                    f"The records of {self.path} do not hold the actions of {like.path} "
                    f"({like.spec.action_spec.describe()}). Name a recording of the same agent."
                )
            self.notes.append(f"The behavior's name and actions were taken from {like.path}.")
            return like.header.brain
        if stored_brain is not None and self._suits(read_action_spec(stored_brain)):
            return stored_brain
        try:
            guess = self._guess_actions()
        except FormatError as error:
            raise _hopeless(self.path, str(error)) from None
        self.notes.append(
            f"The behavior's name and actions were lost, and {guess.describe()} is a guess from "
            "the records. To be sure, pass --like with a sound recording of the same agent."
        )
        return brain_parameters(self.meta.demonstration_name, guess)

    def _suits(self, spec: ActionSpec) -> bool:
        stride = len(self.records) // _RECORDS_SAMPLED + 1
        acting = [*filter(holds_action, map(self._pair, range(0, len(self.records), stride)))]
        fitting = sum(has_whole_action(pair.action_info, spec) for pair in acting)
        return not acting or (spec != ActionSpec() and 2 * fitting > len(acting))

    def _guess_actions(self) -> ActionSpec:
        """The usual number of values, and in each branch the highest choice that was made."""
        by_shape: dict[tuple[int, int], list[list[int]]] = {}
        old, mask_sizes = [], Counter[int]()
        for pair in filter(holds_action, map(self._pair, range(len(self.records)))):
            action = pair.action_info
            mask_sizes[len(pair.agent_info.action_mask)] += 1
            if action.continuous_actions or action.discrete_actions:
                shape = len(action.continuous_actions), len(action.discrete_actions)
                by_shape.setdefault(shape, []).append(action.discrete_actions[:])
            else:
                old.append(action.vector_actions_deprecated[:])
        if by_shape:
            (continuous, _), rows = max(by_shape.items(), key=lambda item: len(item[1]))
        elif old:  # One list of floats held either kind.
            ((width, _),) = Counter(map(len, old)).most_common(1)
            values = np.array([row for row in old if len(row) == width])
            is_discrete = ((values == values.round()) & (values >= 0) & (values < 2**31)).all()
            continuous, rows = (0, values.astype(int).tolist()) if is_discrete else (width, [[]])
        else:
            raise FormatError("no record holds an action")
        branches = [max(int(highest), 0) + 1 for highest in np.max(rows, axis=0)]
        if len(branches) == 1:
            branches = [max(branches[0], mask_sizes.most_common(1)[0][0])]
        return checked_action_spec(continuous, tuple(branches))

    @property
    def lost(self) -> list[dict[str, int]]:
        """Each stretch of bytes that holds no whole record, and the new record that follows it."""
        ends = [self._start, *(each.end for each in self.records)]
        starts = [*(each.position for each in self.records), self._end]
        return [
            {"byte": end, "bytes": start - end, "before_record": index}
            for index, (end, start) in enumerate(zip(ends, starts, strict=True))
            if start > end
        ]

    def pairs(self) -> Iterator[Pair]:
        """An episode ends as unfinished at a gap, so that no step leaps across it."""
        held: Pair | None = None
        before = Found(0, 0, 0)
        for found in self.records:
            pair = self._scanner.pair(found.position)
            acts = has_whole_action(pair.action_info, self._actions)
            if held is not None:
                if self._layout == "same":
                    is_step = has_whole_action(held.action_info, self._actions)
                else:
                    is_step = acts
                if not held.agent_info.done and not (is_step and found.position == before.end):
                    mark_ending(held, Ending.UNFINISHED)
                yield held
            held, before = pair, found
        if held is not None:  # The last record tells readers the layout.
            if self._layout == "same":
                held.ClearField("action_info")
            elif not holds_action(held):
                held.action_info.CopyFrom(zero_action(self._actions))
            yield held
