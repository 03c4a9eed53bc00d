import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demotools.rl.advantages import generalized_advantages
from demotools.rl.schedules import quadratic_decay, scheduled


@given(
    st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.integers(-5, 5)), min_size=1),
    st.integers(1, 6),
)
def test_advantages_agree_with_a_plain_loop(steps, horizon):
    agents, ended, errors = map(np.array, zip(*steps, strict=True))
    expected = np.zeros(len(steps))
    for agent in set(agents):
        segment = []
        for row in np.flatnonzero(agents == agent):
            segment.append(row)
            for age, earlier in enumerate(reversed(segment)):
                expected[earlier] += 0.9**age * errors[row]
            if ended[row] or len(segment) == horizon:
                segment = []
    actual = generalized_advantages(
        horizon, errors[:, None].astype(float), agents, ended, np.array([0.9])
    )
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-9)


def test_schedules():
    assert [scheduled("linear", 0.3, 0.1, step, 100) for step in (0, 50, 200)] == pytest.approx(
        [0.3, 0.2, 0.1]
    )
    assert scheduled("constant", 0.3, 0.1, 50, 100) == 0.3
    assert scheduled("linear", 0, 1e-5, 50, 100) == 0
    assert [quadratic_decay(step, 4) for step in (-1, 0, 2, 4, 9)] == [1, 1, 0.25, 0, 0]
