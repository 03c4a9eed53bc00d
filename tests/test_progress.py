"""Progress as lines of the log, where stderr is no terminal."""

import logging

import pytest
from support import config

import demotools
from demotools import progress


@pytest.fixture(autouse=True)
def a_line_for_every_update(monkeypatch, caplog):
    monkeypatch.setattr(progress, "_LINE_INTERVAL_S", 0)
    caplog.set_level(logging.INFO)


@pytest.mark.parametrize(("initial", "step"), [(0, 1001), (999, 2), (1001, 0)])
def test_the_count_may_pass_the_total(caplog, initial, step):
    with progress.progress_bar("Counting", 1000, "step", initial) as bar:
        bar.update(step)
    assert "Counting: 1,001 of 1,000 steps" in caplog.text


def test_a_run_whose_last_rollout_passes_max_steps_ends_well(caplog):
    run = demotools.train(config(max_steps=100), "Goal1DHybrid-v0", "r", seed=0)
    assert run["behaviors"]["Task"]["steps"] == 112
    assert "112 of 100 steps" in caplog.text
