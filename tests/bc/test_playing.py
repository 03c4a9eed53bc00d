"""`clone --env`, and the budget. All demonstrators are scripted."""

from itertools import count
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import config, run_cli, saved_policy
from toys import Toy

import demotools
from bc import arena, budget, trainer
from bc.choosing import ClonePlan, ClonePlanner
from bc.tournament import candidates, describe
from demotools import DemotoolsError
from demotools.interrupts import stop_event
from demotools.training.demo_cache import DemoCache


class Alarm(Toy):
    """A press costs. The demonstrator presses now and then for no reason."""

    action_space = gym.spaces.Discrete(2)

    def outcome(self, action):
        return -float(action), False


class Unpaid(Alarm):
    def outcome(self, action):
        return 0.0, False


class Bell(Alarm):
    def outcome(self, action):
        return float(action), False


@pytest.fixture
def restless():
    rng = np.random.default_rng(0)
    demotools.record(Unpaid, "e.demo", lambda _: int(rng.random() < 0.3), 40, seed=0)
    return "e.demo"


def report_of(run):
    (report,) = run["behaviors"].values()
    return report


def planner_of(path, policy=None, **given):
    demos = DemoCache(torch.device("cpu")).get(path)
    return ClonePlanner(demos, path, None, {"policy": policy or {}, **given}, 0)


@pytest.mark.long
@pytest.mark.parametrize(("task", "head"), [(Alarm, "gaussian"), (Bell, "keys")])
def test_play_decides_among_the_candidates(restless, task, head):
    run = demotools.clone(restless, "c", env=task, seed=0, updates=100)
    table = report_of(run)["candidates"]
    assert table["chosen_by"] == "play" and table["rows"][0]["name"].startswith("keys")
    (chosen,) = [row for row in table["rows"] if row["chosen"]]
    assert chosen["name"].startswith(head) and chosen["name"] in run["choices"][-1]
    assert saved_policy(run).config.action_head.type == head
    assert report_of(run)["steps"] == 100


def test_without_a_reward_it_says_that_held_out_takes_chose(restless):
    flags = "--env", f"{__name__}:Unpaid", "--updates", 100, "--seed", 0
    output = run_cli("clone", restless, "--run-id", "c", *flags).stdout
    assert "held-out takes chose" in output and "* keys" in output and "±" not in output


@pytest.mark.long
def test_processes_choose_as_one_process_does(restless, monkeypatch):
    tables = []
    monkeypatch.setattr(arena, "_MIN_UPDATES_FOR_PROCESSES", 0)
    for cores in (1, 2):
        monkeypatch.setattr(arena, "usable_cores", lambda cores=cores: cores)
        run = demotools.clone(restless, f"c{cores}", env=Bell, seed=0, updates=100)
        tables.append(report_of(run)["candidates"])
    assert tables[0] == tables[1]


def stop_at(monkeypatch, owner, name, call):
    """Ctrl-C comes just before that call of the method."""
    method, calls = getattr(owner, name), count(1)

    def stopping(*arguments, **options):
        if next(calls) == call:
            stop_event().set()
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, stopping)


@pytest.mark.parametrize(
    "moment",
    [(arena._TrainingPlayer, "train", 2), (arena.Arena, "play", 1), (ClonePlan, "explained", 1)],
    ids=["while the others train", "while they play", "once one has won"],
)
def test_a_stop_among_the_candidates_saves_a_trained_one(restless, monkeypatch, moment):
    with monkeypatch.context() as patched:
        stop_at(patched, *moment)
        run = demotools.clone(restless, "c", env=Bell, seed=0, updates=100)
    assert run["saved"] and run["interrupted"]
    assert saved_policy(run).config.action_head.type == "keys"
    untrained = demotools.clone(restless, "u", head="keys", seed=0, updates=0)
    played = [demotools.evaluate(each["folder"], Bell, 20, seed=0) for each in (run, untrained)]
    errors = [abs(each["mean_return"] / each["mean_length"] - 0.3) for each in played]
    assert errors[0] < 0.1 < errors[1]  # The demonstrator presses on 30% of the steps.
    resumed = demotools.train("results/c/configuration.yaml", resume=True)
    assert report_of(resumed)["steps"] == 100 and report_of(resumed)["verdict"]


def test_a_stop_before_any_candidate_is_trained_keeps_the_earlier_run(restless, monkeypatch):
    demotools.clone(restless, "c", updates=5)
    before = Path("results/c/Unpaid/policy.pt").read_bytes()
    stop_at(monkeypatch, arena._TrainingPlayer, "train", 1)
    run = demotools.clone(restless, "c", env=Bell, seed=0, updates=100, force=True)
    assert run["interrupted"] and not run["saved"]
    assert Path("results/c/Unpaid/policy.pt").read_bytes() == before


def test_luck_does_not_unseat_a_choice():
    rng = np.random.default_rng(0)
    shared = 100 * rng.normal(size=20)
    assert arena.beats(shared + 1 + 0.1 * rng.normal(size=20), shared)
    assert not arena.beats(shared + np.append(19, np.full(19, -0.5)), shared)


def test_candidates_are_unlike_and_keep_what_the_user_gave():
    demotools.record("Salvage-v0", "e.demo", "expert", 5, seed=0)
    names = list(map(describe, candidates(planner_of("e.demo", max_steps=100))))
    assert len(set(names)) == len(names) >= 4
    assert {name.split(",")[0].split()[0] for name in names} == {"gaussian", "chunks"}
    given = {"history": 2, "action_head": {"type": "chunks"}}
    names = list(map(describe, candidates(planner_of("e.demo", given, max_steps=100))))
    assert len(names) > 1 and all("chunks" in name and "history 2" in name for name in names)


def test_the_checkpoint_that_plays_best_is_kept():
    """The demonstrator plays 0.9, and the task pays for less. So early checkpoints are best."""
    stingy = type("Stingy", (Toy,), {"outcome": lambda self, action: (-float(action[0]), False)})
    demotools.record(Toy, "e.demo", lambda _: [0.9], 10, seed=0)
    slow = config("bc", hyperparameters={"learning_rate": 1e-3}, max_steps=50)
    run = demotools.clone("e.demo", "c", config=slow, env=stingy, seed=0)
    selection = report_of(run)["selection"]
    assert [each["updates"] for each in selection["checkpoints"]] == [20, 35, 50]
    assert selection["updates"] == 20
    again = demotools.evaluate(run["folder"], stingy, 30, seed=0)["mean_return"]
    assert again == pytest.approx(selection["mean_return"], rel=0.1)
    with pytest.raises(DemotoolsError, match="does not fit"):
        demotools.clone("e.demo", "d", env="Goal1DHybrid-v0")


@pytest.mark.parametrize("head", ["gaussian", "chunks"])
def test_the_budget_grows_with_the_data(head):
    updates = []
    for steps in (1000, 100_000, 200_000):
        values = np.random.default_rng(0).uniform(-1, 1, (steps, 1))
        cache = DemoCache(torch.device("cpu"))
        path = cache.add(demotools.Demonstrations.from_arrays(values, values, episode_ends=[steps]))
        given = {"policy": {"action_head": {"type": head}}}
        updates.append(
            ClonePlanner(cache.get(path), path, None, given, 0).plan().settings.max_steps
        )
    assert updates[0] < updates[1] <= updates[2]


@pytest.mark.parametrize("patience", [0, 2])
def test_training_winds_down_when_progress_stops_and_can_be_resumed(
    restless, patience, monkeypatch
):
    monkeypatch.setattr(trainer, "_MIN_UPDATES_BEFORE_STALL", 50)
    cloning = {"demo_path": restless}
    settings = config("bc", behavioral_cloning=cloning, hyperparameters={"patience": patience})
    report = report_of(demotools.train(settings, run_id="c", max_steps=400, seed=0))
    assert (report["steps"] < 200) == bool(patience) and report["verdict"]
    more = demotools.train(settings, run_id="c", max_steps=430, resume=True)
    assert report_of(more)["steps"] == report["steps"] + 30


def test_minutes_become_updates(restless, monkeypatch):
    plan = planner_of(restless, max_steps=5).plan()
    assert budget.seconds_per_update(plan, DemoCache(torch.device("cpu")).get(restless), 0) > 0
    monkeypatch.setattr(budget, "seconds_per_update", lambda *_: 480.0)
    steps = [
        report_of(demotools.clone(restless, f"c{minutes}", minutes=minutes, head="gaussian"))[
            "steps"
        ]
        for minutes in (505, 1005)
    ]
    assert steps == [50, 100]
    for options in ({"minutes": 1, "updates": 5}, {"minutes": 0}, {"minutes": float("nan")}):
        with pytest.raises(DemotoolsError, match="minutes"):
            demotools.clone(restless, "d", **options)
