"""The HTML report, in a real headless Chromium."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pages import opened, serious_violations
from support import REAL_DEMOS, config, needs_shared, pair, run_cli, sensor, write_pairs

import demotools
from demotools.data.commands import _powershell_word
from demotools.report import overview, playback

TAG = "</script><img src=x onerror=alert(1)>"


def test_scrubbing_and_ticking_give_frames_and_a_command_that_works(browser):
    name = "-it's $(a) <b>.demo"
    demotools.record("Goal1DCamera-v0", name, "random", 6, seed=0)
    assert run_cli("inspect", "--html", "r.html", "--", name).exit_code == 0
    demos = demotools.load(name)
    with opened(browser) as page:
        page.click("tr[data-episode='2'] td:nth-child(2)")
        page.fill("#scrubber", "4")
        assert page.inner_text("#step") == f"step 5 of {demos.lengths[2]}"
        assert f"Continuous 0: {demos.episodes[2].actions.continuous[4, 0]:.4g}" in page.inner_text(
            "#now"
        )
        frame = playback.data_url(demos.episodes[2].observations[0][4], "PNG")
        assert page.get_attribute(".camera", "src") == frame
        for index in (0, 2, 3, 4):
            page.get_by_label(f"Keep episode {index}").check()
        command = page.inner_text("#command")
        assert page.locator("#traces .trace").count() == 4
    assert command.endswith("--episodes 0,2-4")
    subprocess.run(f"{sys.executable} -m {command}", shell=True, check=True)
    assert (
        demotools.load(name.replace(".demo", "-selected.demo")).lengths.tolist()
        == demos.lengths[[0, 2, 3, 4]].tolist()
    )
    assert "--force" in run_cli("inspect", "--html", "r.html", "--", name).stderr


def test_names_stay_text_and_nan_breaks_nothing(browser):
    nan = float("nan")
    records = [pair([sensor([nan, step], name=TAG)], [nan], reward=nan) for step in range(4)]
    write_pairs(name := "<i onclick=x>.demo", records, 1, name=TAG)
    demotools.write_report(name, "r.html", against=name)
    with opened(browser) as page:
        assert page.inner_text("h1") == TAG and name in page.inner_text("#comparison h2")
        assert page.inner_text("body").count(TAG) == 2
        assert name in page.inner_text("header") and "NaN" in page.inner_text(".finding.error")
        assert page.locator("img, i").count() == 0


def test_an_empty_recording_has_a_page(browser):
    demotools.write_report(write_pairs("x.demo", [], 1), "r.html")
    with opened(browser) as page:
        assert "no step" in page.inner_text(".finding.error")


def test_disagreement_finds_the_bad_takes(browser):
    for name, policy, count in [("a", "expert", 12), ("b", "random", 3), ("c", "expert", 18)]:
        demotools.record("Salvage-v0", f"{name}.demo", policy, count, seed=count)
    demotools.merge(["a.demo", "b.demo", "c.demo"], "all.demo")
    demotools.clone("all.demo", "c", seed=0)  # From the bad takes too, as a user would.
    result = run_cli("inspect", "all.demo", "--html", "r.html", "--model", "results/c", "--json")
    assert set(np.argsort(json.loads(result.stdout)["disagreement"])[-3:]) == {12, 13, 14}
    with opened(browser) as page:
        assert set(page.locator("td:nth-child(2)").all_inner_texts()[:3]) == {"12", "13", "14"}
        assert "(model " in page.inner_text("#now")
        assert page.locator("#traces .legendtext").all_text_contents()[:2] == ["recorded", "model"]
        assert "how far the model's actions are" in page.inner_text("#disagreement")
        verdict = demotools.judge("all.demo", "results/c")
        assert verdict["rating"] in page.inner_text("#verdict")
        assert verdict["advice"].replace("`", "") in page.inner_text("#verdict")
        assert "Failed takes: episodes 12-14" in page.inner_text("#assessment")
        assert serious_violations(page) == []


def test_a_model_with_memory_follows_each_episode():
    demotools.record("Goal1DMemory-v0", "e.demo", "expert", 30, seed=0)
    settings = config(
        "bc",
        network_settings={"memory": {}},
        behavioral_cloning={"demo_path": "e.demo"},
        max_steps=300,
    )
    model = demotools.train(settings, run_id="c", seed=0)["behaviors"]["Task"]["model"]
    assert max(demotools.write_report("e.demo", "r.html", model=model)["disagreement"]) < 0.05


def test_a_large_recording_is_sampled_and_says_so(browser, monkeypatch):
    monkeypatch.setattr(overview, "MAX_LISTED", 10)
    monkeypatch.setattr(playback, "_FRAME_BYTES", 10_000)
    demotools.record("Goal1DCamera-v0", "e.demo", "random", 40, seed=0)
    demotools.write_report("e.demo", "r.html")
    assert (
        sum(
            map(
                len,
                re.findall(
                    r'"data:image/[^"]{50,}',
                    Path("r.html").read_text().split('id="data"')[1].split("</script>")[0],
                ),
            )
        )
        < 12_000
    )
    with opened(browser) as page:
        assert "lists 10 of the 40 episodes" in page.inner_text("#sampling")
        page.click("#tick-all")
        page.get_by_label(
            f"Keep episode {(last := page.locator('td:nth-child(2)').all_inner_texts()[3])}",
            exact=True,
        ).uncheck()
        assert page.inner_text("#command").endswith(f"0-{int(last) - 1},{int(last) + 1}-39")


@needs_shared
@pytest.mark.parametrize("name", ["MoveToGoal_0", "ExpertPushBlock", "bolasDemo3"])
def test_real_recordings(browser, name):
    demotools.write_report(REAL_DEMOS / f"{name}.demo", "r.html")
    with opened(browser) as page:
        page.click("#play")
        page.locator("#step", has_text=re.compile(r"step ([4-9]|\d\d)")).wait_for()


def test_powershell_quoting():
    assert _powershell_word("demos\\a.demo") == "demos\\a.demo"
    assert _powershell_word("it's $a;\u2019") == "'it''s $a;\u2019\u2019'"
