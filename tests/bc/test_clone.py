"""What `clone` chooses for which demonstrator, and how a user overrides it. All are scripted."""

import json
import re
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from support import config, run_cli, saved_policy
from toys import Toy

import demotools
from bc import pilot
from bc.analysis import ActionAnalysis
from bc.choosing import ClonePlanner
from bc.trainer import BCTrainer
from demotools import DemotoolsError
from demotools.data.keys import levels_of
from demotools.rl.demonstrations import DemoDataset
from demotools.training.demo_cache import DemoCache

TASK = "Goal1DHybrid-v0"


class Walk(Toy):
    """Five presses arrive. It starts at an observation of zeros."""

    action_space = gym.spaces.Discrete(2)
    length = 200

    def observe(self):
        self.place = self.place if self.t else 0
        return np.float32([self.place / 5])

    def outcome(self, action):
        self.place += int(action)
        return float(self.place == 5), self.place == 5


class Drift(Toy):
    """A value wanders, and the second one reports the last key."""

    observation_space = gym.spaces.Box(-9, 9, (2,))
    length = 100

    def observe(self):
        self.value, self.key = (self.value, self.key) if self.t else (0, 0)
        self.value = 0.8 * self.value + self.np_random.normal(0, 0.3)
        return np.float32([self.value, self.key])

    def outcome(self, action):
        self.key = action[0]
        return 0.0, False


def late_player(delay):
    seen = deque([0.0], maxlen=delay + 1)

    def play(observation):
        seen.append(observation[0])
        return [float(np.sign(seen[0]) * (abs(seen[0]) > 0.2))]

    return play


def hesitant_demo():
    rng = np.random.default_rng(0)
    demotools.record(Walk, "e.demo", lambda _: int(rng.random() < 1 / 9), 30, seed=0)


def report_of(run):
    (report,) = run["behaviors"].values()
    return report


@pytest.mark.parametrize(
    ("head", "arrives", "rating"), [(None, 1, "unknown"), ("gaussian", 0, "poor")]
)
def test_a_hesitant_players_clone_moves_and_the_verdict_knows_when_not(head, arrives, rating):
    hesitant_demo()
    report = report_of(demotools.clone("e.demo", "c", seed=0, updates=200, head=head))
    assert report["verdict"]["rating"] == rating
    for model in ("results/c", report["model"]):
        assert demotools.evaluate(model, Walk, 2)["mean_return"] == arrives
    assert demotools.evaluate(report["model"], Walk, 2, stochastic=True)["std_length"] == 0


def test_a_script_gets_a_plain_clone_and_a_good_verdict():
    demotools.record(TASK, "e.demo", "expert", 60, seed=0)
    result = json.loads(
        run_cli("clone", "e.demo", "--run-id", "c", "--updates", 200, "--seed", 0, "--json").stdout
    )
    assert "as for a script" in result["choices"][0]
    assert saved_policy(result).state_layout.size == 0
    assert report_of(result)["verdict"]["rating"] == "good"


def test_a_smooth_script_is_no_person_because_of_one_unusual_take():
    """Each take drifts round a circle of its own, and the outermost lies far from the rest."""
    angles, radii = np.arange(200) / 20, np.array([0.2, 0.25, 0.3, 0.35, 0.4, 1])
    seen = (radii[:, None, None] * np.c_[np.cos(angles), np.sin(angles)]).reshape(-1, 2)
    actions, ends = np.sin(3 * seen), np.arange(200, 1201, 200)
    demos = demotools.Demonstrations.from_arrays(seen, actions, episode_ends=ends)
    recorded = DemoDataset(demos, "e.demo", torch.device("cpu"))
    for seed in range(3):
        planner = ClonePlanner(recorded, "e.demo", None, {"policy": {}}, seed)
        assert "as for a script" in planner.preset.reasons["action_head"]


@pytest.mark.parametrize("kind", ["smooth", "keys", "both"])
@pytest.mark.parametrize(("noise", "is_early"), [(0, True), (2, False)])
def test_the_pilot_ends_early_only_for_a_script(monkeypatch, kind, noise, is_early):
    seen, errors = np.random.default_rng(0).normal(size=(2, 1200, 2))
    wanted = seen + noise * errors
    # In "both", the first action is exact either way, so the keys alone must keep the pilot going.
    actions = {
        "smooth": np.tanh(wanted),
        "keys": np.sign(wanted),
        "both": np.c_[np.tanh(seen[:, 0]), np.sign(wanted[:, 1])],
    }[kind]
    demos = demotools.Demonstrations.from_arrays(seen, actions, episode_ends=[400, 800, 1200])
    updates, update = [], BCTrainer.update
    monkeypatch.setattr(BCTrainer, "update", lambda self: updates.append(update(self)))
    ClonePlanner(DemoDataset(demos, "e", torch.device("cpu")), "e", None, {"policy": {}}, 0)
    assert (len(updates) < pilot.UPDATES) == is_early


@pytest.mark.parametrize("delay", [0, 2, 6])
def test_a_planted_reaction_delay_is_found(delay):
    demotools.record(Drift, "e.demo", late_player(delay), 20, seed=0)
    analysis = ActionAnalysis(DemoCache(torch.device("cpu")).get("e.demo"))
    assert analysis.reaction_delay(np.random.default_rng(0)) == delay


def test_a_late_keyboard_player_gets_keys_earlier_labels_and_no_sight_of_the_last_key():
    demotools.record(Drift, "e.demo", late_player(6), 20, seed=0)
    run = demotools.clone("e.demo", "c", seed=0, updates=150)
    policy, saved = (
        saved_policy(run),
        yaml.safe_load(Path("results/c/configuration.yaml").read_text()),
    )
    assert policy.config.action_head.options["levels"] == [[-1, 0, 1]]
    assert policy.config.ignored_values == [1]
    assert saved["behaviors"]["Drift"]["hyperparameters"]["action_delay"] == 3
    demotools.record(Drift, "x.demo", run["folder"], 1)
    assert set(demotools.load("x.demo").actions.continuous.ravel()) <= {-1, 0, 1}


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([0, 1, -1, 0] * 50, [-1, 0, 1]),
        ([0] * 900 + [1] * 900 + [*np.linspace(0, 1, 200)], [0, 1]),  # Input.GetAxis ramps.
        ([0] * 900 + [*np.linspace(-1, 1, 100)], None),  # A mouse that mostly rests.
        (np.linspace(-1, 1, 100), None),
        # A controller that saturates, and then settles at 0, or at another value, or rings.
        (np.r_[[1] * 60, [-1] * 60, 0.5 * 0.9 ** np.arange(300)], None),
        (np.r_[[-1] * 90, 0.3 + 0.5 * 0.9 ** np.arange(300)], None),
        (np.r_[[1] * 90, 0.2 * (-0.9) ** np.arange(300)], None),
        # A jaw that is opened in steps, and left at a different width each time.
        (
            np.repeat([-1, -0.8, *np.linspace(0, 0.9, 10)] * 2, ([400, 300] + [8] * 10) * 2),
            None,
        ),
        # A brake that is seldom used, and a half throttle.
        (
            np.repeat([0, 1, 0, -1] * 2 + [0.1, 0.2, 0.3], [900, 900, 9, 8] * 2 + [1] * 3),
            [-1, 0, 1],
        ),
        (np.repeat([0, 1, 0.5] * 2 + [0.1, 0.2, 0.3], [900, 900, 7] * 2 + [1] * 3), [0, 0.5, 1]),
    ],
)
def test_which_axes_are_keys(values, levels):
    assert levels_of(np.array(values, "f4")) == levels


def test_flags_override_the_plan_and_its_saved_config_resumes():
    demotools.record("Salvage-v0", "e.demo", "expert", 3, seed=0)
    flags = ["--chunk", 3, "--history", 2, "--delay", 1, "--return-weight", 0.5, "--updates", 10]
    result = run_cli("clone", "e.demo", "--run-id", "c", *flags)
    assert "Verdict:" in result.stdout and "It plays" not in result.stderr
    settings = yaml.safe_load(Path("results/c/configuration.yaml").read_text())
    own = settings["behaviors"]["Salvage"]
    assert (own["policy"]["history"], own["policy"]["action_head"]["n_action_steps"]) == (2, 3)
    assert [own["hyperparameters"][key] for key in ("action_delay", "return_weight")] == [1, 0.5]
    own["max_steps"] = 20
    resumed = demotools.train(settings, resume=True)
    assert report_of(resumed)["steps"] == 20
    assert not saved_policy(resumed).config.sampled_export
    for flags, message in [
        (["--head", "keys"], "takes many values"),
        (["--head", "kees"], "unknown"),
    ]:
        assert message in run_cli("clone", "e.demo", "--run-id", "d", "--updates", 1, *flags).stderr
    assert not Path("results/d").exists()


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_a_users_config_gives_the_demos_and_network_and_then_trains_on_from_the_clone(
    trainer, caplog
):
    caplog.set_level("INFO")
    hesitant_demo()
    gail = {"demo_path": "e.demo", "network_settings": {"hidden_units": 8}}
    settings = config(
        trainer, network_settings={"hidden_units": 24}, reward_signals={"gail": gail}, max_steps=32
    )
    policy = saved_policy(demotools.clone(None, "c", config=settings, updates=100, seed=0))
    assert (policy.config.action_head.type, policy.config.network.hidden_units) == ("keys", 24)
    tuned = saved_policy(demotools.train(settings, Walk, "rl", initialize_from="c"))
    assert "RL trains a residual actor" in caplog.text
    assert tuned.residual and all(
        map(torch.equal, tuned.head.parameters(), policy.head.parameters())
    )
    settings["behaviors"]["Task"]["behavioral_cloning"] = {
        "demo_path": "e.demo",
        "pretrain_updates": 100,
    }
    pretrained = saved_policy(demotools.train(settings, Walk, "pretrained", seed=0))
    assert pretrained.residual and pretrained.config.action_head.type == "keys"


@pytest.mark.long
@pytest.mark.parametrize(("head", "low", "high"), [(None, 0.95, 1), ("gaussian", 0, 0.7)])
def test_plain_clone_takes_one_of_two_routes(head, low, high):
    demotools.record("Obstacle-v0", "e.demo", "expert", 40, seed=0)
    model = report_of(demotools.clone("e.demo", "c", seed=0, head=head))["model"]
    assert (
        low
        <= demotools.evaluate(model, "Obstacle-v0", 100, seed=99, agents=20)["mean_return"]
        <= high
    )


@pytest.mark.long
@pytest.mark.parametrize(("head", "low", "high"), [(None, 0.9, 1), ("gaussian", 0, 0.7)])
def test_chunks_keep_two_smooth_routes_apart(head, low, high):
    rng, env = np.random.default_rng(0), gym.make("Obstacle-v0")

    def unsteady(observation):
        return np.clip(
            0.97 * np.array(env.unwrapped.expert_action(observation)) + rng.normal(0, 0.01), -1, 1
        )

    demotools.record(env, "e.demo", unsteady, 60, seed=0)
    run = demotools.clone("e.demo", "c", seed=0, head=head, updates=500)
    assert saved_policy(run).config.action_head.type == (head or "chunks")
    assert (
        low
        <= demotools.evaluate(report_of(run)["model"], "Obstacle-v0", 100, seed=99, agents=20)[
            "mean_return"
        ]
        <= high
    )


@pytest.mark.parametrize(
    "section",
    [
        {"trainer_type": "bc", "max_steps": 5},
        {"behavioral_cloning": {"strength": 0.5}},
        {"behavioral_cloning": None, "reward_signals": {"gail": {"demo_path": ""}}},
        {"reward_signals": {"gail": None}},
    ],
)
def test_a_config_needs_no_demo_path_if_the_recordings_are_named(section):
    demotools.record(Toy, "e.demo", "random", 2)
    section = section | {"network_settings": {"hidden_units": 7}}
    Path("c.yaml").write_text(yaml.safe_dump({"behaviors": {"Toy": section}}))
    run = demotools.clone("e.demo", "c", config="c.yaml", updates=5)
    assert saved_policy(run).config.network.hidden_units == 7
    with pytest.raises(DemotoolsError, match="demo_path"):
        demotools.clone(None, "d", config="c.yaml")


def test_progress_comes_as_lines_where_stderr_is_no_terminal(monkeypatch):
    monkeypatch.setattr("demotools.progress._LINE_INTERVAL_S", 0.01)
    demotools.record(Toy, "e.demo", "random", 2)
    errors = run_cli("clone", "e.demo", "--run-id", "c", "--updates", 90).stderr
    assert len(re.findall(r"^Cloning Toy: \d+ of 90 updates", errors, re.MULTILINE)) > 1
    assert "\r" not in errors
