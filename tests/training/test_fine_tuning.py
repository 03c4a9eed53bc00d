"""A trained policy enters RL as it is, and is protected while the critic is young."""

import numpy as np
import pytest
import torch
from support import config, saved_policy, scalars, trainer_for
from toys import Echo

import demotools


@pytest.mark.parametrize("buffer_size", [512, 16_667, 409_600])
def test_ppo_anchors_a_clone_whatever_its_buffer_size(buffer_size):
    ppo = trainer_for(config(hyperparameters={"buffer_size": buffer_size}), Echo)
    ppo.is_pretrained, weights = True, []
    for ppo.updates in range(2, 200):  # The first two leave the policy alone.
        weights.append(ppo.coefficients(step=ppo.updates * buffer_size).anchor)
    assert weights[0] == 0.1
    assert weights[0] > weights[1] > weights[4] > 0 == weights[-1]


def test_the_anchor_holds_a_policy_back_under_a_large_buffer():
    demotools.train(config(max_steps=16), Echo, "start", seed=0)

    def shift(**anchor):
        sizes = {"buffer_size": 17_000, "batch_size": 500, "learning_rate_schedule": "constant"}
        own = sizes | {"critic_warmup_epochs": 1, "num_epoch": 1} | anchor
        settings = config(max_steps=51_000, hyperparameters=own)
        run = demotools.train(
            settings, Echo, "r", seed=0, initialize_from="start", force=True, agents=100
        )
        assert ("Losses/Anchor Loss" in scalars(run)) == bool(anchor["anchor_strength"])
        return demotools.evaluate(run["folder"], Echo, 5, seed=0)["mean_return"]

    assert abs(shift(anchor_strength=10)) < 0.3 * shift(anchor_strength=0)


def noise(run_id):
    demotools.record(
        Echo,
        "noise.demo",
        f"results/{run_id}",
        100,
        seed=0,
        stochastic=True,
        force=True,
        agents=100,
    )
    return demotools.load("noise.demo").actions.continuous.std()


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_a_policy_from_sac_keeps_its_action_noise(trainer):
    demotools.train(config("sac", max_steps=16), Echo, "sac", seed=0)
    # As after long training: the spread comes from the layer's weights, while its bias is large.
    content = torch.load("results/sac/Task/policy.pt")
    for name, value in content["weights"].items():
        if name.startswith(("backbone", "head")):
            value.zero_()
    content["weights"]["backbone.encoder.mlp.layers.1.bias"][0] = 10
    content["weights"]["head.log_std"][:] = np.log(0.63)
    content["weights"]["head.log_std_weights"][0] = np.log(0.03 / 0.63) / 10
    torch.save(content, "narrow.pt")
    demotools.train(
        config(trainer, max_steps=32), Echo, "next", initialize_from="narrow.pt", seed=0
    )
    assert noise("next") == pytest.approx(0.03, rel=0.1)


@pytest.mark.parametrize(("trainer", "least"), [("ppo", 0.1), ("sac", 0.1), ("ppo", 0.25)])
def test_a_steady_clone_gets_enough_noise_to_explore(trainer, least):
    demotools.record(Echo, "e.demo", lambda _: [0.0], 5, seed=0)
    demotools.train(
        config("bc", behavioral_cloning={"demo_path": "e.demo"}, max_steps=100), run_id="bc", seed=0
    )
    settings = config(trainer, max_steps=32, hyperparameters={"min_initial_noise": least})
    demotools.train(settings, Echo, "next", initialize_from="bc", seed=0)
    assert noise("bc") < 0.02
    assert noise("next") == pytest.approx(least, rel=0.1)


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
@pytest.mark.parametrize("memory_in", ["clone", "config"])
def test_the_network_comes_from_the_policy_file_also_when_resumed(trainer, memory_in, caplog):
    demotools.record(Echo, "e.demo", lambda _: [0.5], 5, seed=0)
    networks = {"clone": {"hidden_units": 24, "num_layers": 1}, "config": {"hidden_units": 8}}
    networks[memory_in]["memory"] = {"memory_size": 8}
    cloning = {"behavioral_cloning": {"demo_path": "e.demo"}, "max_steps": 20}
    clone = demotools.train(config("bc", network_settings=networks["clone"], **cloning), run_id="c")
    for steps, start in [(320, {"initialize_from": "c"}), (640, {"resume": True})]:
        settings = config(trainer, network_settings=networks["config"], max_steps=steps)
        run = demotools.train(settings, Echo, "rl", seed=0, **start)
        assert saved_policy(run).config.network == saved_policy(clone).config.network
    assert "has `num_layers: 1`, `hidden_units: 24`, `memory_size: " in caplog.text
    assert saved_policy(run).head.output.weight.equal(saved_policy(clone).head.output.weight)
