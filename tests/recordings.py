"""Random recordings, and a plain form in which two can be compared exactly."""

from pathlib import Path

import numpy as np
from hypothesis import strategies as st
from support import pair, write_pairs

import demotools
from demotools import ActionSpec, BehaviorSpec, Ending, ObservationSpec
from demotools.format.generated import demo_pb2 as pb
from demotools.format.records import RecordBuilder, mark_ending
from demotools.format.specs import brain_parameters

NAMES = st.sampled_from(["", "rays", "Kamera ü/1", "=cmd()", "-1+2", "a,b;c", "@x\n'\"", ".."])


@st.composite
def sensors(draw, images):
    kind = draw(st.sampled_from(["vector", "buffer", *["png", "grid"] * images]))
    size = st.integers(1, 4)
    shape = {
        "vector": st.tuples(st.integers(1, 5)),
        "buffer": st.tuples(size, size),
    }.get(kind, st.tuples(st.integers(1, 7), size, size))
    spec = ObservationSpec(draw(shape), draw(NAMES), draw(st.booleans()), kind == "buffer")
    return spec, kind == "png"


@st.composite
def recordings(draw, images=True):
    """A function that writes one random recording to a path."""
    stored = draw(st.lists(sensors(images), min_size=1, max_size=3))
    if draw(st.booleans()):
        stored.insert(draw(st.integers(0, len(stored))), (ObservationSpec((0,), "none"), False))
    branches = draw(st.lists(st.integers(1, 4), max_size=3))
    actions = ActionSpec(draw(st.integers(0 if branches else 1, 3)), branches)
    episodes = draw(
        st.lists(st.tuples(st.integers(1, 4), st.sampled_from(Ending)), min_size=1, max_size=4)
    )
    behavior, seed = draw(NAMES), draw(st.integers(0, 2**16))
    provenance = (
        {"action_bounds": [[-0.4, 3]] * actions.continuous_size} if draw(st.booleans()) else {}
    )

    def write(path):
        rng = np.random.default_rng(seed)
        builder = RecordBuilder(BehaviorSpec(tuple(spec for spec, _ in stored), actions))

        def seen():
            observations = [
                rng.integers(256, size=spec.shape, dtype=np.uint8)
                if is_png
                else (rng.normal(size=spec.shape) * 10.0 ** rng.integers(-9, 9)).astype("f4")
                for spec, is_png in stored
            ]
            return observations, rng.random(actions.mask_size) < 0.8

        pairs = []
        for length, ending in episodes:
            pairs.append(builder.first(*seen()))
            for _ in range(length):
                action = actions.random_action(1, rng)
                choices = action.discrete[0] - (rng.random() < 0.1)  # Out of range at times.
                pairs.append(
                    builder.after(2 * action.continuous[0], choices, rng.normal(), *seen())
                )
                pairs[-1].agent_info.group_reward = rng.integers(3) * 0.3
            mark_ending(pairs[-1], ending)
        brain = brain_parameters(behavior, actions, provenance)
        demotools.write_demo(path, pb.DemonstrationMetaProto(), brain, pairs)
        return Path(path)

    return write


def episodes_of(path, actions=None):
    return [
        {
            "observations": [
                (np.asarray(each).dtype, np.asarray(each).tolist()) for each in episode.observations
            ],
            "continuous": episode.actions.continuous.tolist(),
            "discrete": episode.actions.discrete.tolist(),
            "rewards": episode.rewards.tolist(),
            "group_rewards": episode.group_rewards.tolist(),
            "masks": episode.action_masks.tolist(),
            "ending": episode.ending,
        }
        for episode in demotools.load(path, actions).episodes
    ]


def contents(path):
    demos = demotools.load(path)
    return demos.spec, demos.behavior, episodes_of(path)


def write_steps(path, episodes, name="Test"):
    """Episodes as (observations, continuous actions, rewards, ending), all of single numbers."""
    pairs = []
    for observations, actions, rewards, ending in episodes:
        pairs += [
            pair([seen], [action], reward=reward)
            for seen, action, reward in zip(observations, [0, *actions], [0, *rewards], strict=True)
        ]
        if ending:
            mark_ending(pairs[-1], Ending(ending))
    return write_pairs(path, pairs, continuous=1, name=name)


def steps_of(path):
    return [
        (
            episode.observations[0][:, 0].tolist(),
            episode.actions.continuous[:, 0].tolist(),
            episode.rewards.tolist(),
            episode.ending.value,
        )
        for episode in demotools.load(path).episodes
    ]
