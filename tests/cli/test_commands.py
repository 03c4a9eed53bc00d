import json
from pathlib import Path

import pytest
import yaml
from support import REAL_DEMOS, config, needs_shared, pair, run_cli, run_python, write_pairs

import demotools

USER_MODULE = """
import gymnasium as gym, numpy as np

class Dial(gym.Env):
    observation_space = gym.spaces.Discrete(3, start=5)
    action_space = gym.spaces.Box(10, 20, (1,))
    def __init__(self, pay=1):
        self.pay = pay
    def reset(self, *, seed=None, options=None):
        return 6, {}
    def step(self, action):
        return 7, self.pay * action[0], True, False, {}

gym.register("Dial-v0", Dial)

def turn(observation):
    assert observation == 6
    return np.array([17.5])

def broken(observation):
    return 1 / 0
"""


def test_the_whole_job_on_a_users_own_module():
    Path("dials.py").write_text(USER_MODULE)
    env = ["dials:Dial-v0", "--env-kwargs", '{"pay": 2}']
    assert (
        run_cli("record", *env, "-o", "d.demo", "--policy", "dials:turn", "--episodes", 5).exit_code
        == 0
    )
    summary = json.loads(run_cli("inspect", "d.demo", "--json").stdout)
    assert [summary[key] for key in ("behavior", "episodes", "steps", "mean_return")] == [
        "Dial",
        5,
        5,
        35,
    ]
    assert summary["continuous_actions"][0]["max"] == 0.5
    cloned = run_cli(
        "clone", "d.demo", "d.demo", "--run-id", "c", "--results-dir", "out", "--updates", 300
    )
    assert "Verdict: unknown. The scored actions never change" in cloned.stdout
    result = json.loads(run_cli("eval", "out/c", "--env", *env, "--episodes", 3, "--json").stdout)
    assert result["mean_return"] == pytest.approx(35, abs=0.2)
    assert (result["std_return"], result["mean_length"]) == (0, 1)
    assert run_cli("record", *env, "-o", "again.demo", "--policy", "out/c").exit_code == 0
    assert run_cli("train", "out/c/configuration.yaml", "--run-id", "same").exit_code == 0

    failed = run_cli("eval", "dials:broken", "--env", "dials:Dial-v0")
    assert failed.exit_code == 1
    assert "dials.py, line 21: ZeroDivisionError" in failed.stderr


def test_inspect_gives_true_figures_and_keeps_names_as_text():
    records = [
        pair([0], [0], [0]),
        pair([0], [-2], [1], reward=1),
        pair([0], [0.5], [7], done=True),
    ] * 2
    write_pairs("x.demo", records, 1, [3], name="\x1b[2JBad?team=0")
    summary = demotools.inspect("x.demo")
    assert (summary["episodes"], summary["mean_return"]) == (2, 1)  # The header says 3 and 0.667.
    assert summary["discrete_actions"] == [{"counts": [0, 2, 0], "out_of_range": 2, "masked": 0}]
    text = run_cli("inspect", "x.demo").stdout
    for line in [
        "\\x1b[2JBad\n",
        "2 (2 terminated)",
        "from -2 to 0.5",
        "50.0%",
        "2 outside the branch",
    ]:
        assert line in text
    assert len(json.loads(run_cli("inspect", "x.demo", ".", "--json").stdout)) == 2


def test_json_stays_valid_when_the_data_has_nan():
    write_pairs("x.demo", [pair([0], [0]), pair([0], [float("nan")], reward=float("inf"))], 1)
    assert (
        json.loads(run_cli("inspect", "x.demo", "--json").stdout, parse_constant=pytest.fail)[
            "steps"
        ]
        == 1
    )


def test_a_behaviors_name_cannot_choose_where_files_go():
    write_pairs("x.demo", [pair([0], [0])] * 3, 1, name="../../escaped")
    demotools.clone("x.demo", "run", updates=2)
    assert [path.parent.parent for path in Path().rglob("checkpoint.pt")] == [Path("results/run")]


@pytest.mark.parametrize(
    ("command", "absent"),
    [
        ("record Salvage-v0 -o new.demo --policy expert", {"torch"}),
        ("inspect x.demo", {"torch", "pydantic"}),
        ("train c.yaml --check", {"torch"}),
    ],
)
def test_light_commands_stay_light(command, absent):
    write_pairs("x.demo", [pair([0], [0])] * 2, 1)
    Path("c.yaml").write_text(yaml.safe_dump(config()))
    code = """
        import sys
        from demotools.cli import main
        main(standalone_mode=False)
        print(*sys.modules)
    """
    imported = set(run_python(code, *command.split()).stdout.split())
    assert "numpy" in imported
    assert not absent & imported


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("inspect gone.demo", 1, "gone.demo: no such file"),
        ("record Nope-v0 -o y.demo --policy random", 1, "'Nope-v0' could not be made"),
        ("record nomodule:A-v0 -o y.demo --policy random", 1, "'nomodule' could not be imported"),
        ("record CartPole-v1 -o y.demo --policy expert", 1, "no built-in expert"),
        ("record CartPole-v1 -o y.demo --policy math:nope", 1, "no function 'nope'"),
        ("record CartPole-v1 -o x.demo --policy random", 1, "--force"),
        ("record CartPole-v1 -o x.demo/y.demo --policy random", 1, "x.demo"),
        ("record CartPole-v1 -o y.demo --policy random --env-kwargs [1]", 2, "JSON object"),
        ("record CartPole-v1 -o y.demo --policy random --episodes 0", 2, "--episodes"),
        ("clone x.demo --run-id a", 1, "x.demo has no steps"),
        ("eval results/gone --env CartPole-v1", 1, "results/gone"),
        ("eval x.demo --env CartPole-v1", 1, "x.demo is a recording, and not a checkpoint"),
        ("train gone.yaml --env CartPole-v1", 1, "gone.yaml cannot be read"),
        ("train c.yaml", 1, "--env"),
        ("train c.yaml --env builds/Game.x86_64", 1, "no Unity player at builds/Game.x86_64"),
        ("train c.yaml --env editor --num-envs 2", 1, "build a player"),
        ("train c.yaml --env editor --agents 2", 1, "--num-areas"),
        ("train c.yaml --env CartPole-v1 --run-id ../up", 1, "no folder name"),
        ("train c.yaml --env CartPole-v1 --device cuda:99", 1, "--device cpu"),
        ("train c.yaml --env CartPole-v1 --resume", 1, "no checkpoint to resume"),
        ("train c.yaml --env CartPole-v1 --resume --force", 2, "cannot be combined"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, status, message):
    write_pairs("x.demo", [], 1)
    Path("c.yaml").write_text(yaml.safe_dump(config()))
    result = run_cli(*command.split())
    assert (result.exit_code, result.stdout, result.stderr.count("Error:") >= 1) == (
        status,
        "",
        True,
    )
    assert message in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["c.yaml", "x.demo"]


def test_every_public_name_resolves():
    assert all(callable(getattr(demotools, name)) for name in demotools.__all__)


@pytest.mark.long
@needs_shared
@pytest.mark.parametrize("name", ["ExpertPushBlock", "Expert3DBall", "bolasDemo3"])
def test_cloning_real_recordings_beats_the_baseline(name):
    assert run_cli("inspect", REAL_DEMOS / f"{name}.demo").exit_code == 0
    (report,) = demotools.clone(REAL_DEMOS / f"{name}.demo", "c", seed=0, updates=600)[
        "behaviors"
    ].values()
    score = report["validation"]
    assert sum(score["continuous_error"]) - sum(score["accuracy"]) < (
        sum(score["baseline_continuous_error"]) - sum(score["baseline_accuracy"])
    )


def test_the_action_layout_can_be_overridden_for_inspecting_and_for_a_resumable_clone():
    records = [pair([side], [side / 2]) for side in (1, -1, -1, 1, 1, 1, -1, 1, -1, -1) * 5]
    write_pairs("x.demo", records, 1)
    assert (
        run_cli("inspect", "x.demo", "--actions", "same").stdout
        != run_cli("inspect", "x.demo").stdout
    )

    def error(**options):
        run = demotools.clone("x.demo", "a", seed=0, updates=200, force=True, **options)
        return run["behaviors"]["Test"]["validation"]["continuous_error"][0]

    assert error() > 0.3
    assert error(actions="same") < 0.05
    assert "demo_actions: same" in Path("results/a/configuration.yaml").read_text()
