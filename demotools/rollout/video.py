"""`eval --video`: a GIF through Pillow, or an MP4 through PyAV."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

from demotools.envs.agent_env import ActionsByBehavior, AgentEnv, StepsByBehavior
from demotools.errors import DemotoolsError
from demotools.extras import needing_extra
from demotools.files import atomic_output
from demotools.rollout.loop import StepCallback
from demotools.rollout.screen import current_picture

logger = logging.getLogger(__name__)

_MIN_SIDE = 256
_GIF_SIDE, _GIF_FRAMES = 480, 1500  # A GIF is built in memory.
_GIF_FRAME_RATE = 50  # Browsers slow a faster one down.


class _Gif:
    def __init__(self, path: Path, frame_rate: float) -> None:
        self._path, self._frames, self._seen = path, list[Image.Image](), 0
        self._stride = int(-(-frame_rate // _GIF_FRAME_RATE))
        self._milliseconds = 1000 * self._stride / frame_rate

    def add(self, image: Image.Image) -> None:
        if self._seen % self._stride == 0 and len(self._frames) < _GIF_FRAMES:
            image.thumbnail((_GIF_SIDE, _GIF_SIDE))
            self._frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        self._seen += 1

    def close(self) -> None:
        if self._seen > self._stride * _GIF_FRAMES:
            logger.warning(f"The GIF holds the first {_GIF_FRAMES:,} frames. An .mp4 holds all.")
        first, *rest = self._frames
        first.save(
            self._path,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=self._milliseconds,
            loop=0,
        )


class _Mp4:
    def __init__(self, path: Path, frame_rate: float) -> None:
        import av

        self._to_frame: Any = av.VideoFrame.from_image
        self._file = av.open(str(path.absolute()), "w", format="mp4")
        self._stream = self._file.add_stream("h264", Fraction(frame_rate).limit_denominator(1000))
        self._is_sized = False

    def add(self, image: Image.Image) -> None:
        if not self._is_sized:  # H.264 takes even sides.
            self._stream.width, self._stream.height = (side + side % 2 for side in image.size)
            self._is_sized = True
        self._file.mux(self._stream.encode(self._to_frame(image)))

    def close(self) -> None:
        with self._file:
            self._file.mux(self._stream.encode())


class _VideoRecorder(StepCallback):
    def __init__(self, env: AgentEnv, writer_type: type[_Gif | _Mp4], path: Path) -> None:
        self._env, self._writer_type, self._path = env, writer_type, path
        self.writer: _Gif | _Mp4 | None = None

    def on_action(self, steps: StepsByBehavior, actions: ActionsByBehavior) -> None:
        if (picture := current_picture(self._env, steps)) is None:
            return
        self.writer = self.writer or self._writer_type(self._path, self._env.frame_rate)
        image, zoom = Image.fromarray(picture), max(_MIN_SIDE // max(picture.shape[:2]), 1)
        size = image.width * zoom, image.height * zoom
        self.writer.add(image.resize(size, Image.Resampling.NEAREST))


@contextmanager
def recording_video(path: Path) -> Iterator[Callable[[AgentEnv], StepCallback]]:
    """Yield the function that makes the callback, once there is an environment."""
    if (suffix := path.suffix.lower()) not in (".gif", ".mp4"):
        raise DemotoolsError(f"{path} is no .gif or .mp4. Name one of those.")
    if suffix == ".mp4":
        with needing_extra("video", f"{path}, unlike a .gif,"):
            import_module("av")
    recorder: _VideoRecorder | None = None

    def callback_for(env: AgentEnv) -> StepCallback:
        nonlocal recorder
        recorder = _VideoRecorder(env, _Gif if suffix == ".gif" else _Mp4, scratch)
        return recorder

    with atomic_output(path) as scratch:
        yield callback_for
        if recorder is None or recorder.writer is None:
            raise DemotoolsError(f"{path} was not written, since no step was played.")
        recorder.writer.close()
