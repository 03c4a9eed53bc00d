"""A person at the keyboard: real key events under Xvfb, and posted ones for a gamepad."""

import itertools
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from threading import Timer

import numpy as np
import pygame
import pytest
from gymnasium import spaces
from PIL import ImageGrab
from support import run_cli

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


@needs_x
def test_the_mouse_steers(display):
    Path("keys.yaml").write_text(
        "continuous: {0: {axis: mouse x}, 1: {axis: -Mouse Y, plus: mouse 1}}"
    )
    game = game_with(["mousemove 480 160", "click 1", "key Escape"])
    demotools.record(game, "me.demo", "human", seed=0, bindings="keys.yaml")
    assert demotools.load("me.demo").actions.continuous.tolist() == [[0.5, -0.5], [0.5, 1]]


@needs_x
def test_in_dagger_only_the_steps_taken_over_become_labels(display):
    demotools.record("Salvage-v0", "e.demo", "expert", 2, seed=0)
    keys = ["key Down", "keydown Shift_L keydown Up", "key Left", "keyup Shift_L", "key Shift_L"]
    game = game_with(["sleep 0", *keys, "keyup Up key Escape"])
    run = demotools.dagger(game, "human", 100, "r", demo="e.demo", seed=0, updates=50)
    labels = demotools.load("results/r")
    assert [each.actions.continuous.tolist() for each in labels.episodes] == [
        [[0, 1], [-1, 1]],
        [[0, 1]],
    ]
    assert (run["labels"], len(game.steps)) == (3, 5)
    assert game.steps[0][1][0].tolist() != [0, -1]  # The student played, whatever was pressed.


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

    def pressing(console, picture, status, wait):
        if name := keys.get(next(frames)):
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(name)))
            pygame.event.post(pygame.event.Event(pygame.KEYUP, key=pygame.key.key_code(name)))
        return present(console, picture, status)

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Console, "present", pressing)
    demotools.record("Salvage-v0", "a.demo", "human", 9, env_kwargs={"max_episode_steps": 2})
    assert demotools.load("a.demo").marks == (-1, 1, 0)
    assert demotools.validate("a.demo")["errors"] == 0


def test_a_key_that_has_another_job_does_not_mark():
    Path("keys.yaml").write_text("continuous: {0: {minus: '-', plus: '='}}")
    bindings = load_bindings(ActionSpec(1), Path("keys.yaml"))
    assert bindings.mark_good == bindings.mark_bad == []
