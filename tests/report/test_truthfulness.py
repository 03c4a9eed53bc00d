"""What the page says stays true, and its commands mean what was ticked."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pages import opened, serious_violations
from support import run_cli

import demotools
from demotools import Demonstrations


def takes(returns, length=20, actions=1, seen=None):
    rng, steps = np.random.default_rng(len(returns) + int(sum(returns))), len(returns) * length
    is_last = np.arange(steps) % length == length - 1
    return Demonstrations.from_arrays(
        rng.normal(size=(steps, 2)) if seen is None else seen,
        rng.uniform(-1, 1, (steps, actions)),
        is_last * np.repeat(returns, length),
        terminated=is_last,
    )


def run(page):
    return run_cli(*shlex.split(page.inner_text("#command"))[1:])


@pytest.fixture
def folder():
    Path("in").mkdir()
    takes([1, 2]).save("in/b.demo")
    takes([3, 4]).save("in/c.demo")


def test_the_command_means_the_same_episodes_after_the_folder_has_changed(browser, folder):
    demotools.write_report("in", "r.html")
    with opened(browser) as page:
        assert page.locator("td:last-child").all_inner_texts() == [
            str(Path("in", f"{name}.demo")) for name in "bbcc"
        ]
        page.get_by_label("Keep episode 2").check()
        takes([9]).save("in/a.demo")
        assert run(page).exit_code == 0
        assert demotools.load("in-selected.demo").returns.tolist() == [3]
        Path("in-selected.demo").unlink()
        for changed in ([1, 2, 7], [5, 6]):
            takes(changed).save("in/b.demo", force=True)
            assert "have changed since" in run(page).stderr
    assert f"in {Path('in/c.demo')}" in run_cli("inspect", "in", "--episodes").stdout


@pytest.mark.parametrize("path", [".", "../in", "./"])
def test_the_command_writes_outside_the_input_folder(browser, folder, monkeypatch, path):
    monkeypatch.chdir("in")
    demotools.write_report(path, "r.html")
    with opened(browser) as page:
        page.click("#tick-all")
        assert run(page).exit_code == 0
    assert len(demotools.load(".")) == len(demotools.load("../in-selected.demo")) == 4


def test_the_good_takes_can_be_ticked_and_advice_shows_as_code(browser):
    takes([5, 0, 5, 5, 0, 5]).save("a.demo")
    demotools.write_report("a.demo", "r.html")
    with opened(browser) as page:
        assert "`" not in page.inner_text("main")
        advised = page.locator(".flaw code").first.inner_text()
        assert advised == "demotools select a.demo -o a-selected.demo --drop 1,4"
        page.get_by_role("button", name="those that did not fail").click()
        assert page.inner_text("#command").endswith("--episodes 0,2-3,5")


def test_a_warning_about_many_files_comes_once(browser):
    Path("in").mkdir()
    for index in range(7):
        demos = takes([index], length=20 + index)
        demos.actions.continuous[: index + 1] = 2
        demos.save(f"in/{index}.demo")
    demotools.write_report("in", "r.html")
    with opened(browser) as page:
        (finding,) = page.locator(".finding").all_inner_texts()
        assert "leave [-1, 1]" in finding and "The same in 6 more" in finding


def test_a_channel_that_changes_briefly_is_not_called_constant(browser):
    frames = np.zeros((900, 8, 8, 3), np.uint8)
    frames[:, 0, 0, 0], frames[502, 3, 3, 1] = np.arange(900) % 200, 255
    demotools.write_report(takes([1], 900, seen=frames), "r.html")
    with opened(browser) as page:
        assert "1 never changes: channel 2" in page.inner_text("#sensors figcaption")
        assert page.evaluate("data.sensors[0].high")[1] == 1


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_a_value_with_nans_is_named_and_not_called_constant(browser, odd):
    demos = takes([1])
    seen = np.column_stack([np.ones(21), np.arange(21), np.full(21, odd), np.ones(21)])
    seen[4, :2] = odd
    like = Demonstrations.from_arrays(np.ones((20, 4)), demos.actions.continuous)
    demotools.write_report(replace(like, observations=(np.float32(seen),)), "r.html")
    with opened(browser) as page:
        caption = page.inner_text("#sensors figcaption")
        assert "1 never changes: value 3; NaN or infinite on some steps: value 0-2" in caption
        assert page.evaluate("[data.sensors[0].low[1], data.sensors[0].high[1]]") == [0, 20]
        shades = page.evaluate("document.getElementById('traces').data.at(-1).z")
        assert [shades[0][4], shades[1][4]] == [None, None] and shades[1][19] > 200


def test_in_a_narrow_window_the_frame_stays_in_sight_and_space_plays(browser):
    frames = np.random.default_rng(0).integers(255, size=(800, 8, 8, 3), dtype=np.uint8)
    demotools.write_report(takes([1] * 8, 100, 9, frames), "r.html")
    with opened(browser, viewport={"width": 400, "height": 700}) as page:
        page.get_by_label("Open episode 6").click()
        for _ in range(5):
            page.keyboard.press("ArrowRight")
        for label in ("Pause", "Play"):
            page.keyboard.press("Space")
            assert page.inner_text("#play") == label
            assert int(page.inner_text("#step").split()[1]) >= 6
            box = page.locator(".camera").bounding_box()
            assert 0 <= box["y"] < 700 - box["height"]


def test_a_reload_keeps_the_episode_and_all_actions_are_drawn(browser):
    demotools.write_report(takes([1, 1, 1], actions=39), "r.html")
    with opened(browser) as page:
        page.get_by_label("Open episode 2").click()
        page.fill("#scrubber", "7")
        page.reload()
        assert (page.inner_text("#playing"), page.inner_text("#step")) == (
            "Episode 2",
            "step 8 of 20",
        )
        assert "Continuous 38" in page.inner_text("#timeline") and page.is_visible("#action-38")


def test_the_page_shows_who_acted_and_cuts_steps_out(browser):
    demos = takes([1, 1])
    replace(demos, acted_by=np.uint8([1] * 25 + [2] * 15)).save("a.demo")
    demotools.write_report("a.demo", "r.html")
    with opened(browser) as page:
        assert "25 by the agent, 15 corrections" in page.inner_text(".figures")
        page.get_by_label("Open episode 1").click()
        for place, button, who in [(9, "#cut-from", "a correction"), (3, "#cut-to", "the agent")]:
            page.fill("#scrubber", str(place))
            assert f"Acted by: {who}" in page.inner_text("#now")
            page.click(button)
        page.reload()
        assert page.inner_text("#command").endswith("--cut 1:4-10")
        assert run(page).exit_code == 0 and serious_violations(page) == []
        page.get_by_label("Undo the cut 1:4-10").click()
        assert page.inner_text("#command") == "# No steps are chosen."
    assert demotools.load("a-cut.demo").lengths.tolist() == [20, 3, 10]
