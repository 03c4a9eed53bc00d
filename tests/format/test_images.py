import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support import pair, sensor, write_pairs

import demotools
from demotools import DemotoolsError
from demotools.format.generated import demo_pb2 as pb

PLANES = np.random.default_rng(0).integers(128, size=(6, 4, 5), dtype=np.uint8) * 2


def pngs(planes):
    encoded = io.BytesIO()
    for first in range(0, len(planes), 3):
        Image.fromarray(planes[first : first + 3].transpose(1, 2, 0).copy()).save(encoded, "PNG")
    return encoded.getvalue()


def camera(data, shape, **fields):
    return pb.ObservationProto(shape=shape, compression_type=pb.PNG, compressed_data=data, **fields)


def frames(observation):
    return demotools.load(write_pairs("a.demo", [pair([observation], [0])] * 3, 1)).observations[0]


@pytest.mark.parametrize(
    ("stored", "mapping", "expected"),
    [
        (3, [], PLANES[:3]),
        (6, [], PLANES[:5]),
        (3, [], PLANES[:3].mean(axis=0, keepdims=True).round()),
        (6, [2, 1, 0, -1, 3, -1], PLANES[[2, 1, 0, 4]]),
        (6, [0, 0, -1, 1, -1, 1], (PLANES[[0, 3]] / 2 + PLANES[[1, 5]] / 2)),
    ],
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_concatenated_pngs_and_mappings_give_channel_first_frames(
    stored, mapping, expected, channels_last
):
    shape = [4, 5, len(expected)] if channels_last else expected.shape
    column = frames(camera(pngs(PLANES[:stored]), shape, compressed_channel_mapping=mapping))
    assert column.shape == (3, *expected.shape)
    np.testing.assert_array_equal(np.asarray(column), [expected] * 3)
    np.testing.assert_array_equal(column[1], expected)


@pytest.mark.parametrize(
    ("properties", "channels_last"), [([], True), ([2, 2, 1], True), ([1, 2, 2], False)]
)
def test_uncompressed_images_follow_their_dimension_properties(properties, channels_last):
    stored = PLANES.transpose(1, 2, 0) if channels_last else PLANES
    column = frames(sensor(stored.ravel(), stored.shape, dimension_properties=properties))
    np.testing.assert_array_equal(column[0], PLANES)


def test_a_png_that_declares_a_huge_size_is_refused_without_decoding():
    png = bytearray(pngs(PLANES[:3]))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    with pytest.raises(DemotoolsError, match="past the limit"):
        frames(camera(bytes(png), [60_000, 60_000, 3]))
    records = [pair([camera(data, [4, 5, 3])], [0]) for data in (pngs(PLANES[:3]), bytes(png))]
    with pytest.raises(DemotoolsError, match=r"a\.demo.*\(60000, 60000\)"):
        np.asarray(demotools.load(write_pairs("a.demo", records, 1)).observations[0])
