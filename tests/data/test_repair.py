from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import contents, episodes_of, recordings
from support import REAL_DEMOS, needs_shared, pair, run_cli, write_pairs

import demotools
from demotools import DemotoolsError
from demotools.format.demo_file import DemoFile


@pytest.fixture
def sound():
    """Observation k is answered by k / 64 and k % 3. An episode has 10 records."""
    records = [
        pair([k, 1], [(k - 1) / 64], [(k - 1) % 3], reward=1, done=k % 10 == 9) for k in range(30)
    ]
    return DemoFile.open(write_pairs("sound.demo", records, 1, [4], name="Kart"))


def repaired(data, **options):
    Path("in.demo").write_bytes(data)
    result = demotools.repair("in.demo", "out.demo", force=True, **options)
    assert Path("in.demo").read_bytes() == data
    return result


def observed():
    episodes = demotools.load("out.demo").episodes
    for episode in episodes:
        np.testing.assert_array_equal(
            episode.actions.continuous[:, 0], episode.observations[0][:-1, 0] / 64
        )
    return [
        (*episode.observations[0][[0, -1], 0].tolist(), episode.ending.value)
        for episode in episodes
    ]


def test_an_unclosed_file_gets_its_counts_and_trailer(sound):
    unclosed = bytes(33) + sound.data[33 : sound.frames.ends[-1]]
    result = repaired(unclosed)
    assert (result["records"], result["lost"]) == (30, [])
    assert contents("out.demo") == contents("sound.demo")
    assert demotools.validate("out.demo")["errors"] == 0


def test_a_file_cut_at_any_byte_gives_all_its_whole_records(sound):
    for size in range(sound.header.size, sound.frames.ends[3]):
        result, whole = repaired(sound.data[:size]), int((sound.frames.ends <= size).sum())
        assert demotools.load_demonstration("out.demo")[2] == result["records"] == whole
        kept = sound.frames.ends[whole - 1] if whole else sound.header.size
        assert sum(gap["bytes"] for gap in result["lost"]) == size - kept


@pytest.mark.parametrize("filler", [b"\0", b"\xff", b"\x0a", b""])
def test_no_step_leaps_across_damage_in_the_middle(sound, filler):
    start, stop = sound.frames.starts[13] + 1, sound.frames.starts[15] + 4
    result = repaired(sound.data[:start] + filler * (stop - start) + sound.data[stop:])
    assert observed() == [
        (0, 9, "terminated"),
        (10, 12, "unfinished"),
        (16, 19, "terminated"),
        (20, 29, "terminated"),
    ]
    assert [gap["before_record"] for gap in result["lost"]] == [13]
    assert "before record 13" in run_cli("repair", "in.demo", "-o", "again.demo").stdout


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_lost_header_is_guessed_or_borrowed(sound, filler):
    headless = filler * sound.header.size + sound.data[sound.header.size :]
    assert "discrete [3] is a guess" in " ".join(repaired(headless)["notes"])
    assert [episode["continuous"] for episode in episodes_of("out.demo")] == [
        episode["continuous"] for episode in episodes_of("sound.demo")
    ]
    repaired(headless, like="sound.demo")
    assert contents("out.demo") == contents("sound.demo")
    with pytest.raises(DemotoolsError, match="do not hold the actions of other"):
        repaired(headless, like=write_pairs("other.demo", [], 5))


def test_damaged_counts_alone_cost_nothing(sound):
    assert repaired(b"\xff" * 33 + sound.data[33:])["lost"] == []
    assert contents("out.demo") == contents("sound.demo")


def test_a_damaged_png_is_found_and_left_out():
    demotools.record("toys:Camera-v0", "in.demo", "random", 1, seed=0)
    file = DemoFile.open(Path("in.demo"))
    data = bytearray(file.data)
    data[data.index(b"IDAT", file.frames.starts[2]) + 12] ^= 1
    assert repaired(bytes(data))["records"] == len(file.frames) - 1
    (finding,) = [
        each for each in demotools.validate("in.demo")["findings"] if each["severity"] == "error"
    ]
    assert (finding["code"], finding["record"]) == ("damaged-frame", 2)
    assert demotools.validate("out.demo")["errors"] == 0


@pytest.mark.parametrize(
    "data", [b"", b"just some text " * 99, b"\x7f\x0a" * 50_000, b"\xff\xff\x03\x0a" * 50_000]
)
def test_what_is_no_recording_is_refused(data):
    with pytest.raises(DemotoolsError, match=r"in\.demo cannot be repaired"):
        repaired(data)
    assert not Path("out.demo").exists()


@given(
    recordings(),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8)),
        min_size=1,
        max_size=3,
    ),
)
def test_any_damage_gives_a_file_that_loads_or_a_clear_error(write, edits):
    data = bytearray(write("sound.demo").read_bytes())
    for place, length, new in edits:
        start = int(place * len(data))
        data[start : start + length] = new
    try:
        result = repaired(bytes(data))
    except DemotoolsError as error:
        assert "in.demo" in str(error)
    else:
        assert demotools.load("out.demo").steps == result["steps"]


@needs_shared
@pytest.mark.parametrize(
    "name", ["beterDemoTry_2", "Expert3DBall", "bare_archer", "testdcvis", "Level2CatMdoel"]
)
def test_real_files_of_each_generation_lose_nothing(name):
    assert repaired((REAL_DEMOS / f"{name}.demo").read_bytes())["lost"] == []
    assert contents("out.demo") == contents("in.demo")
