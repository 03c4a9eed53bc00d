import json
from dataclasses import replace

import numpy as np
import pytest
from pages import opened
from support import run_cli

import demotools
from demotools import Demonstrations, DemotoolsError


def walks(seed, episodes=20, strays=()):
    """Along a diagonal. From its 21st step on, a stray episode takes the other diagonal."""
    rng = np.random.default_rng(seed)
    points = np.linspace(-1, 1, 30)[:, None] + rng.normal(0, 0.03, (episodes, 30, 2))
    points[list(strays), 20:, 1] *= -1
    return points.reshape(-1, 2), np.arange(1, episodes + 1) * 30


def as_demos(points, ends, has_camera=False):
    seen = points
    if has_camera:
        seen = np.zeros((len(points), 24, 24, 3), np.uint8)
        for frame, (row, column) in zip(seen, (9 * points + 10).round().astype(int), strict=True):
            frame[row : row + 4, column : column + 4] = 255
    return Demonstrations.from_arrays(seen, np.zeros((len(points), 1)), episode_ends=ends)


@pytest.mark.parametrize("has_camera", [False, True])
def test_only_states_that_were_never_shown_are_unseen(has_camera):
    shown = as_demos(*walks(0), has_camera)
    alike = demotools.compare(shown, as_demos(*walks(1), has_camera))["unseen"]
    assert alike["share"] < 0.02
    unseen = demotools.compare(shown, as_demos(*walks(1, strays=[3, 7]), has_camera))["unseen"]
    assert unseen["share"] == pytest.approx(20 / 600 + alike["share"], abs=0.004)
    first = unseen["places"][0]  # Each value alone is within its range.
    assert first["episode"] in (3, 7) and first["step"] > 20
    assert first["departure"] == {"episode": first["episode"], "step": 21}


def test_a_value_that_was_constant_is_named_among_many():
    shown, reached = np.random.default_rng(0).normal(size=(2, 600, 80))
    shown[:, 70], reached[:, 70] = 0, np.arange(600) >= 570
    ends = np.arange(30, 601, 30)
    unseen = demotools.compare(as_demos(shown, ends), as_demos(reached, ends))["unseen"]
    assert 19 in unseen["episodes"] and unseen["share"] < 0.1
    assert unseen["places"][0]["episode"] == 19
    assert 70 in [each["index"] for each in unseen["places"][0]["values"]]


def test_the_command_and_the_page_set_two_players_side_by_side(browser):
    as_demos(*walks(0), True).save("person.demo")
    as_demos(*walks(1, 10, strays=[2]), True).save("agent.demo")
    words = "inspect", "person.demo", "--against", "agent.demo"
    text = run_cli(*words).stdout
    assert "person.demo   agent.demo" in text and "Episode 2 at step" in text
    result = json.loads(run_cli(*words, "--html", "r.html", "--json").stdout)
    assert (result["episodes"], result["against"]["episodes"]) == (20, 10)
    with opened(browser) as page:
        assert page.inner_text("#comparison .headline") in text
        reached, nearest = page.locator(".place").first.locator("img").all()
        assert reached.get_attribute("src") != nearest.get_attribute("src")
        assert page.locator("#action-0 .legendtext").all_text_contents() == ["recorded", "against"]
        page.locator(".place button").first.click()
        assert page.get_attribute(".camera", "src") == nearest.get_attribute("src")


def test_another_agents_recordings_are_refused():
    with pytest.raises(DemotoolsError, match="Compare recordings of the same agent"):
        demotools.compare(as_demos(*walks(0)), as_demos(*walks(0), True))


def test_a_failed_take_covers_nothing():
    reached = as_demos(*walks(1, strays=[3, 7]))
    shown = as_demos(*walks(0, strays=[0, 1]))
    assert demotools.compare(shown, reached)["unseen"]["share"] < 0.01
    paid = (np.arange(600) % 30 == 29) & (np.arange(600) > 60)
    for failed in (
        replace(shown, rewards=np.float32(paid)),
        replace(shown, marks=(-1, -1, *[0] * 18)),
    ):
        unseen = demotools.compare(failed, reached)["unseen"]
        assert unseen["episodes"] == [3, 7] and unseen["failed_takes"] == [0, 1]


def test_fewer_takes_never_cover_more():
    def lanes(seed, episodes):
        """Each take runs along a lane of its own."""
        heights = np.random.default_rng(seed).uniform(-1, 1, (episodes, 1, 2)).repeat(60, axis=1)
        points = np.dstack([np.tile(np.linspace(-1, 1, 60), (episodes, 1)), heights])
        return as_demos(points.reshape(-1, 3), np.arange(1, episodes + 1) * 60)

    shown, reached = lanes(0, 80), lanes(1, 40)
    shares = [demotools.compare(shown[:n], reached)["unseen"]["share"] for n in (80, 20, 6, 3)]
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] > 0.8


def test_a_place_can_be_looked_at_without_a_camera(browser):
    shown, reached = as_demos(*walks(0)), as_demos(*walks(1, 10, strays=[2]))
    place = demotools.write_report(shown, "r.html", against=reached)["against"]["unseen"]["places"][
        0
    ]
    with opened(browser) as page:
        page.locator(".place").first.locator("button").last.click()
        assert page.inner_text("#playing") == "Episode 2 of the second set"
        assert page.inner_text("#step") == f"step {place['step']} of 30"
        across, down = page.evaluate("document.getElementById('traces').data.at(-1).z")
        assert across[-1] > 240 and down[-1] < 15
