"""Camera frames in MP4 files, as LeRobot keeps them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from demotools.format.limits import MAX_SENSOR_VALUES, FormatError
from demotools.spec import Array


class VideoWriter:
    """H.264 in RGB with no quantization, so that every pixel comes back."""

    def __init__(self, path: Path, fps: int, height: int, width: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = av.open(str(path.absolute()), "w", format="mp4")
        self._fps, self._count = fps, 0
        # Trainers seek to single frames, so key frames are close.
        options = {"qp": "0", "g": "8", "preset": "veryfast"}
        self._stream: Any = self._file.add_stream("libx264rgb", fps, options)
        self._stream.height, self._stream.width, self._stream.pix_fmt = height, width, "rgb24"

    def add(self, frames: Array) -> None:
        """[N, H, W, 3]."""
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = self._count, Fraction(1, self._fps)
            self._file.mux(self._stream.encode(frame))
            self._count += 1

    def close(self) -> None:
        with self._file:
            self._file.mux(self._stream.encode())


class VideoReader:
    """One camera's decoder. It seeks only when the next frame is not the one that is asked for."""

    def __init__(self, fps: float) -> None:
        self._period, self._file = 1 / fps, None
        self._frames: Iterator[Any] = iter(())
        self._place: tuple[Path | None, float] = None, 0.0

    def read(self, path: Path, seconds: float) -> Array:
        """The frame that is shown at this time: [H, W, 3] bytes, or [H, W, 1] 16-bit depths."""
        slack = self._period / 2
        try:
            if path != self._place[0] or abs(seconds - self._place[1]) > slack:
                self._seek(path, seconds)
            frame = next((each for each in self._frames if each.time > seconds - slack), None)
        except av.FFmpegError as error:
            raise FormatError(
                f"the video {path} is missing or damaged ({error.strerror})"
            ) from None
        if frame is None or frame.time > seconds + slack:
            raise FormatError(f"the video {path} has no frame at {seconds:.3f} s")
        self._place = path, seconds + self._period
        if depth := re.fullmatch(r"gray(1[026])le", frame.format.name):
            return (frame.to_ndarray() << (16 - int(depth[1])))[..., None]
        return frame.to_ndarray(format="rgb24")

    def _seek(self, path: Path, seconds: float) -> None:
        self.close()
        # A named format, since a playlist in an .mp4 file could make FFmpeg fetch other files.
        file: Any = av.open(str(path.absolute()), format="mp4")
        self._file, stream = file, file.streams.video[0]
        if 3 * stream.height * stream.width > MAX_SENSOR_VALUES:
            raise FormatError(f"{path} has frames past the limit of {MAX_SENSOR_VALUES:,} values")
        file.seek(round(seconds / stream.time_base), stream=stream)
        self._frames = file.decode(stream)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._place = None, (None, 0.0)


@dataclass(frozen=True)
class VideoClip:
    """Slices of the frames at some times."""

    reader: VideoReader
    path: Path
    seconds: Array

    def __getitem__(self, rows: slice) -> Array:
        return np.stack([self.reader.read(self.path, each) for each in self.seconds[rows].tolist()])
