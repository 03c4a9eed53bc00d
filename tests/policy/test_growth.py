"""A policy goes into an agent that has gained sensors, values or choices."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from networks import BUILDS, ENTITIES, KEYS, VECTOR, decisions, policy_of
from support import config, run_cli, saved_policy

import demotools
from demotools import ActionSpec, BehaviorSpec, DemotoolsError, ObservationSpec
from demotools.policy.growth.transfer import grown
from demotools.policy.layers import evaluating
from demotools.policy.onnx.export import checked_onnx
from demotools.rollout.policy_actor import PolicyActor


def named(name, *shape):
    return ObservationSpec(shape, name)


def assert_acts_alike(old, new, old_view):
    """`old_view` gives the earlier sensors' rows from the later ones', whose rest is random."""
    actors = PolicyActor(old, deterministic=True), PolicyActor(new, deterministic=True)
    actions = old.spec.action_spec
    for step in range(5):
        asked = decisions(new.spec, 16, seed=step)
        asked.action_masks[:] = True
        seen = [np.ascontiguousarray(rows) for rows in old_view(*asked.observations)]
        earlier = replace(
            asked, observations=seen, action_masks=np.ones((16, actions.mask_size), bool)
        )
        before, after = actors[0].act(earlier), actors[1].act(asked)
        size, count = actions.continuous_size, actions.discrete_size
        np.testing.assert_allclose(after.continuous[:, :size], before.continuous, atol=1e-4)
        np.testing.assert_array_equal(after.discrete[:, :count], before.discrete)
        assert not after.continuous[:, size:].any() and not after.discrete[:, count:].any()


@pytest.mark.parametrize("build", BUILDS)
def test_every_build_acts_as_before_after_it_gains_everything(build):
    sensors, options = BUILDS[build]
    sensors = [replace(each, name=f"s{index}") for index, each in enumerate(sensors)]
    old = policy_of(sensors, **options)
    actions = old.spec.action_spec

    def widened(sensor):
        can_grow = sensor.size and (len(sensor.shape) == 1 or sensor.variable_length)
        return (
            replace(sensor, shape=(*sensor.shape[:-1], sensor.shape[-1] + 2))
            if can_grow
            else sensor
        )

    added = [named("camera", 3, 36, 36), replace(named("goal", 2), is_goal=True), named("more", 3)]
    added += [] if any(each.variable_length for each in sensors) else [ENTITIES]
    later = BehaviorSpec(
        (*added, *map(widened, reversed(sensors))),
        ActionSpec(actions.continuous_size + 1, (*(n + 2 for n in actions.discrete_branches), 3)),
    )
    new = grown(old, later, "x")

    def old_view(*rows):
        pairs = zip(reversed(rows[len(added) :]), sensors, strict=True)
        return [values[..., : sensor.shape[-1]] for values, sensor in pairs]

    assert_acts_alike(old, new, old_view)
    checked_onnx(new, build)


@pytest.mark.parametrize(
    ("before", "after", "old_view"),
    [
        (  # Unity's names hold the sizes, and it sorts sensors by name.
            [named("Rays", 4), named("VectorSensor_size3", 3)],
            [named("Rays", 4), named("StackingSensor_size2_VectorSensor_size4", 8)],
            lambda rays, stack: [rays, stack[:, 4:7]],
        ),
        (
            [named("StackingSensor_size2_VectorSensor_size2", 4)],
            [named("StackingSensor_size2_VectorSensor_size3", 6)],
            lambda stack: [stack[:, [0, 1, 3, 4]]],
        ),
        ([named("a", 2), named("b", 2)], [named("b", 2), named("a", 2)], lambda b, a: [a, b]),
        ([named("obs", 3)], [named("lamp", 5), named("state", 3)], lambda _, state: [state]),
        (
            [named("", 3), named("", 2)],
            [named("", 4), named("", 4)],
            lambda a, b: [a[:, :3], b[:, :2]],
        ),
        (
            [named("G-OneHot", 2, 20, 20)],
            [named("G-OneHot", 5, 20, 20)],
            lambda grid: [grid[:, :2]],
        ),
        (
            [named("Camera", 3, 20, 20)],
            [named("StackingSensor_size2_Camera", 6, 20, 20)],
            lambda frames: [frames[:, 3:]],
        ),
    ],
)
def test_values_are_followed_to_their_new_places(before, after, old_view):
    old = policy_of(before, extra={"history": 1})
    assert_acts_alike(
        old, grown(old, BehaviorSpec(tuple(after), old.spec.action_spec), "x"), old_view
    )


def test_a_buffer_gains_rows():
    old = policy_of([ENTITIES])
    new = grown(old, replace(old.spec, observation_specs=(replace(ENTITIES, shape=(9, 3)),)), "x")

    def old_view(rows):
        rows[:, 6:] = 0
        return [rows[:, :6]]

    assert_acts_alike(old, new, old_view)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ([named("a", 3)], [named("a", 2)], "has become smaller"),
        ([named("a", 3)], [named("b", 3), named("c", 4)], "still there"),
        ([named("", 3)], [named("", 3), named("", 3)], "which of the sensors are new"),
        ([named("RayPerceptionSensor", 6)], [named("RayPerceptionSensor", 9)], "rays or tags"),
        ([named("eye", 1, 20, 20)], [named("eye", 3, 20, 20)], "other colors"),
        ([named("eye", 3, 20, 20)], [named("eye", 3, 24, 24)], "height or width"),
        ([ENTITIES], [ENTITIES, replace(ENTITIES, shape=(2, 2))], "a new buffer"),
    ],
)
def test_what_cannot_be_matched_is_shown_side_by_side(before, after, reason):
    old = policy_of(before)
    with pytest.raises(DemotoolsError, match=reason) as refusal:
        grown(old, BehaviorSpec(tuple(after), old.spec.action_spec), "old.pt")
    shown = [each.describe(with_name=True) for each in (*before, *after)]
    assert all(text in str(refusal.value) for text in [*shown, "demotools edit"])


@pytest.mark.parametrize("options", [{}, {"head": KEYS, "extra": {"residual": {}}}])
def test_new_values_get_statistics_of_their_own(options):
    old = policy_of([VECTOR], **options)
    old.normalizer.count.fill_(1e6)
    new = grown(old, replace(old.spec, observation_specs=(ObservationSpec((6,)),)), "x")
    rows = torch.randn(500, 6) * 100 + 1000
    with evaluating(new):
        new.update_normalizer([rows])
        scaled = new.normalizer([rows]).vector[:, 5]
    assert (scaled.mean().item(), scaled.std().item()) == pytest.approx((0, 1), abs=0.01)
    np.testing.assert_allclose(new.normalizer.shift[:5], old.normalizer.shift, atol=0.6)


class Lamps(gym.Env):
    """Press the key that the lamp shows. With `alarm`, a third key is right when that is on."""

    def __init__(self, alarm=False):
        boxes = {"lamp": spaces.Box(-1, 1, (1,)), "alarm": spaces.Box(0, 500, (1,))}
        self.observation_space = spaces.Dict(boxes if alarm else {"lamp": boxes["lamp"]})
        self.action_space, self.alarm = spaces.Discrete(2 + alarm), alarm

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.lamp, self.is_on = self.np_random.integers(2), self.np_random.random() < 0.5
        seen = {
            "lamp": np.float32([2 * self.lamp - 1]),
            "alarm": np.float32([400 + 50 * self.is_on]),
        }
        self.seen = {key: seen[key] for key in self.observation_space}
        return self.seen, {}

    def step(self, action):
        wanted = 2 if self.alarm and self.is_on else self.lamp
        return self.seen, float(action == wanted), True, False, {}


def test_a_run_keeps_what_it_knew_and_learns_the_new_sensor_and_choice(caplog):
    def score(run, **options):
        return demotools.evaluate(run["folder"], Lamps, 200, seed=5, env_kwargs=options)[
            "mean_return"
        ]

    def trained(name, steps, **options):
        settings = config(max_steps=steps, network_settings={"normalize": True})
        return demotools.train(settings, Lamps, name, seed=0, **options)

    assert score(trained("old", 2500)) == 1
    changed = {"env_kwargs": {"alarm": True}, "initialize_from": "old"}
    assert 0.4 < score(trained("kept", 16, **changed), alarm=True) < 0.6  # Right while it is off.
    assert "sensor 0 (vector 1 'alarm') is new" in caplog.text
    run = trained("new", 12_000, **changed)
    assert score(run, alarm=True) == 1
    assert saved_policy(run).config.new_values == [0]
    trained("new", 12_100, env_kwargs={"alarm": True}, resume=True)


def test_a_smaller_agent_is_refused_before_anything_is_written():
    demotools.train(config(max_steps=16), "Acrobot-v1", "old")
    words = ["--env", "CartPole-v1", "--run-id", "new", "--initialize-from", "old"]
    result = run_cli("train", "results/old/configuration.yaml", *words)
    assert result.exit_code == 1 and "vector 6" in result.stderr and "vector 4" in result.stderr
