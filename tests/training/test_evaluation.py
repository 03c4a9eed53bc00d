"""Training evaluates as it goes, and keeps the best policy beside the last."""

import itertools
import re
from pathlib import Path

import pytest
from support import config, run_cli, saved_policy, scalars
from toys import Echo

import demotools
from demotools.interrupts import stop_event
from demotools.rl.ppo import PPO
from demotools.rollout.scoring import Player
from demotools.training.callbacks.players import Players, at_hand
from gail import progress_model

# It is trained against the task's reward, so its first policy is its best.
WORSENING = {"reward_signals": {"extrinsic": {"strength": -1}}, "max_steps": 2048}


def score(model):
    return demotools.evaluate(model, Echo, 20, seed=0)["mean_return"]


def train(episodes, env=Echo, **options):
    evaluation = {"interval": 512, "episodes": episodes}
    settings = config(**WORSENING, evaluation=evaluation)
    run = demotools.train(settings, env, "r", seed=0, **options)
    return run, run["behaviors"]["Task"]


@pytest.mark.parametrize("episodes", [0, 5])
def test_the_best_policy_is_kept_beside_the_last_also_when_resumed(episodes):
    train(episodes, max_steps=1024)
    run, report = train(episodes, resume=True)
    assert [each["steps"] for each in report["evaluations"]] == [512, 1024, 1536, 2048]
    assert report["best"]["steps"] == 512
    assert score(report["best"]["policy"]) > score("results/r/Task/policy.pt") + 0.05
    # The folder, its model and its export all mean the best one.
    demotools.export(run["folder"], "exported.onnx")
    for model in (run["folder"], report["model"], "exported.onnx"):
        assert score(model) == pytest.approx(score(report["best"]["policy"]))
    assert report["shipped"]["steps"] == 512
    if episodes:
        assert report["shipped"]["mean_return"] == pytest.approx(score(run["folder"]), abs=0.02)
    assert score(report["best"]["model"]) == pytest.approx(score(report["best"]["policy"]))
    assert ("Evaluation/Cumulative Reward" in scalars(run)) == bool(episodes)


def test_evaluation_leaves_training_as_it_is():
    plain, evaluated = (saved_policy(train(episodes, force=True)[0]) for episodes in (0, 5))
    assert plain.head.output.weight.equal(evaluated.head.output.weight)


def test_a_forced_run_keeps_no_best_policy_of_the_earlier_one():
    train(0, max_steps=512)
    demotools.record("Pendulum-v1", "a.demo", "random", 1)
    demotools.clone("a.demo", "r", behavior="Task", updates=5, force=True)
    assert not list(Path("results/r/Task").glob("best*"))


def test_an_environment_that_cannot_be_copied_is_scored_on_its_training_episodes(caplog):
    _, report = train(5, Echo(), max_steps=512)
    assert report["best"]["episodes"] == 51 and "scored on its training episodes" in caplog.text


def test_an_endless_episode_is_cut():
    class Endless(Echo):
        length = 10**9

        def outcome(self, action):
            return 1.0, False

    settings = config(max_steps=16, evaluation={"episodes": 2, "max_episode_steps": 7})
    assert demotools.train(settings, Endless, "r")["behaviors"]["Task"]["best"]["mean_return"] == 7


def test_a_new_lesson_has_its_own_best():
    criteria = {"measure": "progress", "behavior": "Task", "threshold": 0.4}
    lessons = [
        {"name": "a", "value": 0, "completion_criteria": criteria},
        {"name": "b", "value": 1},
    ]
    settings = config(**WORSENING, evaluation={"interval": 512})
    settings["environment_parameters"] = {"length_of_day": {"curriculum": lessons}}
    report = demotools.train(settings, Echo, "r", seed=0)["behaviors"]["Task"]
    first, *later = report["evaluations"]
    assert report["best"]["mean_return"] == max(each["mean_return"] for each in later)
    assert report["best"]["mean_return"] < first["mean_return"]


def test_the_command_names_the_best_model():
    Path("c.yaml").write_text(str(config(**WORSENING, evaluation={"interval": 512})))
    result = run_cli("train", "c.yaml", "--env", "toys:Echo", "--run-id", "r", "--seed", 0)
    assert "The model is the policy of step 512" in result.stdout
    printed = re.search(r"The model's mean return is (\S+)", result.stdout)[1]
    assert float(printed) == pytest.approx(score("results/r/Task.onnx"), abs=0.02)


@pytest.mark.parametrize("episodes", [0, 2])
def test_a_lucky_score_does_not_choose_the_model(episodes):
    """Play improves, but the first evaluation's episodes are paid a windfall."""
    resets = itertools.count()

    class Lucky(Echo):
        def reset(self, **options):
            self.is_lucky = bool(episodes) and options.get("seed") == 0 and next(resets) == 1
            self.is_lucky |= not episodes and next(resets) == 0
            return super().reset(**options)

        def outcome(self, action):
            return super().outcome(action)[0] + 6 * self.is_lucky, False

    settings = config(max_steps=2048, evaluation={"interval": 512, "episodes": episodes})
    report = demotools.train(settings, Lucky, "r", seed=0)["behaviors"]["Task"]
    assert (report["best"]["steps"], report["shipped"]["steps"]) == (512, 2048)
    assert score("results/r") == score("results/r/Task/policy.pt")


def test_a_resumed_run_that_passes_its_best_ships_the_new_one():
    earlier = score(train(5)[0]["folder"])
    settings = config(max_steps=8192, evaluation={"interval": 512, "episodes": 5})
    report = demotools.train(settings, Echo, "r", resume=True)["behaviors"]["Task"]
    assert report["shipped"]["steps"] > 2048 and score(report["model"]) > earlier + 0.02


def cloning(**settings):
    if not Path("a.demo").exists():
        demotools.record("Salvage-v0", "a.demo", "expert", 3, seed=0)
    return config(
        max_steps=1536,
        threaded=True,
        summary_freq=256,
        behavioral_cloning={"demo_path": "a.demo", "pretrain_updates": 20},
        evaluation={"interval": 512, "episodes": 3, "max_episode_steps": 30},
        **settings,
    )


@pytest.mark.long
@pytest.mark.parametrize("signal", ["extrinsic", "gail", "progress"])
def test_scores_are_the_same_whether_or_not_training_waits_for_them(signal, monkeypatch):
    """A callback makes it wait, and gets each score at its own step."""
    played_here, play, seen = [], Player.play, []
    monkeypatch.setattr(Player, "play", lambda *given: (played_here.append(1), play(*given))[1])
    monkeypatch.setattr(progress_model, "_UPDATES", 20)
    source = {} if signal == "extrinsic" else {"demo_path": "a.demo"}
    settings, runs, counts = cloning(reward_signals={signal: source}), [], []
    for name, callbacks in {"lagging": [], "waiting": [seen.append]}.items():
        runs.append(demotools.train(settings, "Salvage-v0", name, seed=0, callbacks=callbacks))
        counts.append(len(played_here))
    lagging, waiting = (run["behaviors"]["Task"] for run in runs)
    assert [each["steps"] for each in lagging["evaluations"]] == [0, 512, 1024, 1536]
    assert all(lagging[key] == waiting[key] for key in ("evaluations", "shipped"))
    assert scalars(runs[0]) == scalars(runs[1])
    # Of the first run, only half of each playoff was played here.
    assert counts[1] - counts[0] == 4 + 2 * counts[0]
    steps = [each.steps for each in seen]
    assert steps == sorted(steps)


@pytest.mark.long
def test_a_stop_before_the_clone_has_its_score_does_not_lose_it(monkeypatch):
    def evaluations(name, **options):
        run = demotools.train(cloning(), "Salvage-v0", name, seed=0, **options)
        return run["behaviors"]["Task"].get("evaluations")

    whole, learn = evaluations("whole"), PPO.learn
    with monkeypatch.context() as patched:
        patched.setattr(Players, "start", lambda *_: at_hand([]))
        patched.setattr(PPO, "learn", lambda *given: (learn(*given), stop_event().set()))
        assert not evaluations("stopped")
    assert evaluations("stopped", resume=True)[0] == whole[0]
