"""One .demo file, opened as far as its spec and the places of its records."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from google.protobuf.message import DecodeError

from demotools.errors import DemotoolsError
from demotools.file_kinds import other_kind
from demotools.files import StrPath
from demotools.format import legacy
from demotools.format.file_bytes import Bytes, FileBytes
from demotools.format.framing import Frames, Header, find_frames, read_header
from demotools.format.generated.demo_pb2 import AgentInfoActionPairProto
from demotools.format.limits import FormatError
from demotools.format.specs import StoredSensor, read_action_spec, read_provenance, read_sensors
from demotools.spec import BehaviorSpec, Runtime, runtime_of_package, split_team

_LFS_POINTER = b"version https://git-lfs"

Paths = StrPath | Iterable[StrPath]

# Which record holds the action taken on an observation: the next one, or the same one.
ActionLayout = Literal["next", "same"]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))


def find_demo_files(paths: Paths) -> list[Path]:
    """The given files, and the .demo files of the given folders in order of name."""
    found = []
    for path in as_paths(paths):
        if path.is_dir():
            inside = sorted(filter(_is_demo_file, path.iterdir()))
            if not inside:
                raise DemotoolsError(
                    f"{path} holds no .demo file. Name the folder that does; subfolders are "
                    "not searched."
                )
            found += inside
        elif path.is_file():
            found.append(path)
        else:
            raise DemotoolsError(
                f"{path}: no such file or folder. A relative path starts at {Path.cwd()}."
            )
    if not found:
        raise DemotoolsError("No .demo file was named.")
    return found


def _is_demo_file(path: Path) -> bool:
    # macOS leaves "._name.demo" beside files on shared drives and in zip archives.
    return path.suffix.lower() == ".demo" and not path.name.startswith("._") and path.is_file()


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a fault in the bytes into a message about the file."""
    try:
        yield
    except FormatError as error:
        if advice := other_kind(path, "a recording"):
            raise DemotoolsError(advice) from None
        place = "" if error.record is None else f" at record {error.record}"
        raise DemotoolsError(
            f"{path} cannot be read{place}: {error}. If it is a recording, `demotools repair` "
            "saves the records that are whole."
        ) from error


def read_recording(path: Path, streamed: bool = False) -> Bytes:
    try:
        data = FileBytes(path) if streamed else path.read_bytes()
    except OSError as error:
        raise DemotoolsError(
            f"{path} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise DemotoolsError(
            f"{path} is a Git LFS pointer, not the recording. Run `git lfs pull` to fetch it."
        )
    return data


def require_layout(actions: ActionLayout | None) -> None:
    if actions not in (None, *get_args(ActionLayout)):
        raise DemotoolsError(f"actions must be 'next' or 'same', not {actions!r}.")


def holds_action(pair: AgentInfoActionPairProto) -> bool:
    action = pair.action_info
    return bool(
        action.continuous_actions or action.discrete_actions or action.vector_actions_deprecated
    )


@dataclass(frozen=True)
class DemoFile:
    path: Path
    data: Bytes  # With bare records upgraded to pairs.
    header: Header
    frames: Frames
    sensors: tuple[StoredSensor, ...] = ()

    @staticmethod
    def open(path: Path, streamed: bool = False) -> "DemoFile":
        """If `streamed`, the file must stay in place for as long as anything of it is used."""
        return DemoFile.of(path, read_recording(path, streamed))

    @staticmethod
    def of(path: Path, data: Bytes) -> "DemoFile":
        with blaming(path):
            header = read_header(data)
            read_action_spec(header.brain)
            frames = find_frames(data, header)
            if len(frames) and legacy.is_bare(data, frames.starts[0], frames.ends[0]):
                data = legacy.upgrade_records(data, header, frames)
                pairs = find_frames(data, header)
                frames = replace(frames, starts=pairs.starts, ends=pairs.ends)
            file = DemoFile(path, data, header, frames)
            if not len(frames):
                return file
            return replace(file, sensors=tuple(read_sensors(file.pair(0).agent_info)))

    @property
    def spec(self) -> BehaviorSpec:
        sensors = tuple(sensor.spec for sensor in self.sensors)
        return BehaviorSpec(sensors, read_action_spec(self.header.brain))

    @property
    def behavior(self) -> str:
        return split_team(self.header.brain.brain_name)[0]

    @property
    def layout(self) -> ActionLayout:
        """Unity's converted examples have no trailer, and no action in their last record."""
        if self.frames.has_trailer or not len(self.frames):
            return "next"
        return "next" if holds_action(self.pair(len(self.frames) - 1)) else "same"

    @property
    def provenance(self) -> dict[str, Any]:
        return read_provenance(self.header.brain)

    @property
    def is_unitys(self) -> bool:
        """Whether its header is from Unity's recorder, which names the team where we do not."""
        return "?team=" in self.header.brain.brain_name

    @property
    def unity_runtime(self) -> Runtime | None:
        """Unity's own files name no package, but one with CHW images is past 2.x.

        HWC images tell nothing, since recordings outlive an upgrade of the package.
        """
        if self.provenance:
            return runtime_of_package(self.provenance.get("unity_package"))
        images = [sensor for sensor in self.sensors if len(sensor.spec.shape) == 3]
        return "sentis" if self.is_unitys and images and not images[0].channels_last else None

    def require_image_order(self) -> None:
        """`ImageOrders` settles it where it can."""
        for index, sensor in enumerate(self.sensors):
            if sensor.is_order_unknown:
                raise DemotoolsError(
                    f"{self.path}: sensor {index} ({sensor.spec.describe()}) is uncompressed, and "
                    "its frames do not show whether they are stored as CHW or HWC. Write a copy "
                    "with `demotools edit FILE -o COPY --image-order hwc` if com.unity.ml-agents "
                    "3.0.0-exp.1 to 4.0.0 recorded it, or with `--image-order chw` for a later one."
                )

    def pair(self, index: int) -> AgentInfoActionPairProto:
        record = self.data[self.frames.starts[index] : self.frames.ends[index]]
        with blaming(self.path):
            try:
                return AgentInfoActionPairProto.FromString(record)
            except DecodeError:
                raise FormatError("it is no valid message", index) from None
