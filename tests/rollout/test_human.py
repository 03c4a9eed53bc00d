"""A person at the keyboard: real key events under Xvfb, and posted ones for a gamepad."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from threading import Timer

import gymnasium as gym
import numpy as np
import pygame
import pytest
import standin
from gymnasium import spaces
from PIL import ImageGrab
from support import free_port, run_cli

import demotools
from demotools import ActionSpec, DemotoolsError
from demotools.config.bindings import load_bindings
from demotools.envs.spaces import ActionCodec
from demotools.envs.tasks.salvage import Salvage
from demotools.rollout.human.console import Console

needs_x = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
BLANK = np.zeros((8, 8, 3), np.uint8)


@pytest.fixture
def display(monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "980x640x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
        yield
        server.terminate()


def xdotool(words):
    subprocess.run(["xdotool", *words.split()], check=True, capture_output=True, timeout=60)


def game_with(keys):
    """The 2-D game, whose every frame brings the next of `keys`. It notes what was on screen."""
    keys = iter(keys)

    class Typed(Salvage):
        steps = []  # noqa: RUF012

        def reset(self, **options):
            self.age = 0
            return super().reset(**options)

        def render(self):
            if pygame.display.get_init() and pygame.display.get_surface():
                xdotool(f"windowfocus --sync {pygame.display.get_wm_info()['window']} {next(keys)}")
            return super().render()

        def step(self, action):
            screen = np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))
            places = (np.arange(256) * 2.5 + 1).astype(int)
            # Below where a notice may be.
            assert (screen[places][:, places] == super().render())[30:].all()
            self.steps.append((self._observe(), action))
            self.age += 1
            if self.age == 2:
                self._crate = self._ship  # So that the tool's mask opens.
            observation, reward, terminated, _, info = super().step(action)
            return observation, reward, terminated, False, info

    return Typed


@needs_x
def test_the_file_holds_the_pressed_actions_beside_the_frames_on_screen(display):
    discarded = ["keydown Down", "keyup Down", "key BackSpace"]
    kept = {
        "keydown Up key space": ([0, 1], 0),  # Grabbing is masked here.
        "key Left": ([-1, 1], 0),  # A tap, shorter than the frame.
        "keydown Right keyup Up key space": ([1, 0], 1),
        "keydown Left": ([-1, 0], 0),
        "sleep 0": ([0, 0], 0),
        "keyup Left keyup Right key z": ([0, 0], 2),  # Releasing ends the episode.
    }
    game = game_with([*discarded, *kept, "key Escape"])
    assert demotools.record(game, "me.demo", "human", seed=0)["episodes"] == 1
    (episode,) = demotools.load("me.demo").episodes
    actions = episode.actions.continuous.tolist(), episode.actions.discrete[:, 0].tolist()
    assert list(zip(*actions, strict=True)) == list(kept.values())
    assert [action[0].tolist() for _, action in game.steps[:2]] == [[0, -1], [0, 0]]
    np.testing.assert_array_equal(
        episode.observations[0][:-1], [seen for seen, _ in game.steps[2:]]
    )


@pytest.mark.long
@needs_x
def test_the_mouse_steers(display):
    Path("keys.yaml").write_text(
        "continuous: {0: {axis: mouse x}, 1: {axis: -Mouse Y, plus: mouse 1}}"
    )
    game = game_with(["mousemove 480 160", "click 1", "key Escape"])
    demotools.record(game, "me.demo", "human", seed=0, bindings="keys.yaml")
    assert demotools.load("me.demo").actions.continuous.tolist() == [[0.5, -0.5], [0.5, 1]]


@pytest.mark.long
@needs_x
def test_in_dagger_the_agent_plays_until_a_key_is_pressed(display):
    demotools.record("Salvage-v0", "e.demo", "expert", 2, seed=0)
    demotools.clone("e.demo", "c", seed=0, updates=50)
    keys = {
        "sleep 0": None,
        "key Down": [0, -1],  # A tap.
        "sleep 0.01": None,
        "keydown Up": [0, 1],
        "key Left": [-1, 1],
        "keyup Up keydown Shift_L": [0, 0],  # Held, it says to do nothing.
        "sleep 0.02": [0, 0],
        "keyup Shift_L": None,
    }
    game = game_with([*keys, "key Escape"])
    run = demotools.dagger(game, "human", 100, "r", initialize_from="c", seed=0, updates=50)
    (episode,) = demotools.load("results/r").episodes
    is_mine = episode.acted_by == demotools.ActedBy.CORRECTION
    assert is_mine.tolist() == [each is not None for each in keys.values()]
    assert episode.actions.continuous[is_mine].tolist() == list(filter(None, keys.values()))
    played = [action[0] for _, action in game.steps]
    np.testing.assert_array_equal(episode.actions.continuous, played)
    assert run["labels"] == 5 and run["teacher_share"][0]["share"] == 5 / 8


def pressing(monkeypatch, keys, seen=None):
    """From the frame of each number in `keys` on, that key is held, or none."""
    present, frames, held = Console.present, itertools.count(), []

    def with_keys(console, picture, status, wait):
        if (frame := next(frames)) in keys:
            while held:
                pygame.event.post(pygame.event.Event(pygame.KEYUP, key=held.pop()))
            if keys[frame]:
                held.append(pygame.key.key_code(keys[frame]))
                pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=held[0]))
        if seen is not None:
            seen.append(status | {"banner": console.banner})
        return present(console, picture, status)

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Console, "present", with_keys)


@pytest.mark.long
def test_the_student_learns_while_the_game_goes_on(monkeypatch):
    demotools.record("Goal1DContinuous-v0", "e.demo", "expert", 9, seed=0)
    demotools.clone("e.demo", "c", seed=0, updates=90)
    Path("k.yaml").write_text("fps: 50")
    seen, keys = [], {2: "left", 30: None}

    def quit_once_learned(observation):
        states = [each["learning"] for each in seen]
        if "now" in states and states[-1] == "-":
            keys.setdefault(len(seen) + 40, "escape")
        return observation

    def make():
        return gym.wrappers.TransformObservation(
            gym.make("Goal1DContinuous-v0", render_mode="rgb_array"), quit_once_learned, None
        )

    pressing(monkeypatch, keys, seen)
    options = {"initialize_from": "c", "bindings": "k.yaml", "updates": 300, "seed": 0}
    demotools.dagger(make(), "human", 99, "r", **options)
    learning = [index for index, each in enumerate(seen) if each["learning"] == "now"]
    assert len(learning) > 20  # Frames that were shown meanwhile.
    assert [seen[each]["banner"] for each in (1, 10, 35)] == [
        "The agent plays",
        "You play",
        "The agent plays",
    ]
    assert seen[30]["you acted on"] == "93% of the last 30"
    labels = demotools.load("results/r")
    goes_right = labels.observations[0][labels.observation_rows, 1] > 0
    pushes = labels.actions.continuous[:, 0]
    before, after = (pushes[part][goes_right[part]] for part in (learning, slice(-38, None)))
    assert before.mean() > 0.5 > 0 > after.mean()


def test_a_person_plays_one_agent_of_a_unity_scene_in_real_time(monkeypatch):
    seen = []
    pressing(monkeypatch, {0: "right", 9: "tab", 10: "left", 17: "escape"}, seen)
    player = standin.build("Game.x86_64", "--agents", 3, "--reports", "reports")
    demotools.record(player, "me.demo", "human", unity={"base_port": free_port()}, seed=0)
    demos = demotools.load("me.demo")
    pushes = [set(each.actions.continuous[:, 0]) for each in demos]
    assert pushes[0] == {1} and pushes[-1] == {-1} and all(len(each) == 1 for each in pushes)
    assert {each["agent"] for each in seen[:10]} == {"1 of 3"} and seen[-1]["agent"] == "2 of 3"
    for episode in demos:
        moves = np.diff(episode.observations[0][:, 0])[:-1]
        np.testing.assert_allclose(moves, episode.actions.continuous[:-1, 0] / 4, atol=1e-6)
    (report,) = (json.loads(each.read_text()) for each in Path("reports").glob("*.json"))
    assert [report["engine"][key] for key in "0234"] == [[1280, 720], [1.0], [60], [0]]


@pytest.mark.long
def test_a_person_corrects_an_agent_in_unity(monkeypatch):
    player = standin.build("Game.x86_64", "--agents", 4, "--crowd")
    unity = {"base_port": free_port()}
    demotools.record(player, "e.demo", "random", 4, unity=unity, behavior="Goal", seed=0)
    demotools.clone("e.demo", "c", seed=0, updates=10)
    pressing(monkeypatch, {3: "left", 40: None})
    options = {"unity": unity, "behavior": "Goal", "seed": 0, "updates": 10}
    assert (
        demotools.dagger(player, "human", 25, "r", initialize_from="c", **options)["labels"] == 25
    )
    labels = demotools.load("results/r")
    is_mine = labels.acted_by == demotools.ActedBy.CORRECTION
    assert is_mine.tolist() == [False] * 3 + [True] * 25
    assert set(labels.actions.continuous[is_mine, 0]) == {-1}
    assert labels.provenance["reaction_steps"] == 3


def test_a_person_needs_unitys_window():
    player = standin.build("Game.x86_64")
    with pytest.raises(DemotoolsError, match="--no-graphics"):
        demotools.record(player, "me.demo", "human", unity={"no_graphics": True})


def test_a_stick_takes_over_but_a_resting_mouse_does_not(console):
    assert not console.is_taking_over
    played(console, (pygame.MOUSEMOTION, {"pos": (5, 5)}))
    assert not console.is_taking_over
    played(console, (pygame.JOYAXISMOTION, {"axis": 0, "value": 0.5}))
    assert console.is_taking_over
    played(console, (pygame.JOYAXISMOTION, {"axis": 0, "value": 0.05}))
    assert not console.is_taking_over


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a display be missing")
def test_without_a_display_it_says_so(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    result = run_cli("record", "Salvage-v0", "-o", "me.demo", "--policy", "human")
    assert (result.exit_code, "no display" in result.stderr, Path("me.demo").exists()) == (
        1,
        True,
        False,
    )


@pytest.fixture
def console(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    space = spaces.Tuple((spaces.Box(np.float32([-1, 0]), np.float32([1, 1])), spaces.Discrete(3)))
    with closing(Console("Test", ActionCodec(space), 200, None, ["pause", "quit"])) as opened:
        yield opened


def played(console, *events):
    for kind, fields in events:
        pygame.event.post(pygame.event.Event(kind, fields))
    assert console.present(BLANK, {}) == "step"
    action = console.take_action(np.ones(3, bool))
    return [*action.continuous[0].round(2).tolist(), action.discrete[0, 0]]


def test_a_gamepad_with_a_throttle_that_rests_shut(console):
    assert played(console, (pygame.JOYAXISMOTION, {"axis": 0, "value": 0.05})) == [0, -1, 0]
    moves = [(pygame.JOYAXISMOTION, {"axis": axis, "value": -0.56}) for axis in (0, 1)]
    assert played(console, *moves, (pygame.JOYBUTTONDOWN, {"button": 1})) == [-0.5, 0, 2]
    assert played(console) == [-0.5, 0, 2]


def test_a_pause_holds_the_frame_and_drops_what_is_tapped_meanwhile(console):
    def tap(key):
        for kind in (pygame.KEYDOWN, pygame.KEYUP):
            pygame.event.post(pygame.event.Event(kind, key=key))

    tap(pygame.K_p)
    timers = [Timer(0.1, tap, [pygame.K_z]), Timer(0.6, tap, [pygame.K_p])]
    for timer in timers:
        timer.start()
    assert played(console)[2] == 0
    assert timers[1].finished.wait(0.1)


def test_two_taps_in_one_frame_play_in_turn(console):
    keys, kinds = (pygame.K_z, pygame.K_SPACE), (pygame.KEYDOWN, pygame.KEYUP)
    first = played(console, *((kind, {"key": key}) for key in keys for kind in kinds))
    assert [first[2], played(console)[2], played(console)[2]] == [2, 1, 0]


def test_defaults_follow_the_actions_and_avoid_the_files_keys():
    def keys(spec, text=None):
        Path("k.yaml").write_text(text or "")
        return [
            name for name in load_bindings(spec, Path("k.yaml")).action_inputs() if " " not in name
        ]

    assert keys(ActionSpec(0, (2,))) == ["left", "right"]
    assert keys(ActionSpec(0, (3, 3, 2))) == ["left", "right", "up", "down", "space"]
    assert keys(ActionSpec(1, (3,))) == ["left", "right", "space", "z"]
    assert keys(ActionSpec(1, (3,)), "discrete: {0: {idle: 1, 0: LEFT, 2: 5}}") == [
        "down",
        "up",
        "left",
        "5",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("continous: {}", "'continuous'"),
        ("continuous: {2: {plus: a}}", r"continuous\.2 does not exist"),
        ("discrete: {0: {3: a}}", r"discrete\.0\.3 does not exist"),
        ("continuous: {0: {axis: wheel}}", "'wheel' is no axis"),
        ("discrete: {0: {1: spacebar}}", "'spacebar' is no input"),
        ("discrete: {0: {1: p}}", "bound to an action and to pause"),
    ],
)
def test_faulty_bindings(monkeypatch, text, message):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Path("k.yaml").write_text(text)
    with pytest.raises(DemotoolsError, match=rf"(?s)k\.yaml.*{message}"):
        demotools.record("Salvage-v0", "me.demo", "human", bindings="k.yaml")


def test_a_key_marks_the_take_in_play_or_the_one_that_has_just_ended(monkeypatch):
    present, frames = Console.present, itertools.count()
    # Each take has two steps. A mark takes one more call, for the same frame.
    keys = {0: "=", 2: "-", 6: "=", 7: "-", 8: "=", 11: "escape"}

    def with_keys(console, picture, status, wait):
        if name := keys.get(next(frames)):
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(name)))
            pygame.event.post(pygame.event.Event(pygame.KEYUP, key=pygame.key.key_code(name)))
        return present(console, picture, status)

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Console, "present", with_keys)
    demotools.record("Salvage-v0", "a.demo", "human", 9, env_kwargs={"max_episode_steps": 2})
    assert demotools.load("a.demo").marks == (-1, 1, 0)
    assert demotools.validate("a.demo")["errors"] == 0


def test_a_key_that_has_another_job_does_not_mark():
    Path("keys.yaml").write_text("continuous: {0: {minus: '-', plus: '='}}")
    bindings = load_bindings(ActionSpec(1), Path("keys.yaml"))
    assert bindings.mark_good == bindings.mark_bad == []
