import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from demotools import ActionSpec, DemotoolsError
from demotools.envs.observations import ObservationCodec
from demotools.envs.spaces import ActionCodec

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2)])
LEAVES = st.one_of(
    st.builds(
        lambda low, span, shape: spaces.Box(low, low + span, shape),
        st.integers(-9, 9),
        st.integers(0, 9),
        SHAPES,
    ),
    st.builds(lambda shape: spaces.Box(-3, 40, shape, np.int64), SHAPES),
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.sampled_from([([2, 3], [5, -1]), ([[2, 3], [4, 1]], None)]).map(
        lambda a: spaces.MultiDiscrete(a[0], start=a[1])
    ),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, [2, 2]])),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)
HYBRID = spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.Discrete(2), spaces.MultiDiscrete([3])))


@given(SPACES)
def test_actions_survive_the_round_trip(space):
    space.seed(0)
    codec, natives = ActionCodec(space), [space.sample() for _ in range(3)]
    actions = codec.encode(natives)
    assert (np.abs(actions.continuous) <= 1).all()
    for native, decoded in zip(natives, codec.decode(actions), strict=True):
        assert space.contains(decoded)
        np.testing.assert_allclose(
            spaces.flatten(space, decoded), spaces.flatten(space, native), atol=1e-5
        )


@given(SPACES)
def test_sensors_hold_what_gymnasium_flattens_to(space):
    space.seed(0)
    codec, native = ObservationCodec(space), space.sample()
    sensors = codec.encode([native])
    assert [sensor.shape[1:] for sensor in sensors] == [spec.shape for spec in codec.specs]
    assert data_equivalence(np.hstack(sensors)[0], spaces.flatten(space, native).astype(np.float32))


def test_box_bounds_map_onto_minus_one_to_one():
    codec = ActionCodec(spaces.Box(np.float32([0, -2]), np.float32([10, 6])))
    assert codec.encode([[0, 6], [7.5, 2]]).continuous.tolist() == [[-1, 1], [0.5, 0]]


@pytest.mark.parametrize(
    "mask",
    [
        np.array([0, 1, 1, 1, 0], np.int8),
        [False, True, True, True, False],
        ([0, 1], [1, 1, 0]),
        (None, np.array([0, 1]), (np.array([1, 1, 0]),)),
    ],
)
def test_masks_may_be_flat_per_branch_or_shaped_like_the_space(mask):
    masks = ActionCodec(HYBRID).masks([{"action_mask": mask}, {}])
    assert masks.tolist() == [[False, True, True, True, False], [True] * 5]


def test_dict_and_multibinary_masks():
    space = spaces.Dict(fire=spaces.MultiBinary(3), move=spaces.Box(-1, 1), tool=spaces.Discrete(2))
    masks = ActionCodec(space).masks([{"action_mask": {"fire": np.array([0, 1, 2])}}])
    assert masks.astype(int).tolist() == [[1, 0, 0, 1, 1, 1, 1, 1]]


def test_what_does_not_fit_is_refused_with_the_way_out():
    with pytest.raises(DemotoolsError, match="finite bounds"):
        ActionCodec(spaces.Box(-np.inf, 1, (1,)))
    with pytest.raises(DemotoolsError, match="not supported"):
        ObservationCodec(spaces.Text(5))
    with pytest.raises(DemotoolsError, match="Give 5 flags"):
        ActionCodec(HYBRID).masks([{"action_mask": [1, 1]}])
    for action in [
        ([0, 0], 2, [0]),
        ([0], 0, [0]),
        ([np.nan, 0], 0, [0]),
        ([0, 0], 0.5, [0]),
        None,
    ]:
        with pytest.raises(DemotoolsError, match="does not fit the action space"):
            ActionCodec(HYBRID).encode([action])


def test_random_actions_are_valid_and_obey_masks():
    spec, masks = ActionSpec(2, (3, 2)), np.tile([False, True, True, True, False], (200, 1))
    actions = spec.random_action(200, np.random.default_rng(0), masks)
    spec.validate(actions, 200)
    assert set(map(tuple, actions.discrete.tolist())) == {(1, 0), (2, 0)}


@pytest.mark.parametrize(
    ("shape", "high", "dtype", "sensor"),
    [
        ((24, 32, 3), 255, np.uint8, (3, 24, 32)),
        ((24, 32), 255, np.uint8, (1, 24, 32)),
        ((4, 24, 32), 255, np.uint8, (4, 24, 32)),
        ((2, 24, 32, 3), 255, np.uint8, (6, 24, 32)),
        ((24, 32, 3), 1, np.float32, (3, 24, 32)),
        ((3, 3), 255, np.uint8, (9,)),
        ((24, 32), 1, np.float32, (768,)),
        ((24, 32, 3), 9, np.float32, (2304,)),
    ],
)
def test_frames_are_cameras_in_every_usual_form(shape, high, dtype, sensor):
    space = spaces.Box(0, high, shape, dtype, seed=0)
    (encoded,) = ObservationCodec(space).encode([frame := space.sample()])
    assert encoded.shape == (1, *sensor)
    if len(sensor) == 3:
        pixel = frame[..., 5, 7, :] if shape[-1] == 3 else frame[..., 5, 7]
        assert encoded[0, :, 5, 7].tolist() == pixel.ravel().tolist()
