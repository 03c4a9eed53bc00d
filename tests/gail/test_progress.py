"""The progress reward, and training with no reward at all. All demonstrators are scripted."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import standin
import torch
from support import config, free_port, run_cli, saved_policy
from toys import Dock, PaidDock, record_docking

import demotools
from demotools import DemotoolsError, Ending
from demotools.config.behavior import BehaviorSettings
from demotools.policy.config import PolicyConfig
from demotools.policy.policy import Policy
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import TrainingContext
from demotools.rollout.arrivals import Outcome, recorded_outcomes, score_of
from demotools.training.recipe import recipe_for
from gail import progress_model
from gail.progress import ProgressReward
from gail.reward import GailReward

SOURCE = {"demo_path": "e.demo"}


@pytest.fixture(autouse=True)
def brief_fitting(monkeypatch, request):
    if not request.node.get_closest_marker("long"):
        monkeypatch.setattr(progress_model, "_UPDATES", 300)


def dataset(demos):
    return DemoDataset(demos, "e.demo", torch.device("cpu"))


def signal_of(demos, name="progress", kind=ProgressReward):
    torch.manual_seed(0)
    settings = BehaviorSettings.model_validate({"reward_signals": {name: SOURCE}})
    policy, recorded = Policy(demos.spec, PolicyConfig()), dataset(demos)
    context = TrainingContext(settings, policy, np.random.default_rng(0), lambda _: recorded)
    return kind(settings.reward_signals[name], context)


def value_of(signal, places, ends=False):
    """The discounted return of a path, whose last place is held for ever unless it `ends` there."""
    batch = signal.demos.batch(np.zeros(len(places), int))
    batch.observations = [torch.tensor(np.float32(places))]
    batch.terminated[:] = False
    batch.terminated[-1] = ends
    rewards = signal.rewards(batch).numpy()
    held = 0 if ends else rewards[-1] * 0.99 ** len(places) / 0.01
    return float(rewards @ 0.99 ** np.arange(len(places)) + held)


def straight(x, y=0.0, steps=20):
    return np.linspace([-1, 0], [x, y], steps)


@pytest.mark.parametrize("ending", [Ending.TERMINATED, Ending.UNFINISHED])
def test_docking_soon_pays_more_than_any_way_to_farm_the_reward(ending):
    demos = demotools.load(record_docking("e.demo"))
    signal = signal_of(replace(demos, endings=(ending,) * len(demos)))
    docking = value_of(signal, straight(0.98), ends=True)
    laps = np.linspace(0, 60 * np.pi, 600)
    others = {
        "docking late": value_of(signal, straight(0.98, steps=60), ends=True),
        "stalling": value_of(signal, straight(0.98)),
        "circling": value_of(
            signal, [*straight(0.9), *np.c_[0.9 + np.sin(laps) / 20, np.cos(laps) / 20]]
        ),
        "falling": value_of(signal, straight(0.3, 0.99, steps=5), ends=True),
        "missing the dock": value_of(signal, straight(1.15, 0.8), ends=True),
    }
    assert [name for name, value in others.items() if value >= docking] == []
    for far in ([9, 0], [5, 5], [-9, 9], [np.nan, np.inf]):
        assert value_of(signal, [far]) == 0
    assert [bool(each.arrival) for each in recorded_outcomes(signal)] == [True] * 12 + [False] * 4


def test_a_score_counts_arriving_before_speed_and_speed_before_nearness():
    ranked = [[Outcome(9, 9)] * 2, [Outcome(900, 900)] * 2, [Outcome(1, 1), Outcome(9, None, 1)]]
    ranked += [[Outcome(9, None, 0.9)], [Outcome(9, None, 0.1)]]
    scores = [np.mean([score_of(one, 50) for one in each]) for each in ranked]
    assert scores == sorted(scores, reverse=True)
    assert score_of(Outcome(45, 45, 0.5), 50) > score_of(Outcome(50, 50, 1), 50)


def test_gail_does_not_punish_finishing_where_takes_are_stored_as_unfinished():
    docking = demotools.load(record_docking("e.demo", bad=0))
    demotools.record("Pendulum-v1", "p.demo", "random", 5, seed=0)
    for demos, pays in [(docking, True), (demotools.load("p.demo"), False)]:
        stored = replace(demos, endings=(Ending.UNFINISHED,) * len(demos))
        signal = signal_of(stored, "gail", GailReward)
        signal.policy_ending_rate.fill_(0.005)
        assert (signal._absorbing_logit() > 0) == pays


def test_the_recipe_says_which_reward_it_chose_and_asks_when_unsure(caplog):
    caplog.set_level("INFO")
    demos = demotools.load(record_docking("e.demo"))
    (section,) = recipe_for(dataset(demos), "e.demo", None, None, True)["behaviors"].values()
    assert list(section["reward_signals"]) == ["progress"]
    assert "lead to a goal" in caplog.text and "12 of 16 takes count as good" in caplog.text
    demotools.edit("e.demo", "bad.demo", bad="rest")
    result = run_cli("train", "--demos", "bad.demo", "--env", "toys:Dock", "--run-id", "r")
    assert "unclear which takes are good" in result.stderr and not Path("results").exists()


def test_a_clone_follows_the_good_takes():
    demos = demotools.load(record_docking("e.demo", 6, 18))
    returns = []
    for name, marks in [("marked", (1,) * 6 + (-1,) * 18), ("unmarked", ())]:
        run = demotools.clone(
            replace(demos, marks=marks), name, updates=300, head="gaussian", seed=0
        )
        returns.append(demotools.evaluate(run["folder"], PaidDock, 20, seed=5)["mean_return"])
    assert returns[0] > 0.8 and returns[1] < 0.5


def test_a_run_that_does_not_help_ships_the_clone_and_keeps_its_reward():
    demotools.clone(record_docking("e.demo", bad=0), "c", updates=200, head="gaussian", seed=0)
    ruinous = {"progress": SOURCE | {"strength": -1}}
    quick = {"buffer_init_steps": 100, "batch_size": 32, "critic_warmup_updates": 50}
    quick |= {"steps_per_update": 2, "learning_rate": 1e-2, "actor_tau": 0.5}
    settings = config("residual", reward_signals=ruinous, hyperparameters=quick, max_steps=1000)
    settings["behaviors"]["Task"]["evaluation"] = {"episodes": 8}
    run = demotools.train(settings, Dock, "r", initialize_from="c", seed=0, agents=4)
    report = run["behaviors"]["Task"]
    assert report["best"]["steps"] == 0 and report["arrivals"]["clone"]["arrival_rate"] == 1
    assert json.loads(Path("results/r/Task/report.json").read_text())["arrivals"]["people"]
    lengths = [
        demotools.evaluate(model, Dock, 5, seed=1)["mean_length"]
        for model in ("results/c", run["folder"], report["model"], "results/r/Task/policy.pt")
    ]
    assert lengths[0] == lengths[1] == lengths[2] != lengths[3]
    resumed = demotools.train(settings, Dock, "r", resume=True, max_steps=1100, agents=4)
    assert resumed["behaviors"]["Task"]["arrivals"]["clone"] == report["arrivals"]["clone"]
    demotools.train(config(max_steps=600), Dock, "r", force=True)
    assert not saved_policy({"folder": "results/r"}).config.residual
    assert not Path("results/r/Task/shipped_policy.pt").exists()


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca"])
def test_any_trainer_takes_it_with_hybrid_actions(trainer):
    demotools.record("Salvage-v0", "e.demo", "expert", 5, seed=0)
    signals = {"extrinsic": {}, "progress": SOURCE}
    seen = {}
    run = demotools.train(
        config(trainer, reward_signals=signals, max_steps=600),
        "Salvage-v0",
        "r",
        agents=2,
        callbacks=[lambda progress: seen.update(progress.metrics)],
    )
    assert seen["Policy/Progress Reward"] > 0 and "arrivals" not in run["behaviors"]["Task"]


def test_a_camera_needs_a_clones_encoder():
    task = {"env": "Goal1DCamera-v0", "env_kwargs": {"size": 32}, "agents": 2}
    demotools.record(path="e.demo", policy="expert", episodes=20, seed=0, **task)
    demotools.edit("e.demo", "m.demo", good="rest")
    settings = config(reward_signals={"progress": {"demo_path": "m.demo"}}, max_steps=400)
    with pytest.raises(DemotoolsError, match="frozen encoder"):
        demotools.train(settings, run_id="r", **task)
    demotools.clone("m.demo", "c", updates=90, seed=0)
    run = demotools.train(settings, run_id="r", initialize_from="c", **task)
    assert run["behaviors"]["Task"]["arrivals"]["people"]["arrival_rate"] > 0.8


@pytest.mark.long
def test_in_unity_the_training_episodes_score_the_clone_and_the_agent():
    player, port = standin.build("Build/Game.x86_64"), {"base_port": free_port()}
    demotools.record(player, "a.demo", "random", 40, seed=0, unity=port)
    won = np.flatnonzero(demotools.load("a.demo").returns > 0).tolist()
    demotools.edit("a.demo", "e.demo", good=won, bad="rest", scale_rewards=0)
    options = {"demos": "e.demo", "reward": "progress", "max_steps": 20_000, "unity": port}
    (report,) = demotools.train(None, player, "r", seed=0, **options)["behaviors"].values()
    clone, agent = (report["arrivals"][who] for who in ("clone", "agent"))
    assert clone["steps"] == 0 and agent["score"] > clone["score"]


@pytest.mark.long
@pytest.mark.parametrize("are_swapped", [False, True])
def test_with_no_reward_the_agent_docks_sooner_than_the_demonstrator(are_swapped):
    demos = demotools.load(record_docking("e.demo"))
    # A Gaussian clone leaves room for large corrections. Chunks of so steady a script would not.
    demotools.clone(demos[:12], "c", head="gaussian", updates=500, seed=1)
    options = {"demos": demos, "max_steps": 20_000, "seed": 1, "initialize_from": "c"}
    if are_swapped:
        options |= {"demos": replace(demos, marks=(-1,) * 12 + (1,) * 4), "reward": "progress"}
    run = demotools.train(None, Dock, "r", **options)
    played = demotools.evaluate(run["folder"], PaidDock, 50, seed=99)
    if are_swapped:
        assert played["mean_return"] < 0.2
    else:
        assert played["mean_return"] > 0.9
        assert played["mean_length"] < 0.7 * demos.lengths[:12].mean()
