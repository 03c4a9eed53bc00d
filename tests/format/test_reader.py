import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pair, sensor, write_pairs

import demotools
from demotools import DemotoolsError, Ending
from demotools.format.demo_file import DemoFile
from demotools.format.generated import demo_pb2 as pb


def three_episodes(path="three.demo"):
    """Observation k is answered by the actions k/10 and k % 3, and then paid k."""
    return write_pairs(
        path,
        [
            pair([1], [0], [0]),
            pair([2], [0.1], [1], reward=1, action_mask=[True, False, False]),
            pair([3], [0.2], [2], reward=2, done=True, action_mask=[True, True, True]),
            pair([9], [0], [0], done=True),  # No step leads here.
            pair([4], [0.7], [2]),  # A stale placeholder.
            pair([5], [0.4], [1], reward=4, done=True, max_step_reached=True),
            pair([6], [0], [0]),
            pair([7], [0.6], [0], reward=6),
        ],
        continuous=1,
        branches=[3],
    )


def test_a_step_takes_its_action_and_reward_from_the_next_record():
    first, second, third = demotools.load(three_episodes()).episodes
    assert first.observations[0].tolist() == [[1], [2], [3]]
    assert first.actions.continuous[:, 0] == pytest.approx([0.1, 0.2])
    assert first.actions.discrete.tolist() == [[1], [2]]
    assert first.rewards.tolist() == [1, 2]
    assert first.action_masks.tolist() == [[True, True, True], [False, True, True]]
    assert second.observations[0].tolist() == [[4], [5]]
    assert second.actions.discrete.tolist() == [[1]]
    assert [first.ending, second.ending, third.ending] == list(Ending)
    assert (first.actions.continuous.dtype, first.actions.discrete.dtype) == ("float32", "int32")


def test_the_same_record_layout_is_detected_and_can_be_overridden():
    records = [pair([1], [0.25]), pair([2], [0.5]), pair([3], [0.75]), pair([4])]
    path = write_pairs("same.demo", records, continuous=1)
    assert demotools.load(path).actions.continuous.ravel().tolist() == [0.25, 0.5, 0.75]
    forced = demotools.load(three_episodes(), actions="same")
    assert forced.episodes[0].actions.discrete.tolist() == [[0], [1]]


def test_a_folder_never_joins_one_files_tail_to_the_next():
    Path("set").mkdir()
    for name in ("a.demo", "B.DEMO"):
        three_episodes(f"set/{name}")
    write_pairs("set/empty.demo", [], branches=[2])
    for stray in ("._a.demo", "a.demo.meta"):
        Path("set", stray).write_text("not a recording")
    demos = demotools.load("set")
    assert demos.lengths.tolist() == [2, 1, 1, 2, 1, 1]
    assert demos.episodes[3].observations[0].tolist() == [[1], [2], [3]]
    assert demotools.load_demonstration("set")[2] == 16


@pytest.mark.parametrize("read", [demotools.load, demotools.load_demonstration])
def test_a_folder_of_differing_specs_names_both_files(read):
    three_episodes("set/a.demo")
    write_pairs("set/b.demo", [pair([1, 2], [0]), pair([1, 2], [0])], continuous=1)
    with pytest.raises(
        DemotoolsError, match=r"(?s)b\.demo does not fit .*a\.demo.*vector 2 +vector 1"
    ):
        read("set")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "0 bytes"),
        (b"behaviors:\n  Task:\n    trainer_type: ppo\n" * 5, "not that of a .demo"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\x02\x08\x07".ljust(33, b"\0") + b"\x02\x40\x01", "api_version 7"),
    ],
)
def test_other_files_are_refused_by_name(content, cause):
    Path("bad.demo").write_bytes(content)
    with pytest.raises(DemotoolsError, match=rf"bad\.demo.*{cause}"):
        demotools.load("bad.demo")


def test_missing_paths_and_empty_folders_are_refused():
    with pytest.raises(DemotoolsError, match=r"gone\.demo: no such file"):
        demotools.load("gone.demo")
    with pytest.raises(DemotoolsError, match=r"holds no \.demo"):
        demotools.load(".")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (pair([1, 2, 3], [0]), "sensor 0 does not have its 2 values"),
        (pair([sensor([1, 2]), sensor([3])], [0]), "first record's 1 sensors"),
        (pair([1, 2]), "lacks values of its actions"),
    ],
)
def test_a_record_that_breaks_the_spec_is_named(record, cause):
    good = pair([1, 2], [0])
    with pytest.raises(DemotoolsError, match=f"record 2: .*{cause}"):
        demotools.load(write_pairs("x.demo", [good, good, record, good], continuous=1))


def test_a_file_cut_at_any_byte_gives_its_whole_records_or_a_clear_error():
    path = three_episodes()
    data, file = path.read_bytes(), DemoFile.open(path)
    whole = demotools.load(path).actions.continuous
    steps_in_records = [0, 0, 1, 2, 2, 2, 3, 3, 4]
    for size in range(len(data)):
        path.write_bytes(data[:size])
        if size < file.header.size:
            with pytest.raises(DemotoolsError, match=r"three\.demo"):
                demotools.load(path)
        else:
            steps = steps_in_records[int((file.frames.ends <= size).sum())]
            np.testing.assert_array_equal(demotools.load(path).actions.continuous, whole[:steps])


def test_header_counts_are_not_trusted():
    path = three_episodes()
    path.write_bytes(bytes(33) + path.read_bytes()[33:])
    assert demotools.load(path).steps == 4


def test_zeros_that_a_crash_left_at_the_end_are_skipped_with_a_warning(caplog):
    path = three_episodes()
    path.write_bytes(path.read_bytes()[: DemoFile.open(path).frames.ends[-1]] + bytes(5000))
    assert demotools.load(path).steps == 4
    assert "three.demo is cut short" in caplog.text


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.binary(max_size=6), st.integers(0, 6)),
        min_size=1,
        max_size=4,
    )
)
def test_damaged_bytes_give_data_or_a_clear_error(edits):
    data = bytearray(three_episodes().read_bytes())
    for position, inserted, removed in edits:
        position %= len(data)
        data[position : position + removed] = inserted
    Path("damaged.demo").write_bytes(data)
    try:
        demos = demotools.load("damaged.demo")
    except DemotoolsError as error:
        assert "damaged.demo" in str(error)
    else:
        assert all(len(column) == demos.steps + len(demos.lengths) for column in demos.observations)


FLOATS = st.floats(width=32, allow_nan=False)


@given(st.data())
def test_the_column_decoder_agrees_with_protobuf(data):
    from demotools.format.columns import decode_columns

    def some(values, size):
        return data.draw(st.lists(values, min_size=size, max_size=size))

    sizes = data.draw(st.lists(st.sampled_from([0, 1, 3, 40]), min_size=1, max_size=3))
    continuous, branches = (
        data.draw(st.integers(0, 3)),
        data.draw(st.lists(st.integers(1, 4), max_size=3)),
    )
    records = [
        pair(
            [sensor(some(FLOATS, size)) for size in sizes],
            some(FLOATS, continuous),
            some(st.integers(-(2**31), 2**31 - 1), len(branches)),
            reward=data.draw(FLOATS),
            done=data.draw(st.booleans()),
            id=data.draw(st.integers(-(2**31), 2**31 - 1)),
            action_mask=some(st.booleans(), data.draw(st.sampled_from([0, sum(branches)]))),
        )
        for _ in range(data.draw(st.integers(1, 5)))
    ]
    columns = decode_columns(DemoFile.open(write_pairs("x.demo", records, continuous, branches)))
    for row, record in enumerate(records):
        info, action = record.agent_info, record.action_info
        assert columns.actions.continuous[row].tolist() == action.continuous_actions
        assert columns.actions.discrete[row].tolist() == action.discrete_actions
        assert (columns.rewards[row], columns.done[row]) == (info.reward, info.done)
        assert [c[row].tolist() for c in columns.observations] == [
            o.float_data.data for o in info.observations
        ]
        if any(info.action_mask):
            assert columns.forbidden[row].tolist() == info.action_mask


def test_records_span_decoding_blocks_without_a_seam():
    records = [pair([k] * 300, [k / 4096], reward=k) for k in range(2500)]
    demos = demotools.load(write_pairs("long.demo", records, continuous=1))
    assert demos.observations[0][:, -1].tolist() == list(range(2500))
    assert demos.rewards.tolist() == list(range(1, 2500))


@pytest.mark.parametrize(
    ("records", "continuous", "branches"),
    [
        ([pair([sensor([0], shape=[2**30, 2**30])], [0])], 1, []),
        ([pair([0], [0])], 2**30, []),
        ([pair([0], discrete=[0])], 0, [2**30]),
        ([pair([0], [0])] * 3000, 2**16, []),
    ],
)
def test_huge_declared_sizes_are_refused(records, continuous, branches):
    with pytest.raises(DemotoolsError, match="limit"):
        demotools.load(write_pairs("huge.demo", records, continuous, branches))


def test_what_we_write_is_what_unity_writes():
    data = three_episodes().read_bytes()
    meta = pb.DemonstrationMetaProto.FromString(data[1 : 1 + data[0]])
    assert (meta.api_version, meta.number_steps, meta.number_episodes) == (1, 8, 4)
    assert meta.mean_reward == 13 / 4
    assert data[1 + data[0] : 33].strip(b"\0") == b""
    assert pb.BrainParametersProto.FromString(data[34 : 34 + data[33]]).brain_name == "Test"
    assert data.endswith(meta.SerializeToString())


def test_a_long_name_is_shortened_on_a_character_boundary():
    meta = pb.DemonstrationMetaProto(
        demonstration_name="演示" * 20, number_episodes=2**30, mean_reward=1
    )
    brain = DemoFile.open(three_episodes()).header.brain
    demotools.write_demo("named.demo", meta, brain, [pair([1], [0], [0])])
    assert DemoFile.open(Path("named.demo")).header.meta.demonstration_name == "演示演示演"
    assert meta.demonstration_name == "演示" * 20


def test_a_failed_write_leaves_the_earlier_file():
    def failing():
        yield pair([1], [0], [0])
        raise RuntimeError("the source broke")

    shutil.copy(three_episodes(), "before")
    with pytest.raises(RuntimeError):
        write_pairs("three.demo", failing(), 1, [3])
    assert Path("three.demo").read_bytes() == Path("before").read_bytes()
    assert sorted(path.name for path in Path().iterdir()) == ["before", "three.demo"]


def test_write_delimited_prefixes_a_varint():
    file, message = io.BytesIO(), pb.BrainParametersProto(brain_name="x" * 297)
    demotools.write_delimited(file, message)
    assert file.getvalue() == b"\xac\x02" + message.SerializeToString()


def test_the_buffer_has_typed_action_columns_and_marks_its_padding():
    spec, buffer = demotools.demo_to_buffer(three_episodes(), 2)
    assert spec.action_spec == demotools.ActionSpec(1, (3,))
    assert buffer["masks"].tolist() == [True, True, True, False, True, False]
    assert buffer["obs_0"].ravel().tolist() == [1, 2, 4, 0, 6, 0]
    assert buffer["next_obs_0"].ravel().tolist() == [2, 3, 5, 0, 7, 0]
    assert buffer["continuous_action"].ravel() == pytest.approx([0.1, 0.2, 0.4, 0, 0.6, 0])
    assert buffer["discrete_action"].ravel().tolist() == [1, 2, 1, 0, 0, 0]
    assert buffer["environment_rewards"].tolist() == [1, 2, 4, 0, 6, 0]
    assert buffer["done"].tolist() == [False, True, True, False, False, False]
    assert buffer["interrupted"].tolist() == [False, False, True, False, False, False]


def test_an_empty_recording_gives_empty_columns():
    _, buffer = demotools.demo_to_buffer(write_pairs("empty.demo", [], 2), 4)
    assert buffer["continuous_action"].shape == (0, 2)
    assert demotools.inspect("empty.demo")["mean_return"] is None
