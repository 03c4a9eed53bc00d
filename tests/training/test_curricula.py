import numpy as np
import pytest
from support import config, saved_state, scalars
from toys import Toy

import demotools


@pytest.fixture
def school():
    """Each episode's return is its `level`. `told` lists the options of every reset."""

    class School(Toy):
        told = []  # noqa: RUF012

        def reset(self, *, seed=None, options=None):
            self.told.append(options)
            self.level = options["level"]
            return super().reset(seed=seed)

        def outcome(self, action):
            return self.level / self.length, False

    return School


def course(*lessons, steps=3000, **shared):
    curriculum = [
        {
            "name": str(value),
            "value": value,
            "completion_criteria": {"behavior": "Task", "threshold": threshold} | shared,
        }
        for value, threshold in lessons
    ]
    parameters = {"level": {"curriculum": curriculum}}
    return config(max_steps=steps, summary_freq=100) | {"environment_parameters": parameters}


def levels(school):
    return [options["level"] for options in school.told]


def test_lessons_advance_at_their_shares_of_progress(school):
    run = demotools.train(
        course((1, 0.2), (2, 0.6), (3, 1), measure="progress"), school, "r", agents=1
    )
    assert [levels(school).index(level) * 10 for level in (2, 3)] == pytest.approx(
        [650, 1850], abs=70
    )
    assert scalars(run)["Environment/Lesson Number/level"][-1] == (3000, 2)


def test_a_lesson_needs_its_length_and_then_its_reward(school):
    settings = course((-5, -6), (-4, -3.5), (9, 0), min_lesson_length=50)
    demotools.train(settings, school, "r", agents=1)
    assert 50 <= levels(school).index(-4) <= 62
    assert set(levels(school)) == {-5, -4}  # Smoothing from 0 would have made -4 look like -3.


def test_a_resumed_run_begins_in_its_lesson(school):
    run = demotools.train(course((1, 0.5), (2, 5), (3, 0), steps=500), school, "r")
    assert saved_state(run, "extras")["lessons"] == {"level": 1}
    school.told.clear()
    demotools.train(course((1, 0.5), (2, 5), (3, 0), steps=900), school, "r", resume=True)
    assert set(levels(school)) == {2}


def test_samplers_draw_anew_for_each_episode(school):
    samplers = {
        "level": ("uniform", {"min_value": 2, "max_value": 4}),
        "mass": ("gaussian", {"mean": 10, "st_dev": 2}),
        "wind": ("multirangeuniform", {"intervals": [[0, 1], [7, 10]]}),
    }
    parameters = {
        name: {"sampler_type": kind, "sampler_parameters": own}
        for name, (kind, own) in samplers.items()
    }
    demotools.train(
        config(max_steps=6000) | {"environment_parameters": parameters}, school, "r", seed=0
    )
    level, mass, wind = np.array([list(options.values()) for options in school.told]).T
    assert (level.min(), level.max()) == pytest.approx((2, 4), abs=0.05)
    assert (mass.mean(), mass.std()) == pytest.approx((10, 2), abs=0.25)
    assert ((wind <= 1).mean(), (wind >= 7).mean()) == pytest.approx((0.25, 0.75), abs=0.06)
