"""Curiosity, RND, and a user's own reward signal."""

import os
import re
from pathlib import Path

import pytest
import torch
import yaml
from support import ROOT, config, flat_tensors, run_python, saved_state, scalars, trainer_for
from toys import Corridor

import demotools

SIGNALS = pytest.mark.parametrize("name", ["curiosity", "rnd"])


@SIGNALS
@pytest.mark.parametrize("task", ["Goal1DHybrid-v0", "Goal1DCamera-v0"])
def test_novelty_falls_on_familiar_states_and_stays_high_on_new_ones(name, task):
    demotools.record(task, "e.demo", "expert", 40, seed=0)
    own = {"learning_rate": 1e-3, "strength": 1e-3, "network_settings": {"hidden_units": 32}}
    trainer = trainer_for(config(reward_signals={name: own}), task)
    signal, demos = trainer.signals.by_name[name], trainer.context.demos("e.demo")
    steps = demos.batch(demos.steps, with_next=True)
    goes_right = steps.continuous[:, 0] > 0
    familiar, new = steps[goes_right][:32], steps[~goes_right][:32]
    signal.update(familiar)
    at_first = signal.rewards(familiar).mean()
    for _ in range(150):
        signal.update(familiar)
    assert signal.rewards(familiar).mean() < 0.1 * at_first
    assert signal.rewards(new).mean() > 5 * signal.rewards(familiar).mean()


@SIGNALS
@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_novelty_is_trained_logged_and_resumed(name, trainer):
    settings = config(trainer, reward_signals={name: {}, "extrinsic": {}}, max_steps=1040)
    run = demotools.train(settings, "Goal1DHybrid-v0", "r", seed=0)
    signal = trainer_for(settings, "Goal1DHybrid-v0", run).signals.by_name[name]
    saved, prefix = flat_tensors(saved_state(run)), f"signals.by_name.{name}."
    resumed = flat_tensors(signal.state_dict(prefix=prefix))
    assert any("exp_avg" in key for key in resumed)
    assert all(value.equal(saved[key]) for key, value in resumed.items())
    logged = scalars(run)
    assert logged[f"Policy/{name.capitalize()} Reward"][-1][1] > 0
    assert {"Losses/RND Loss", "Losses/Curiosity Forward Loss"} & set(logged)


@pytest.mark.long
@pytest.mark.parametrize("name", ["curiosity", "rnd", None])
def test_novelty_finds_a_reward_that_chance_does_not(name):
    signals = {"extrinsic": {}} | ({name: {"strength": 0.1}} if name else {})
    run = demotools.train(config(reward_signals=signals, max_steps=60_000), Corridor, "r", seed=0)
    found = demotools.evaluate(run["folder"], Corridor, 5)["mean_return"]
    assert found == (1 if name else 0)


@pytest.mark.long
def test_the_documented_plugin_works():
    section = (ROOT / "docs/python.md").read_text().partition("## Your own reward signal")[2]
    blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
    code, project, section = (dict(blocks)[language] for language in ("python", "toml", "yaml"))
    Path("calm.py").write_text(code)
    # What pip makes of the project file.
    entry_points = re.sub(r'project\.entry-points\.|"', "", project)
    Path("calm-1.dist-info").mkdir()
    Path("calm-1.dist-info/METADATA").write_text("Name: calm\nVersion: 1\n")
    Path("calm-1.dist-info/entry_points.txt").write_text(entry_points)
    signals = yaml.safe_load(section)["reward_signals"]
    assert signals["calm"]["limit"] == 0.5
    Path("c.yaml").write_text(yaml.safe_dump(config(reward_signals=signals, max_steps=12_000)))
    code = """
        import demotools, toys
        demotools.train("c.yaml", toys.Echo, "r", seed=0)
        print(demotools.evaluate("results/r", toys.Echo, 5, seed=0)["mean_return"])
    """
    result = run_python(code, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    assert 0 < float(result.stdout) < 0.65, result.stderr  # Echo alone pays most for 1.


def test_a_signal_of_the_wrong_shape_is_named(monkeypatch):
    from demotools.rl.rewards.extrinsic import ExtrinsicReward

    monkeypatch.setattr(ExtrinsicReward, "rewards", lambda self, batch: torch.zeros(len(batch), 1))
    with pytest.raises(demotools.DemotoolsError, match=r"'extrinsic' gave the shape \[512, 1\]"):
        demotools.train(config(max_steps=512), "CartPole-v1", "r")
