"""Camera frames, which stay PNG until someone asks for pixels."""

import io
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from demotools.errors import DemotoolsError
from demotools.format.file_bytes import Bytes
from demotools.format.limits import FormatError
from demotools.spec import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PIXELS_AT_ONCE = 2**16
_PIXELS_WORTH_A_THREAD = 4096  # Smaller frames spend their time holding the GIL.


def png_size(png: bytes) -> tuple[int, int]:
    """(height, width), from the header alone."""
    if not png.startswith(_SIGNATURE) or len(png) < 24:
        raise FormatError("a camera frame is no PNG")
    width, height = struct.unpack_from(">II", png, 16)
    return height, width


def newest_png_size(pngs: bytes) -> tuple[int, int]:
    """That of the last of concatenated PNGs, which is never a stack's stand-in for a frame."""
    png_size(pngs)
    return png_size(pngs[max(pngs.rfind(_SIGNATURE + b"\0\0\0\rIHDR"), 0) :])


def default_mapping(channels: int) -> list[int]:
    return [0, 0, 0] if channels == 1 else [*range(channels), *[-1] * (-channels % 3)]


def encode_frame(frame: Array) -> tuple[bytes, list[int]]:
    """A uint8 CHW frame as concatenated RGB PNGs, and the channel mapping that restores it."""
    from PIL import Image

    mapping = default_mapping(len(frame))
    encoded = io.BytesIO()
    for first in range(0, len(mapping), 3):
        rgb = frame[mapping[first : first + 3]].transpose(1, 2, 0)
        Image.fromarray(np.ascontiguousarray(rgb)).save(encoded, "PNG")
    return encoded.getvalue(), mapping


def decode_frames(frames: Sequence[bytes], shape: tuple[int, ...], mapping: Sequence[int]) -> Array:
    """Each is one or more PNGs end to end. Returns uint8 [N, C, H, W]."""
    if not frames:
        return np.empty((0, *shape), np.uint8)
    return _mapped([_decode_pngs(data, shape, mapping) for data in frames], shape, mapping)


def decode_frame(data: bytes, shape: tuple[int, ...], mapping: Sequence[int]) -> Array:
    return decode_frames([data], shape, mapping)[0]


def _decode_pngs(data: bytes, shape: tuple[int, ...], mapping: Sequence[int]) -> bytes:
    """The RGB pixels of as many PNGs as the mapping covers, end to end.

    Early in an episode, Unity's StackingSensor stands in for each frame that it lacks with one
    black PNG of the declared size, though a grid's frame may be several PNGs, and transposed.
    """
    needed, size = -(-(len(mapping) or shape[0]) // 3), shape[1:]
    decoded: list[bytes] = []
    for png in islice(_split(data), needed):
        is_transposed = bool(mapping) and size != png_size(png) == size[::-1]
        decoded.append(_decode_rgb(png, size[::-1] if is_transposed else size))
        if is_transposed and not _is_black(decoded[-1]):
            raise FormatError(f"a camera frame has the size {size[::-1]}, not {size}")
    if missing := needed - len(decoded):
        black = len(list(takewhile(_is_black, decoded))) if mapping else 0
        pngs_per_frame = (count for count in range(2, needed) if needed % count == 0)
        if not any(missing in range(n - 1, black * (n - 1) + 1, n - 1) for n in pngs_per_frame):
            raise FormatError(f"a camera frame has too few PNGs for its {shape[0]} channels")
    return bytes(3 * size[0] * size[1] * missing) + b"".join(decoded)


def _is_black(pixels: bytes) -> bool:
    return pixels.count(0) == len(pixels)


def _mapped(pixels: list[bytes], shape: tuple[int, ...], mapping: Sequence[int]) -> Array:
    """Many frames' RGB pixels as [N, C, H, W]. Planes that have one target are averaged."""
    rgb = np.frombuffer(b"".join(pixels), np.uint8).reshape(len(pixels), -1, *shape[1:], 3)
    sources: list[list[Array]] = [[] for _ in range(shape[0])]
    for index, target in enumerate(mapping or default_mapping(shape[0])):
        if target >= 0:
            sources[target].append(rgb[:, index // 3, ..., index % 3])
    frames = np.empty((len(pixels), *shape), np.uint8)
    for channel, (first, *others) in enumerate(sources):
        count = 1 + len(others)
        frames[:, channel] = (
            sum(others, first.astype(np.uint32) + count // 2) // count if others else first
        )
    return frames


def count_pngs(data: bytes) -> int:
    return sum(1 for _ in _split(data))


def _split(data: bytes) -> Iterator[bytes]:
    # By chunk lengths: searching for the signature could find it inside compressed pixels.
    start, position = 0, len(_SIGNATURE)
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        position += length + 12
        checksum = zlib.crc32(memoryview(data)[position - length - 8 : position - 4])
        if checksum.to_bytes(4) != data[position - 4 : position]:  # Pillow skips this check.
            raise FormatError("a camera frame is a damaged PNG (a checksum is wrong)")
        if kind == b"IEND":
            yield data[start:position]
            start, position = position, position + len(_SIGNATURE)


def _decode_rgb(png: bytes, size: tuple[int, ...]) -> bytes:
    from PIL import PngImagePlugin

    if png_size(png) != size:
        raise FormatError(f"a camera frame has the size {png_size(png)}, not {size}")
    try:
        image = PngImagePlugin.PngImageFile(io.BytesIO(png))
        if image.size != size[::-1]:
            raise ValueError("it declares two sizes")
        return (image if image.mode == "RGB" else image.convert("RGB")).tobytes()
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise FormatError(f"a camera frame is a damaged PNG ({error})") from None


@dataclass(frozen=True)
class FrameSource:
    """One camera of one file."""

    path: Path
    data: Bytes
    mapping: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class PngFrames:
    """Stands in for a uint8 array [N, C, H, W].

    Slices and index arrays stay compressed; one index, or `np.asarray`, decodes.
    """

    frame_shape: tuple[int, ...]
    sources: tuple[FrameSource, ...]
    places: Array  # [N, 3]: the source's index, and the start and end in its data.

    dtype = np.dtype(np.uint8)
    ndim = 4

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.frame_shape)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple):
            chosen = np.asarray(self[rows[0]])
            return chosen[(slice(None),) * (chosen.ndim - 3) + rows[1:]]
        places = self.places[rows]
        return self._decode(places[None])[0] if places.ndim == 1 else replace(self, places=places)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        frames = np.empty(self.shape, np.uint8)

        def fill(rows: slice) -> None:
            frames[rows] = self._decode(self.places[rows])

        self._in_threads(fill)
        return frames.astype(dtype or np.uint8, copy=False)

    def damaged_rows(self) -> Array:
        is_damaged = np.zeros(len(self), bool)

        def check(rows: slice) -> None:
            for row in range(len(self))[rows]:
                try:
                    self._pixels(*self.places[row])
                except DemotoolsError:
                    is_damaged[row] = True

        self._in_threads(check)
        return np.flatnonzero(is_damaged)

    def _in_threads(self, visit: Callable[[slice], None]) -> None:
        pixels = self.frame_shape[1] * self.frame_shape[2]
        size = _PIXELS_AT_ONCE // pixels + 1
        blocks = [slice(first, first + size) for first in range(0, len(self), size)]
        threads = (
            min(os.cpu_count() or 1, 8, len(blocks)) if pixels >= _PIXELS_WORTH_A_THREAD else 1
        )
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            list(pool.map(visit, blocks) if threads > 1 else map(visit, blocks))

    def png(self, row: int) -> bytes:
        source, start, end = self.places[row].tolist()
        return self.sources[source].data[start:end]

    def _decode(self, places: Array) -> Array:
        parts = [
            _mapped([self._pixels(*place) for place in run], self.frame_shape, mapping)
            for mapping, run in groupby(
                places.tolist(), lambda place: self.sources[place[0]].mapping
            )
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _pixels(self, source_index: int, start: int, end: int) -> bytes:
        source = self.sources[source_index]
        try:
            return _decode_pngs(source.data[start:end], self.frame_shape, source.mapping)
        except FormatError as error:
            raise DemotoolsError(
                f"{source.path}: at byte {start:,}, {error}. `demotools repair` saves the "
                "records that are whole."
            ) from None

    @staticmethod
    def concatenate(parts: Sequence["PngFrames"]) -> "PngFrames":
        sources: list[FrameSource] = []
        places = []
        for part in parts:
            places.append(part.places + np.array([len(sources), 0, 0]))
            sources += part.sources
        return PngFrames(parts[0].frame_shape, tuple(sources), np.concatenate(places))

    def __repr__(self) -> str:
        return f"<PngFrames {self.shape}>"
