"""Rollouts and replay give back what went in, and hold each image once."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from demotools.rl.batch import Transitions, concatenate
from demotools.rl.buffers import ReplayBuffer, split_sequences

# Per tick, the agents that step, and whether that ends each one's episode.
TICKS = st.lists(st.dictionaries(st.integers(0, 3), st.booleans(), min_size=1), min_size=1)


def play(ticks, side=2):
    """Yields each tick's steps. A step's reward is its number, and each frame is unique."""
    frames, counter, steps = {}, iter(range(10**6)), 0
    for tick in ticks:
        seen = [frames.pop(agent) if agent in frames else next(counter) for agent in tick]
        following = [next(counter) for _ in tick]
        frames |= {a: frame for a, frame in zip(tick, following, strict=True) if not tick[a]}
        nothing, ended = np.zeros((len(tick), 0), "f4"), np.array(list(tick.values()))
        yield Transitions(
            *(sensors(values, side) for values in (seen, following)),
            *[nothing] * 4,
            rewards=np.arange(steps, steps := steps + len(tick), dtype="f4"),
            group_reward=nothing,
            terminated=ended,
            truncated=np.zeros_like(ended),
            raw_continuous=nothing,
            log_prob=nothing,
            policy_version=nothing,
            episode_id=np.array(list(tick)),
            group_id=nothing,
            lstm_state=nothing[:, None],
        )


def sensors(values, side):
    column = np.array(values, "f4")[:, None]
    images = np.tile((column % 256).astype("u1")[:, :, None, None], (1, 3, side, side))
    return [column, images]


def filled(ticks, capacity, sequence_length=1):
    buffer, parts = ReplayBuffer(capacity, sequence_length), list(play(ticks))
    for steps in parts:
        buffer.add(steps)
    return buffer, concatenate(parts)[-capacity:]


def assert_same_frames(buffer, expected):
    held = buffer.take(buffer.newest_rows(len(buffer)))
    assert held.rewards.tolist() == expected.rewards.tolist()
    for side in ("observations", "next_observations"):
        for actual, wanted in zip(getattr(held, side), getattr(expected, side), strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


@given(TICKS, st.integers(1, 30))
def test_the_newest_steps_come_back_whole_also_from_a_checkpoint(ticks, capacity):
    buffer, expected = filled(ticks, capacity)
    assert_same_frames(buffer, expected)
    restored = ReplayBuffer(capacity + 3)
    restored.restore(buffer.saved())
    assert_same_frames(restored, expected)


@given(TICKS, st.integers(1, 30), st.integers(1, 5))
def test_sequences_cover_every_step_once_and_never_cross_an_episode(ticks, capacity, length):
    buffer, _ = filled(ticks, capacity, length)
    rows, lengths = buffer.sequences(np.flatnonzero(buffer.starts_sequence[: len(buffer)]))
    assert sorted(rows) == list(range(len(buffer)))
    assert lengths.max() <= length
    for sequence in np.split(rows, lengths.cumsum()[:-1]):
        steps = buffer.take(sequence)
        assert (steps.next_observations[0][:-1] == steps.observations[0][1:]).all()
    groups = list(split_sequences(rows, lengths, 4))
    assert np.concatenate([own for own, _ in groups]).tolist() == rows.tolist()
    assert all(len(own) == own_lengths.sum() for own, own_lengths in groups)


def test_each_image_is_held_once_as_bytes():
    ticks = [dict.fromkeys(range(4), tick % 50 == 49) for tick in range(500)]
    tracemalloc.start()
    buffer = ReplayBuffer(1000)
    for steps in play(ticks, side=84):
        buffer.add(steps)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 1 < held / (1000 * 3 * 84 * 84) < 1.1
