"""The commands of the README and the guides, in each page's order, on short training budgets."""

import inspect
import itertools
import re
import shlex
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pygame
import pytest
import standin
from support import ROOT, free_port, run_cli, wait_until

import demotools
from demotools.config.loading import load_config
from demotools.rollout.human.console import Console
from demotools.training.run import Run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("demotools ")]


@pytest.fixture(autouse=True)
def a_clone_with_short_budgets(monkeypatch):
    for folder in ("configs", "demos"):
        shutil.copytree(ROOT / folder, folder)
    begin = Run.__init__

    def shortened(run, config, *others, **options):
        for behavior in config.behaviors.values():
            behavior.max_steps = min(
                behavior.max_steps, 20 if behavior.trainer_type == "bc" else 1500
            )
            if behavior.behavioral_cloning:
                behavior.behavioral_cloning.pretrain_updates = 20
        begin(run, config, *others, **options)

    monkeypatch.setattr(Run, "__init__", shortened)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


@pytest.fixture
def a_person_who_soon_quits(monkeypatch):
    def present(console, *_):
        console.frames = getattr(console, "frames", 0) + 1
        return "step" if console.frames < 250 else "quit"

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Console, "present", present)
    monkeypatch.setattr(Console, "is_taking_over", True)


def succeeds(*words):
    result = run_cli(*words)
    assert result.exit_code == 0, (words, result.stderr)


@pytest.mark.long
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if (commands(page) or page.stem == "python") and page.stem != "unity"],
    ids=lambda p: p.stem,
)
def test_a_pages_commands_run(page, a_person_who_soon_quits):
    for words in commands(page):
        succeeds(*words)
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)


@pytest.mark.long
def test_the_unity_guide_runs_against_the_stand_in():
    player, port = standin.build("Build/Game.x86_64"), free_port()
    succeeds(
        "record", player, "-o", "Assets/Demos/a.demo", "--policy", "random", "--base-port", port
    )
    Path("config.yaml").write_text("behaviors: {Goal: {trainer_type: ppo}}")

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def press_play():
        wait_until(is_listening)
        subprocess.run([player, "--mlagents-port", str(port)], timeout=60)

    for words in commands(ROOT / "docs/unity.md"):
        port = free_port()
        if "editor" in words:
            threading.Thread(target=press_play, daemon=True).start()
        succeeds(*words, *["--base-port", port] * ("--env" in words))
    assert Path("results/third/Goal.onnx").exists()


def test_the_example_of_bindings_plays(monkeypatch):
    present, frames = Console.present, itertools.count()

    def pressing(console, picture, status, wait):
        if key := {1: pygame.K_w, 3: pygame.K_ESCAPE}.get(next(frames)):
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
        return present(console, picture, status)

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Console, "present", pressing)
    Path("keys.yaml").write_text(*blocks(ROOT / "docs/recording.md", "yaml"))
    succeeds("record", "Salvage-v0", "-o", "a.demo", "--policy", "human", "--bindings", "keys.yaml")
    assert demotools.load("a.demo").actions.continuous[:, 1].tolist() == [0, 1, 1]


@pytest.mark.long
@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda p: p.stem)
def test_a_configs_own_command_runs(path):
    words = shlex.split(re.search(r"#\s+demotools (.*)", path.read_text())[1])
    (behavior,) = load_config(path).behaviors.values()
    if "expert.demo" in behavior.demo_paths.values():
        succeeds(
            "record", words[words.index("--env") + 1], "-o", "expert.demo", "--policy", "random"
        )
    succeeds(*words)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_api_reference_has_every_public_name_with_its_real_arguments():
    section = (ROOT / "docs/python.md").read_text().partition("## All names")[2]
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    listed = dict(re.findall(r"`(\w+)\(?([^`)]*)\)?`", " ".join(rows)))
    assert sorted(listed) == sorted(demotools.__all__)
    for name, arguments in listed.items():
        if arguments:
            real = inspect.signature(getattr(demotools, name)).parameters
            assert set(arguments.split(", ")) <= set(real), name


def test_every_public_function_describes_each_argument():
    for name in demotools.__all__:
        if inspect.isfunction(function := getattr(demotools, name)):
            described = re.findall(r"^ +(\w+): ", function.__doc__, re.MULTILINE)
            assert sorted(described) == sorted(inspect.signature(function).parameters), name
