import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from PIL import Image
from recordings import contents, episodes_of, recordings, steps_of, write_steps
from support import REAL_DEMOS, needs_shared, pair, run_cli, sensor, write_pairs

import demotools
from demotools import DemotoolsError
from demotools.format.demo_file import DemoFile
from demotools.format.generated import demo_pb2 as pb

UNKNOWN = b"\xfa\x30\x03abc"  # Field 783.


def five(path="five.demo"):
    """Episode i starts at 10 i."""
    plan = [
        (1, 0.5, "terminated"),
        (10, 0.1, "truncated"),
        (2, -1, "terminated"),
        (3, 1, "terminated"),
        (4, 0, None),
    ]
    episodes = [
        ([10 * i + t for t in range(length + 1)], [0.5] * length, [reward] * length, ending)
        for i, (length, reward, ending) in enumerate(plan)
    ]
    return write_steps(path, episodes)


def indices(path):
    return [int(observations[0]) // 10 for observations, *_ in steps_of(path)]


@given(recordings())
def test_merging_gives_the_episodes_of_both_whatever_their_layouts(write):
    spec, behavior, episodes = contents(write("a.demo"))
    demotools.convert("a.demo", "same.demo", to="mlagents", force=True)
    for inputs in (["a.demo", "a.demo"], ["same.demo", "a.demo"], ["same.demo", "same.demo"]):
        demotools.merge(inputs, "out.demo", force=True)
        assert contents("out.demo") == (spec, behavior, episodes * 2)
    assert DemoFile.open(Path("out.demo")).layout == "same"


def test_a_files_open_tail_is_not_joined_to_the_next_file():
    result = demotools.merge([five(), five("b.demo")], "out.demo")
    assert steps_of("out.demo") == steps_of("five.demo") * 2
    assert (result["episodes"], result["steps"]) == (10, 40)
    assert demotools.validate("out.demo")["errors"] == 0


def png_sensor(pixels, shape, **fields):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=0)
    return pb.ObservationProto(
        shape=shape, compression_type=pb.PNG, compressed_data=encoded.getvalue(), **fields
    )


PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)


def camera_file(path, camera):
    return write_pairs(path, [pair([camera], [0]), pair([camera], [1], done=True)], 1)


@pytest.mark.parametrize(
    "tool", [demotools.merge, demotools.select, demotools.edit, demotools.repair]
)
def test_what_is_not_changed_passes_through_byte_for_byte(tool):
    records = [
        pair([png_sensor(PIXELS, [2, 4, 3], name="eye")], [t], id=7, done=bool(t)) for t in (0, 1)
    ]
    brain = pb.BrainParametersProto(
        brain_name="A?team=1", action_spec={"num_continuous_actions": 1}
    )
    meta = pb.DemonstrationMetaProto(demonstration_name="Evening")
    for record in records:
        for message in (
            record,
            record.agent_info,
            record.agent_info.observations[0],
            record.action_info,
        ):
            message.MergeFromString(UNKNOWN)
    brain.MergeFromString(UNKNOWN)
    demotools.write_demo("in.demo", meta, brain, records)
    tool("in.demo", "out.demo")
    assert Path("out.demo").read_bytes() == Path("in.demo").read_bytes()
    assert Path("out.demo").read_bytes().count(UNKNOWN) == 9


@pytest.mark.parametrize(
    ("other", "dtype"),
    [
        (png_sensor(PIXELS, [3, 2, 4], dimension_properties=[1, 2, 2]), np.uint8),
        (
            png_sensor(PIXELS[..., ::-1].copy(), [2, 4, 3], compressed_channel_mapping=[2, 1, 0]),
            np.uint8,
        ),
        (sensor((PIXELS / 255).ravel(), [2, 4, 3]), np.float32),
    ],
)
def test_cameras_that_are_stored_differently_merge_to_the_same_pixels(other, dtype):
    inputs = [camera_file("a.demo", png_sensor(PIXELS, [2, 4, 3])), camera_file("b.demo", other)]
    demotools.merge(inputs, "out.demo")
    frames = np.asarray(demotools.load("out.demo").observations[0])
    assert frames.dtype == dtype
    expected = PIXELS.transpose(2, 0, 1) / (1 if dtype is np.uint8 else 255)
    np.testing.assert_allclose(frames, [expected] * 4, rtol=1e-6)


def test_differing_specs_name_both_files_and_differing_names_warn(caplog):
    other = write_pairs("other.demo", [pair([1, 2], [0]), pair([1, 2], [0])], 1)
    with pytest.raises(DemotoolsError, match=r"other\.demo does not fit five\.demo"):
        demotools.merge([five(), other], "out.demo")
    assert not Path("out.demo").exists()
    renamed = write_steps("renamed.demo", [([0, 1], [0], [0], None)], name="Else")
    demotools.merge([five(), write_pairs("empty.demo", [], 3), renamed], "out.demo")
    assert "'Else'" in caplog.text


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--episodes 3,0-1", [0, 1, 3]),
        ("--episodes 3- --episodes 0", [0, 3, 4]),
        ("--drop -1,2", [0, 1, 3]),
        ("--min-return 1", [1, 3]),
        ("--max-return 1 --min-return 0.5", [0, 1]),
        ("--min-length 3 --max-length 4", [3, 4]),
        ("--ending truncated --ending unfinished", [1, 4]),
        ("--best 2", [1, 3]),
        ("--best 2 --ending terminated", [0, 3]),
        ("--best 9", [0, 1, 2, 3, 4]),
    ],
)
def test_select(flags, kept):
    result = run_cli("select", five(), "-o", "out.demo", *flags.split())
    assert f"{len(kept)} {'of 5 ' * (len(kept) < 5)}episodes" in result.stdout
    assert steps_of("out.demo") == [steps_of("five.demo")[index] for index in kept]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("select --episodes 5", "no episode 5 in five.demo. Use 0 to 4"),
        ("select --drop 3-1", "backwards"),
        ("select --drop one", "names no episodes"),
        ("select --min-return 9", "returns are -2 to 3"),
        ("split", "two outputs"),
        ("split -o b.demo --fractions 0.5,0.2", "adding up to 1"),
        ("split -o out.demo", "another output"),
        ("split -o 1 -o 2 -o 3 -o 4 -o 5", "too few"),
        ("edit --scale-actions 1,2", "1 continuous actions"),
        ("edit --scale-rewards nan", "finite"),
        ("edit --drop-sensor 0", "no sensor"),
        ("edit --sensors eye", "No sensor is called 'eye'"),
    ],
)
def test_a_request_that_cannot_be_met_writes_nothing(words, message):
    result = run_cli(*words.split(), five(), "-o", "out.demo")
    assert (result.exit_code, message in result.stderr) == (1, True)
    assert [path.name for path in Path().iterdir()] == ["five.demo"]


@pytest.mark.parametrize(
    "command", ["merge", "select", "edit", "repair", "convert", "split -o b.demo"]
)
def test_outputs_need_force_and_inputs_are_never_replaced(command):
    before = five().read_bytes()
    Path("taken.demo").write_text("mine")
    Path("link.demo").hardlink_to("five.demo")
    assert "--force" in run_cli(*command.split(), "five.demo", "-o", "taken.demo").stderr
    assert Path("taken.demo").read_text() == "mine"
    for own in ("five.demo", "link.demo"):
        assert (
            "also an input" in run_cli(*command.split(), "five.demo", "-o", own, "--force").stderr
        )
    assert run_cli(*command.split(), "five.demo", "-o", "taken.demo", "--force").exit_code == 0
    assert Path("five.demo").read_bytes() == before


@pytest.mark.parametrize(
    ("fractions", "sizes"), [(None, [4, 1]), ([0.4], [2, 3]), ([0.98, 0.01, 0.01], [3, 1, 1])]
)
def test_split_deals_every_episode_once(fractions, sizes):
    outputs = [f"{index}.demo" for index in range(len(sizes))]
    demotools.split(five(), outputs, fractions=fractions, seed=0)
    assert [len(indices(path)) for path in outputs] == sizes
    assert sorted(steps for path in outputs for steps in steps_of(path)) == steps_of("five.demo")


def test_split_follows_its_seed():
    def held_out(*flags):
        words = "split", five(), "-o", "a.demo", "-o", "b.demo", "--force", "--json", *flags
        return json.loads(run_cli(*words).stdout)["seed"], indices("b.demo")

    drawn = held_out()
    assert held_out("--seed", drawn[0]) == drawn
    assert len({held_out("--seed", seed)[1][0] for seed in range(8)}) > 2


def test_inspect_lists_the_episodes_that_select_takes():
    listed = demotools.inspect(five(), list_episodes=True)["episode_list"]
    assert listed[2] == {"length": 2, "return": -2.0, "ending": "terminated"}
    assert "2 2 -2 terminated" in " ".join(
        run_cli("inspect", "five.demo", "--episodes").stdout.split()
    )


@needs_shared
@pytest.mark.parametrize("name", ["Expert3DBall", "bare_archer", "bolasDemo3", "AutonomousDriver"])
def test_real_recordings_keep_their_labels(name):
    path = REAL_DEMOS / f"{name}.demo"
    demotools.select([path, path], "out.demo", drop=[0])
    assert episodes_of("out.demo") == (episodes_of(path) * 2)[1:]
