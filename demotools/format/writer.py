"""Writing .demo files as Unity does: api_version 1, true counts, and the trailer."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from io import BufferedIOBase, FileIO
from pathlib import Path

from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, refuse_overwrite
from demotools.format.demo_file import holds_action
from demotools.format.framing import API_VERSION, META_SLOT_BYTES, delimited, fit_meta
from demotools.format.generated import demo_pb2 as pb

_NAME_CHARACTERS = 16


@dataclass
class Counts:
    """What a header says of the records."""

    records: int = 0
    done_records: int = 0
    total_reward: float = 0.0

    def add(self, info: pb.AgentInfoProto) -> None:
        self.records += 1
        self.done_records += info.done
        self.total_reward += info.reward

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.records + other.records,
            self.done_records + other.done_records,
            self.total_reward + other.total_reward,
        )

    def meta(self, name: str) -> pb.DemonstrationMetaProto:
        episodes = self.done_records + 1  # Unity's count, which its inspector expects.
        return pb.DemonstrationMetaProto(
            api_version=API_VERSION,
            demonstration_name=name,
            number_steps=self.records,
            number_episodes=episodes,
            mean_reward=self.total_reward / episodes,
        )


def file_name_for_header(path: Path) -> str:
    return path.stem.encode(errors="replace").decode()[:_NAME_CHARACTERS]


def _meta_slot(meta: bytes) -> bytes:
    return delimited(meta).ljust(META_SLOT_BYTES, b"\0")


def _unknown_fields(meta: pb.DemonstrationMetaProto) -> bytes:
    rest = deepcopy(meta)
    for field, _ in meta.ListFields():
        rest.ClearField(field.name)
    return rest.SerializeToString()


def write_demo(
    path: StrPath,
    meta: pb.DemonstrationMetaProto,
    brain_parameters: pb.BrainParametersProto,
    pairs: Iterable[pb.AgentInfoActionPairProto],
) -> None:
    """Write raw records. The counts in the header that readers rely on are set to the truth.

    Args:
        path: The file to write, which is replaced atomically.
        meta: The header. Its counts are filled in if it has none.
        brain_parameters: The behavior's name and actions.
        pairs: The records. Record t should hold the action of step t-1.
    """
    with atomic_output(Path(path)) as scratch, scratch.open("wb") as file:
        write_messages(file, meta, brain_parameters, pairs)


def write_messages(
    file: BufferedIOBase,
    meta: pb.DemonstrationMetaProto,
    brain_parameters: pb.BrainParametersProto,
    pairs: Iterable[pb.AgentInfoActionPairProto],
) -> None:
    counts, last = Counts(), None
    file.write(bytes(META_SLOT_BYTES) + delimited(brain_parameters.SerializeToString()))
    for last in pairs:
        file.write(delimited(last.SerializeToString()))
        counts.add(last.agent_info)
    written = counts.meta(meta.demonstration_name)
    if meta.number_episodes > 0:
        written.number_episodes, written.mean_reward = meta.number_episodes, meta.mean_reward
    serialized = fit_meta(written)
    unknown = _unknown_fields(meta)
    if len(serialized + unknown) < META_SLOT_BYTES:
        serialized += unknown
    # Records in the same-record layout are known by having no last action and no trailer.
    if last is None or holds_action(last):
        file.write(serialized)
    file.seek(0)
    file.write(_meta_slot(serialized))


class LiveWriter:
    """Appends whole episodes to a file that is valid after each of them."""

    def __init__(
        self,
        path: Path,
        brain: pb.BrainParametersProto,
        force: bool = False,
        earlier: tuple[Sequence[bytes | memoryview], Counts] | None = None,
    ) -> None:
        """`earlier` are framed records to begin with."""
        refuse_overwrite(path, force)
        self.path = path
        self._brain = brain
        self._name = file_name_for_header(path)
        self._earlier, self._counts = earlier or ((), Counts())
        self._size = 0
        # The file being replaced stays until there is an episode to replace it with.
        self._file = None if path.exists() else self._create()

    def _create(self) -> FileIO:
        header = _meta_slot(self._meta()) + delimited(self._brain.SerializeToString())
        with atomic_output(self.path) as scratch, scratch.open("wb") as file:
            file.writelines([header, *self._earlier])
            self._size, self._earlier = file.tell(), ()
        return self.path.open("rb+", buffering=0)

    def _meta(self) -> bytes:
        return fit_meta(self._counts.meta(self._name))

    def append(self, blocks: Iterable[bytes], counts: Counts) -> None:
        """Add framed records, or if that fails, leave the file as it was."""
        self._file = self._file or self._create()
        if counts.records:
            self._require_named(self._file)
        try:
            size = self._size
            for block in blocks:
                size = _write_at(self._file, size, block)
        except BaseException:
            self._file.truncate(self._size)
            raise
        self._size, self._counts = size, self._counts + counts
        # Kept current so that ML-Agents, which trusts the count, can read an unclosed file.
        _write_at(self._file, 0, _meta_slot(self._meta()))

    def _require_named(self, file: FileIO) -> None:
        """Writes to a file that has been replaced or deleted succeed, and are lost."""
        held = os.fstat(file.fileno())  # Some file systems count no links, even of a named file.
        if not (held.st_nlink or (self.path.exists() and os.path.samestat(held, self.path.stat()))):
            raise DemotoolsError(
                f"{self.path} was replaced or deleted while it was being recorded, so it takes no "
                "more episodes. Give each recording a file of its own."
            )

    def replace_last_record(self, old: bytes, new: bytes) -> None:
        """With one that is no shorter. Both are framed. If that fails, the old one stays."""
        assert self._file is not None
        start = self._size - len(old)
        try:
            # The bytes that need new space come first, so that a full disk changes nothing.
            _write_at(self._file, self._size, new[len(old) :])
        except BaseException:
            self._file.truncate(self._size)
            raise
        self._size = _write_at(self._file, start, new)

    def close(self) -> None:
        if self._file is None or self._file.closed:
            return
        with self._file, suppress(OSError):  # On a full disk: the file is whole without a trailer.
            self.append([self._meta()], Counts())


def _write_at(file: FileIO, position: int, data: bytes) -> int:
    file.seek(position)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    return position + len(data)
