import csv
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import contents, recordings, steps_of

import demotools
from demotools import DemotoolsError

CLEAN = """\
episode,step,obs_0_0,continuous_0,reward,ending
0,0,1.5,0.25,1,
0,1,2.5,-0.5,2,
0,2,3.5,,,terminated
1,0,4.5,1.0,3,
1,1,5.5,,,truncated
"""
STEPS = [([1.5, 2.5, 3.5], [0.25, -0.5], [1, 2], "terminated"), ([4.5, 5.5], [1], [3], "truncated")]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


def read(content):
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    demotools.convert("in.csv", "out.demo", force=True)
    return steps_of("out.demo")


@given(recordings(images=False))
def test_round_trips_are_exact_and_no_cell_is_a_formula(write):
    demotools.convert(write("a.demo"), "a.csv", force=True)
    demotools.convert("a.csv", "back.demo", force=True)
    assert contents("back.demo") == contents("a.demo")
    for cell in re.split("[,;\t\n]", Path("a.csv").read_text()):
        assert not cell.startswith(tuple("=+-@\"'")) or float(cell) <= 0


def quoted(text):
    with Path("quoted.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(csv.reader(text.splitlines()))
    return Path("quoted.csv").read_bytes()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", " , "),
        lambda text: text.upper(),
        lambda text: text.replace("\n", "\n\n,,,\n"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: ("Mes données, décembre\n\n" + text).encode("cp1252"),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.rstrip(),
        lambda text: HEADER + "".join(reversed(ROWS)),
        lambda text: HEADER + "".join(ROWS[:3]) + HEADER + "".join(ROWS[3:]),
        lambda text: "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines()),
        quoted,
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save):
    assert read(save(CLEAN)) == STEPS


def test_a_hand_made_table_with_a_row_per_step(caplog):
    table = (
        "Obs 0,Obs 1,Continuous,Discrete "
        "0,Done,Notes\n1,9,0.5,2,FALSE,hi\n2,9,1,0,TRUE,\n3,9,0,1,,\n"
    )
    assert read(table) == [
        ([1, 2, 2], [0.5, 1], [0, 0], "terminated"),
        ([3, 3], [0], [0], "unfinished"),
    ]
    assert demotools.load("out.demo").spec.action_spec == demotools.ActionSpec(1, (3,))
    assert all(words in caplog.text for words in ("not read: notes", "[3]", "is repeated"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.5", "two"), "line 3 has 'two' in the column 'obs_0_0'"),
        (CLEAN.replace("2.5", ""), "line 3 has nothing in the column 'obs_0_0'"),
        (CLEAN.replace("-0.5", ""), "line 3 has nothing in the column 'continuous_0'"),
        (CLEAN.replace(".", ","), "decimal commas"),
        (CLEAN.replace(",", ";").replace("2.5", "2,500"), "line 3, the comma of '2,500'"),
        ("obs;continuous\n1,234;1\n", "decimals or thousands"),
        (CLEAN.replace(ROWS[1], ""), "step 2 in line 3 follows step 0"),
        (CLEAN + ROWS[0], "follows step 0"),
        (CLEAN.replace("reward", "obs_0_0"), "twice"),
        (CLEAN.replace("continuous_0", "action"), "either kind"),
        (CLEAN.replace("truncated", "over"), "line 6 has the ending 'over'"),
        (CLEAN[:-15], "cut short in line 6"),
        ("obs,discrete\n1,0.5\n", "whole numbers"),
        ("".join(ROWS), "needs a header"),
        (HEADER, "no row"),
    ],
)
def test_doubt_is_named_not_guessed(content, message):
    with pytest.raises(DemotoolsError, match=r"in\.csv.*" + re.escape(message)):
        read(content)


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.text(',;"\n_.-e019 \0x', max_size=4)), max_size=4
    )
)
def test_any_text_gives_steps_or_a_clear_error(edits):
    text = CLEAN
    for place, new in edits:
        text = text[:place] + new + text[place + 1 :]
    try:
        assert read(text)
    except DemotoolsError as error:
        assert "in.csv" in str(error)


def test_cameras_are_refused_with_a_way_out():
    demotools.record("toys:Camera-v0", "in.demo", "random", 1)
    with pytest.raises(DemotoolsError, match="--drop-sensor 0"):
        demotools.convert("in.demo", "out.csv")
    assert not Path("out.csv").exists()
