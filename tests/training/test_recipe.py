"""`train --demos`, and the clone that any training can start from."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import config, run_cli, saved_policy
from toys import Aim, middling_aim

import demotools
from demotools.training.demo_cache import DemoCache
from demotools.training.recipe import recipe_for

DEMOS = {"demo_path": "e.demo"}
QUICK = {"buffer_init_steps": 64, "batch_size": 32, "critic_warmup_updates": 0}


def saved_section():
    saved = yaml.safe_load(Path("results/r/configuration.yaml").read_text())
    return saved, *saved["behaviors"].values()


def played(model, env="Salvage-v0"):
    demotools.record(env, "p.demo", model, 2, seed=0, force=True)
    actions = demotools.load("p.demo").actions
    return np.hstack([actions.continuous, actions.discrete])


@pytest.mark.long
def test_demos_need_no_config_and_the_one_that_is_written_resumes():
    demotools.record(Aim, "e.demo", middling_aim, 5, seed=0)
    words = "--demos", "e.demo", "--env", "toys:Aim", "--max-steps", 96, "--run-id", "r"
    assert "96 steps" in run_cli("train", *words).stdout
    saved, own = saved_section()
    assert (own["trainer_type"], own["demo_replay"]["demo_path"]) == ("residual", "e.demo")
    assert list(own["reward_signals"]) == ["extrinsic"]
    (report,) = demotools.train(saved, Aim, resume=True, max_steps=192)["behaviors"].values()
    assert [each["steps"] for each in report["evaluations"]] == [0, 96, 192]


@pytest.mark.parametrize(
    ("scale", "reward", "signal"),
    [(0, None, "gail"), (0, "task", "extrinsic"), (1, "gail", "gail")],
)
def test_the_reward_is_gails_if_asked_or_if_there_is_neither_a_reward_nor_a_goal(
    scale, reward, signal
):
    demotools.record(partial(Aim, scale), "e.demo", middling_aim, 2, seed=0)
    recipe = recipe_for(DemoCache("cpu").get("e.demo"), ["e.demo"], reward, None, True)
    (own,) = recipe["behaviors"].values()
    assert list(own.get("reward_signals", ["extrinsic"])) == [signal]
    assert "demo_replay" not in own


@pytest.mark.parametrize(("steps", "every"), [(None, 8), (10**6, 8), (262_500, 7), (1000, 4)])
def test_a_shorter_run_updates_more_often(steps, every):
    demotools.record(Aim, "e.demo", middling_aim, 2, seed=0)
    recipe = recipe_for(DemoCache("cpu").get("e.demo"), ["e.demo"], None, steps, True)
    (own,) = recipe["behaviors"].values()
    assert own["hyperparameters"]["steps_per_update"] == pytest.approx(every)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Give a CONFIG, or --demos"),
        (["--demos", "e.demo"], "needs an environment"),
        (["c.yaml", "--demos", "e.demo"], "either a config, or --demos"),
        (["--demos", "e.demo", "--env", "CartPole-v1"], "e.demo"),
        (["c.yaml", "--env", "toys:Aim"], "Add `behavioral_cloning`"),
    ],
)
def test_what_is_missing_is_named_and_nothing_is_written(words, message):
    demotools.record(Aim, "e.demo", middling_aim, 2, seed=0)
    Path("c.yaml").write_text("behaviors: {Task: {trainer_type: residual}}")
    result = run_cli("train", *words)
    assert result.exit_code and message in result.stderr and not Path("results").exists()


@pytest.mark.parametrize("trainer", ["ppo", "sac", "residual"])
@pytest.mark.parametrize("options", [{"chunk": 3, "history": 2}, {"mixture": 2}])
def test_any_clone_starts_any_training_and_plays_as_before(trainer, options):
    demotools.record("Salvage-v0", "e.demo", "expert", 2, seed=0)
    demotools.clone("e.demo", "c", updates=10, seed=0, **options)
    run = demotools.train(config(trainer, max_steps=16), "Salvage-v0", "r", initialize_from="c")
    np.testing.assert_allclose(played(run["folder"]), played("results/c"), atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("trainer", ["ppo", "sac", "residual"])
@pytest.mark.parametrize("task", ["Goal1DMemory-v0", "Goal1DCamera-v0", "Goal1DContinuous-v0"])
def test_only_the_residual_actor_is_trained_and_it_resumes_and_exports(trainer, task):
    demotools.record(task, "e.demo", "expert", 3, seed=0)
    network = {"memory": {"memory_size": 8, "sequence_length": 4}} if "Memory" in task else {}
    hyperparameters = {"buffer_size": 64, "batch_size": 32} if trainer == "ppo" else QUICK
    settings = config(
        trainer,
        hyperparameters=hyperparameters,
        network_settings=network,
        policy={"action_head": {"type": "chunks", "horizon": 4, "n_action_steps": 2}},
        behavioral_cloning=DEMOS | {"pretrain_updates": 5},
        reward_signals={"extrinsic": {}, "gail": DEMOS | {"network_settings": {"hidden_units": 8}}},
        demo_replay=None if trainer == "ppo" else DEMOS,
    )
    first = saved_policy(demotools.train(settings, task, "r", seed=0, max_steps=16)).state_dict()
    run = demotools.train(settings, task, "r", resume=True, max_steps=256)
    changed = {n for n, own in saved_policy(run).state_dict().items() if not own.equal(first[n])}
    assert {name.split(".")[0] for name in changed} == {"residual"}
    exported, own = played(run["behaviors"]["Task"]["model"], task), played(run["folder"], task)
    np.testing.assert_allclose(exported, own, atol=1e-4)
