"""Checkpoints, logs, seeds and the other promises of a run."""

import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import config, flat_tensors, saved_state, scalars, start_cli, wait_until
from toys import Echo, Toy

import demotools
from demotools import DemotoolsError
from demotools.config.loading import load_config
from demotools.envs.agent_env import AgentEnv, DecisionSteps, Steps, TerminalSteps

TASK = "Goal1DHybrid-v0"


@pytest.fixture
def everything():
    """Makes a config with every part that has state."""
    demotools.record(TASK, "e.demo", "expert", 10, seed=0)

    def make(trainer, **settings):
        gail = {"demo_path": "e.demo", "use_actions": True, "use_vail": True}
        full = {
            "network_settings": {"normalize": True},
            "reward_signals": {
                "extrinsic": {},
                "gail": gail | {"network_settings": {"normalize": True, "hidden_units": 16}},
            },
            "behavioral_cloning": {"demo_path": "e.demo", "pretrain_updates": 0},
            "max_steps": 1040,
            "summary_freq": 520,
        }
        return config(trainer, **full | settings)

    return make


def tensors(run):
    return flat_tensors(saved_state(run))


def same(first, second):
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_the_same_seed_gives_the_same_result(everything, trainer):
    settings = everything(
        trainer, behavioral_cloning={"demo_path": "e.demo", "pretrain_updates": 20}
    )
    a, b, c = (
        tensors(demotools.train(settings, TASK, name, seed=seed))
        for name, seed in ["a1", "b1", "c2"]
        for seed in [int(seed)]
    )
    assert same(a, b)
    assert not same(a, c)


def test_the_saved_config_repeats_an_unseeded_run():
    first = demotools.train(config(max_steps=600), TASK, "a")
    again = demotools.train("results/a/configuration.yaml", TASK, "b")
    assert same(tensors(first), tensors(again))
    assert load_config("results/a/configuration.yaml").behaviors["Task"].time_horizon == 64


@pytest.mark.parametrize(
    ("trainer", "parts", "tags"),
    [
        (
            "ppo",
            ["critic.std", "optimizer._extra_state/policy.head.log_std/exp_avg_sq"],
            [
                "Policy/Beta",
                "Policy/Epsilon",
                "Policy/Gail Value Estimate",
                "Policy/Approx KL",
                "Policy/Clip Fraction",
                "Policy/Explained Variance",
            ],
        ),
        (
            "sac",
            [
                "log_entropy_coefficients",
                "target_critic.weights.0",
                "critic_optimizer._extra_state/critic.weights.0/exp_avg_sq",
            ],
            ["Losses/Q1 Loss", "Policy/Continuous Entropy Coeff", "Policy/Discrete Entropy Coeff"],
        ),
    ],
)
def test_a_run_logs_and_saves_all_its_state_and_resumes_with_it(everything, trainer, parts, tags):
    run = demotools.train(everything(trainer), TASK, "r", seed=0)
    before = tensors(run)
    gail_moments = "signals.by_name.gail.optimizer._extra_state/discriminator.head.weight"
    for part in [
        *parts,
        "policy.normalizer.mean",
        "cloning.optimizer._extra_state/policy.head.output.bias/exp_avg_sq",
        f"{gail_moments}/exp_avg_sq",
    ]:
        assert before[part].abs().sum() > 0
    shared_tags = [
        *("Environment/Cumulative Reward", "Environment/Episode Length", "Losses/Policy Loss"),
        *(
            "Losses/Value Loss",
            "Losses/GAIL Loss",
            "Losses/GAIL KL Loss",
            "Losses/Pretraining Loss",
        ),
        *(
            "Policy/Entropy",
            "Policy/Learning Rate",
            "Policy/Extrinsic Reward",
            "Policy/Gail Reward",
        ),
        *(
            "Policy/GAIL Expert Estimate",
            "Policy/GAIL Policy Estimate",
            "Policy/GAIL Grad Mag Loss",
        ),
    ]
    assert not {*shared_tags, *tags} - set(scalars(run))

    # With nothing left to do, a resumed run saves what it loaded.
    assert same(
        before, tensors(demotools.train(everything(trainer), TASK, "r", resume=True, seed=5))
    )
    longer = demotools.train(everything(trainer, max_steps=2080), TASK, "r", resume=True)
    assert [step for step, _ in scalars(longer)["Environment/Episode Length"]] == [
        528,
        1040,
        1568,
        2080,
    ]
    assert tensors(longer)[f"{gail_moments}/step"] > before[f"{gail_moments}/step"]


def test_the_replay_buffer_is_saved_on_request():
    for steps, resume in [(160, False), (320, True)]:
        settings = config("sac", max_steps=steps, hyperparameters={"save_replay_buffer": True})
        run = demotools.train(settings, TASK, "r", resume=resume)
        assert len(saved_state(run)["_extra_state"]["replay"]["columns"]["rewards"]) == steps


def test_only_the_newest_checkpoints_are_kept():
    demotools.train(config(max_steps=1120, checkpoint_interval=160, keep_checkpoints=2), TASK, "r")
    names = {path.name for path in Path("results/r/Task").glob("*.pt")}
    kept = {"checkpoint.pt", "checkpoint-960.pt", "checkpoint-1120.pt"}
    assert names == {"policy.pt", "best_policy.pt", *kept}
    assert demotools.evaluate("results/r/Task/checkpoint-960.pt", TASK, 2)["episodes"] == 2


def test_a_run_is_replaced_only_by_force_and_only_by_one_that_starts(everything):
    before = tensors(run := demotools.train(config(max_steps=32), TASK, "r"))
    Path("results/r/notes.txt").write_text("mine")
    for settings in (config(), config() | {"checkpoint_settings": {"force": True}}):
        with pytest.raises(DemotoolsError, match="--force"):
            demotools.train(settings, TASK, "r")
    side_by_side = (
        r"(?s)e\.demo +the environment.*vector 3 +vector 4 +<- differs"
        r".*1 continuous \+ discrete \[2\] +discrete \[2\]"
    )
    with pytest.raises(DemotoolsError, match=side_by_side):
        demotools.train(everything("ppo"), "CartPole-v1", "r", force=True)
    assert same(before, tensors(run))
    assert not same(before, tensors(demotools.train(config(max_steps=16), TASK, "r", force=True)))
    assert Path("results/r/notes.txt").read_text() == "mine"
    assert not Path("results/r/Task/checkpoint-32.pt").exists()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        (config("sac"), {"resume": True}, "trained by ppo"),
        (
            config(reward_signals={"gail": {"demo_path": "e.demo"}}),
            {"resume": True},
            "other reward signals",
        ),
        (
            config(policy={"action_head": "mixture"}),
            {"initialize_from": "other", "force": True},
            "Leave the action_head out",
        ),
    ],
)
def test_what_cannot_be_done_is_refused_and_costs_nothing(everything, settings, options, message):
    before = tensors(run := demotools.train(config(max_steps=16), TASK, "r"))
    shutil.copytree("results/r", "results/other")
    with pytest.raises(DemotoolsError, match=message):
        demotools.train(settings, TASK, "r", **{"max_steps": 32} | options)
    assert same(before, tensors(run))


@pytest.mark.parametrize(("first", "second"), [("bc", "ppo"), ("bc", "sac"), ("sac", "ppo")])
def test_initialize_from_keeps_the_actions_across_trainers(first, second):
    demotools.record(Echo, "e.demo", lambda _: [0.7], 5, seed=0)
    cloning = {"demo_path": "e.demo"} | ({} if first == "bc" else {"pretrain_updates": 300})
    demotools.train(
        config(first, behavioral_cloning=cloning, max_steps=300 * (first == "bc")),
        Echo,
        "a",
        seed=0,
    )
    demotools.train(config(second, max_steps=16), Echo, "b", initialize_from="a")
    a, b = (demotools.evaluate(f"results/{run}", Echo, 3, seed=0)["mean_return"] for run in "ab")
    assert a == pytest.approx(0.7, abs=0.03)
    assert b == pytest.approx(a, abs=1e-4)


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_saves_a_run_that_resumes():
    Path("c.yaml").write_text(yaml.safe_dump(config(max_steps=10**9, checkpoint_interval=2000)))
    process = start_cli("train", "c.yaml", "--env", TASK, "--run-id", "r")
    wait_until(Path("results/r/Task/checkpoint.pt").exists)
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=60)
    assert (process.returncode, "--resume" in output, "Traceback" in errors) == (0, True, False)
    steps = saved_state({"folder": "results/r"})["_extra_state"]["steps"]
    assert f"{steps:,} steps" in output
    resumed = demotools.train(config(max_steps=steps + 32), TASK, "r", resume=True)
    assert resumed["behaviors"]["Task"]["steps"] == steps + 32


def test_a_failing_environment_leaves_a_checkpoint():
    class Poisoned(Toy):
        length = 100

        def outcome(self, action):
            return float("nan") if self.t == 50 else 0.0, False

    with pytest.raises(DemotoolsError, match="NaN or infinite reward"):
        demotools.train(config(), Poisoned, "r")
    assert (
        saved_state({"folder": "results/r"})["_extra_state"]["steps"] == 512
    )  # Its one whole block.


class Crowd(AgentEnv):
    """An AgentEnv like Unity's: ids never repeat, agents answer late, and a behavior joins late."""

    def __init__(self):
        sensor = demotools.ObservationSpec((1,))
        self.spec = demotools.BehaviorSpec((sensor,), demotools.ActionSpec(0, (2,)))
        self.behavior_specs = {"Agree": self.spec}
        self.rng, self.time = np.random.default_rng(0), 0
        self.asked, self.due = {}, {}

    def reset(self, seed=None):
        return self.step({})

    def step(self, actions):
        self.time += 1
        if self.time == 5:
            self.behavior_specs["Oppose"] = self.spec
        return {name: self.news(name, actions.get(name)) for name in self.behavior_specs}

    def news(self, name, actions):
        if actions:
            asked = self.asked[name]
            agrees = actions.discrete[:, 0] == (asked.observations[0][:, 0] > 0)
            rewards = (agrees == (name == "Agree")).astype("f4")
            cut = np.zeros(len(asked), bool)
            self.due[name, self.time + 2] = TerminalSteps(
                asked.agent_ids, asked.observations, rewards, cut
            )
        count = self.rng.integers(9)
        seen = self.rng.choice(np.float32([-1, 1]), (count, 1))
        ids = 10 * self.time + np.arange(count)
        self.asked[name] = DecisionSteps(
            ids, [seen], np.zeros(count, "f4"), np.ones((count, 2), bool)
        )
        return Steps(self.asked[name], self.due.pop((name, self.time), None))

    def close(self):
        pass


@pytest.mark.long
def test_the_loop_trains_several_behaviors_of_any_agent_env():
    ppo = config(max_steps=5000, summary_freq=1000, hyperparameters={"learning_rate": 0.01})
    sac = config("sac", max_steps=1500, summary_freq=400)
    behaviors = {"Agree": ppo["behaviors"]["Task"], "Oppose": sac["behaviors"]["Task"]}
    reports = demotools.train({"behaviors": behaviors}, Crowd(), "r", seed=0)["behaviors"]
    assert reports["Agree"]["mean_return"] > 0.85
    assert reports["Oppose"]["mean_return"] > 0.85
    assert 1500 <= reports["Oppose"]["steps"] < 1510


def test_runs_that_resume_at_once_are_read_by_tensorboard_in_order():
    for steps in (512, 1024, 1536, 2048):
        run = demotools.train(config(max_steps=steps), TASK, "r", seed=0, resume=steps > 512)
    files = Path(run["folder"]).glob("*/events.out.tfevents.*")
    assert len({file.name.split(".")[3] for file in files}) == 4  # The second that each began in.
    assert [step for step, _ in scalars(run)["Is Training"]] == [512, 1024, 1536, 2048]
