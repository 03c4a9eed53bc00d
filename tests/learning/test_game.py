"""The 2-D game is learned from an expert's demonstrations, and not from a random player's."""

import runpy
import shutil

import numpy as np
import pytest
import yaml
from support import ROOT, SHARED, needs_shared, run_cli

import demotools

pytestmark = pytest.mark.long

GAME = "Salvage-v0"


@pytest.fixture(autouse=True)
def expert_demo(in_scratch_folder):
    shutil.copytree(ROOT / "demos", "demos")
    shutil.copy("demos/Salvage.demo", "expert.demo")


def score(run):
    return demotools.evaluate(run["folder"], GAME, 100, seed=99, agents=20)["mean_return"]


def example(name, **changes):
    config = yaml.safe_load((ROOT / "configs" / name).read_text())
    config["behaviors"]["Salvage"] |= changes
    return config


def test_clone_from_twenty_episodes():
    assert len(demotools.load("expert.demo").episodes) == 20
    assert score(demotools.clone("expert.demo", "run", seed=0)) >= 0.9


def test_control_clone_of_a_random_player():
    demotools.record(GAME, "random.demo", "random", 20, seed=0)
    assert score(demotools.clone("random.demo", "run", seed=0, updates=500)) < 0.1


@pytest.mark.parametrize(("player", "low", "high"), [("expert", 0.9, 1), ("random", -1, 0.1)])
def test_ppo_with_bc_and_gail_is_as_good_as_its_demonstrator(player, low, high):
    demotools.record(GAME, "demos/Salvage.demo", player, 20, seed=0, force=True)
    config = example("salvage_ppo_gail_bc.yaml", max_steps=20_000)
    assert low <= score(demotools.train(config, GAME, "run", seed=0)) <= high


def test_sac_keeps_the_clone_while_its_critic_is_young():
    assert (
        score(
            demotools.train(example("salvage_sac_bc.yaml", max_steps=15_000), GAME, "run", seed=0)
        )
        >= 0.9
    )


@needs_shared
def test_the_shared_ppo_gail_bc_config():
    assert (
        score(demotools.train(SHARED / "benchmarks/ppo_gail_bc.yaml", GAME, "run", seed=0)) >= 0.9
    )


def test_quickstart():
    result = run_cli("quickstart")
    assert result.exit_code == 0
    assert score({"folder": "quickstart/salvage"}) >= 0.9
    assert "--force" in run_cli("quickstart").stderr


def test_the_committed_demos_are_what_their_script_makes(tmp_path):
    runpy.run_path(ROOT / "demos/remake.py")["remake"](tmp_path / "fresh")
    names = sorted(path.name for path in (ROOT / "demos").glob("*.demo"))
    assert names == sorted(path.name for path in (tmp_path / "fresh").iterdir())
    for name in names:
        kept, fresh = (demotools.load(f"{folder}/{name}") for folder in ("demos", "fresh"))
        np.testing.assert_allclose(kept.observations[0], fresh.observations[0], atol=1e-4)
