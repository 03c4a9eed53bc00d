"""The report as people use it: by keyboard, in a small or dark window, and with large data."""

import re
import shlex

import numpy as np
import pytest
from pages import opened, serious_violations
from recordings import write_steps
from support import config, run_cli
from toys import Dock, record_docking

import demotools
from demotools import Demonstrations
from demotools.report import playback

RETURNS = [12345.6, 0, -3, 7]


@pytest.fixture
def report():
    episodes = [(range(201), [0.5] * 200, [0] * 199 + [total], "terminated") for total in RETURNS]
    demotools.write_report(write_steps("a.demo", episodes), "r.html")


def tab_to(page, name):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel") == name:
            return
    raise AssertionError(f"Tab never reaches {name}")


def test_the_keyboard_alone_opens_steps_ticks_and_copies(browser, report):
    with opened(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        tab_to(page, "Open episode 1")
        for key in ["ArrowDown", "Enter", *["ArrowRight"] * 3, "ArrowLeft"]:
            page.keyboard.press(key)
        assert (page.inner_text("#playing"), page.inner_text("#step")) == (
            "Episode 2",
            "step 3 of 200",
        )
        for key in ["Shift+Tab", "Space", "ArrowDown", "Space", "Escape", "Enter"]:
            page.keyboard.press(key)
        page.get_by_text("Copied").wait_for()
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied.startswith("demotools select a.demo -o a-selected.demo --fingerprint ")
        assert copied.endswith(" --episodes 2-3")


@pytest.mark.parametrize("sorts", [0, 1, 2])
def test_back_and_reload_keep_the_ticks_on_their_episodes(browser, report, sorts):
    def ticked():
        rows = page.locator("tr:has(input:checked)").all()
        return sorted(int(row.get_attribute("data-episode")) for row in rows)

    with opened(browser) as page:
        for _ in range(sorts):
            page.click("[data-sort=return]")
        for index in (0, 1):
            page.get_by_label(f"Keep episode {index}").check()
        page.goto("about:blank")
        for come_back in (page.go_back, page.reload):
            come_back()
            assert ticked() == [0, 1] and page.inner_text("#command").endswith("--episodes 0-1")
        other = [([0, 1], [0.5], [1], "terminated")] * 3
        demotools.write_report(write_steps("b.demo", other), "r.html", force=True)
        page.reload()
        assert ticked() == []


def test_a_sampled_episode_names_the_step_of_its_frame_and_keeps_its_rewards(browser, monkeypatch):
    monkeypatch.setattr(playback, "_FRAME_BYTES", 4000)
    monkeypatch.setattr(playback, "_MAX_STEPS", 60)
    frames = np.arange(250, dtype=np.uint8)[:, None, None, None] * np.ones((24, 24, 3), np.uint8)
    rewards = 5.0 * (np.arange(250) == 101)
    demos = Demonstrations.from_arrays(frames, np.arange(250.0)[:, None] / 250, rewards)
    demotools.write_report(demos, "r.html")
    with opened(browser) as page:
        shown = []
        for _ in range(int(page.get_attribute("#scrubber", "max")) + 1):
            text, source = page.inner_text("#player"), page.get_attribute(".camera", "src")
            step, of_frame = (
                int(re.search(pattern, text)[1]) for pattern in (r"step (\d+) of", r"of step (\d+)")
            )
            assert source == playback.data_url(demos.observations[0][of_frame - 1], "PNG")
            assert f"Continuous 0: {(step - 1) / 250:.4g}" in text
            assert ("no frame of the current step" in text) == (step != of_frame)
            shown.append((step, step == of_frame, "Reward: 5" in text))
            page.dispatch_event("#forward", "click")
    assert [step for step, _, is_paid in shown if is_paid] == [102]
    assert {has_frame for _, has_frame, _ in shown} == {False, True}


def test_a_narrow_window_keeps_the_scrubber(browser, report):
    with opened(browser, viewport={"width": 320, "height": 640}) as page:
        assert page.locator("#scrubber").bounding_box()["width"] > 250
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        page.click("#scrubber")
        assert re.fullmatch(r"step (99|10\d) of 200", page.inner_text("#step"))


def test_every_sensor_value_is_checked_and_dead_ones_are_named(browser):
    seen = np.random.default_rng(0).normal(size=(30, 2500))
    seen[:, [3, 300, 301, 302, 2499]] = 1
    demotools.write_report(Demonstrations.from_arrays(seen, seen[:, :1] / 9), "r.html")
    with opened(browser) as page:
        assert "5 never change: values 3, 300-302, 2499" in page.inner_text("#sensors figcaption")
        assert "1,024 of the 2,495 sensor values" in page.inner_text("#sampling")


def test_step_buttons_and_speed(browser, report):
    with opened(browser) as page:
        assert page.inner_text("#step") == "step 1 of 200"
        for button in ("Previous", "Next", "Next", "Next", "Previous"):
            page.get_by_role("button", name=f"{button} step").click()
        assert page.inner_text("#step") == "step 3 of 200"
        page.clock.install()
        page.clock.pause_at("2100-01-01")
        page.click("#play")
        for speed, step in [("0.1", 6), ("2", 66)]:
            page.select_option("#speed", speed)
            page.clock.run_for(2010)
            assert page.inner_text("#step") == f"step {step} of 200"
        page.fill("#scrubber", "199")
        assert page.inner_text("#step") == "step 200 of 200"


def test_returns_keep_their_digits_and_zero_has_a_mark(browser, report):
    with opened(browser) as page:
        assert page.locator("td:nth-child(3)").all_inner_texts() == ["12,345.6", "0", "-3", "7"]
        assert "from -3 to 12,345.6" in page.inner_text(".figures")
        dots = page.locator("#by-return .scatterlayer .point")
        assert dots.count() == 4 and dots.nth(1).bounding_box()["height"] >= 4


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_page_follows_the_theme_and_is_accessible(browser, theme):
    demotools.record("Goal1DCamera-v0", "a.demo", "expert", 5, seed=0)
    demotools.record("Goal1DCamera-v0", "b.demo", "random", 5, seed=0)
    demotools.write_report("a.demo", "r.html", against="b.demo")

    def is_bright(selector, style):
        color = page.eval_on_selector(selector, f"each => getComputedStyle(each).{style}")
        return int(re.search(r"\d+", color)[0]) > 127

    with opened(browser, color_scheme=theme) as page:
        assert is_bright("body", "backgroundColor") == (theme == "light")
        assert is_bright(".xtick text", "fill") == is_bright("h1", "color") == (theme == "dark")
        assert serious_violations(page) == []


def test_ticks_become_marks_and_the_learned_progress_is_drawn(browser, monkeypatch):
    monkeypatch.setattr("gail.progress_model._UPDATES", 100)
    demotools.edit(record_docking("a.demo", 3, 1), "e.demo", good="0,2")
    settings = config(reward_signals={"progress": {"demo_path": "e.demo"}}, max_steps=16)
    demotools.write_report("e.demo", "r.html", model=demotools.train(settings, Dock, "r")["folder"])
    with opened(browser) as page:
        assert "learned progress" in page.inner_text("#timeline")
        progress = page.evaluate("data.playable[0].progress")
        assert progress[-1] > 2 * progress[0]
        page.get_by_label("Keep episode 1").check()
        page.select_option("#purpose", "mark")
        run_cli(*shlex.split(page.inner_text("#command"))[1:])
    assert demotools.load("e-marked.demo").marks == (1, 1, 1, -1)
