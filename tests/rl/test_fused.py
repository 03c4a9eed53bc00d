"""The fused updates against autograd, over whole short runs."""

import numpy as np
import pytest
import torch
from support import config, pair, trainer_for, write_pairs

import demotools
from bc.fused import FusedCloning
from demotools.rl.fused.ppo import FusedPPO
from demotools.rl.fused.sac import FusedSAC
from demotools.rl.optimizer import Optimizer
from gail.fused import FusedDiscriminator

FUSED = {"ppo": FusedPPO, "sac": FusedSAC}


def settings(trainer, imitates, **more):
    own = {"critic_warmup_updates": 1, "batch_size": 32}
    own |= {"buffer_size": 100, "epsilon": 0.02} if trainer == "ppo" else {"steps_per_update": 16}
    if imitates:
        more["behavioral_cloning"] = {"demo_path": "e.demo", "pretrain_updates": 5}
        gail = {"demo_path": "e.demo", "use_actions": True, "strength": 0.3}
        more["reward_signals"] = {"extrinsic": {}, "gail": gail}
    network = {"normalize": True} | more.pop("network_settings", {})
    return config(trainer, hyperparameters=own, network_settings=network, max_steps=420, **more)


def trained(settings, env, monkeypatch, applied=None):
    """Each step's gradients, and the metrics. `applied` keeps the weights those of another run."""
    steps, step, metrics = [], Optimizer.step, {}

    def recording(optimizer, gradients, rate):
        named = {n: gradients[p].clone() for n, p in optimizer._trained.items() if p in gradients}
        used = applied[len(steps)] if applied else named
        steps.append(named)
        step(optimizer, {optimizer._trained[name]: own for name, own in used.items()}, rate)

    with monkeypatch.context() as patch:
        patch.setattr(Optimizer, "step", recording)
        callbacks = [lambda progress: metrics.update(progress.metrics)]
        demotools.train(settings, env, "r", seed=0, agents=4, force=True, callbacks=callbacks)
    return steps, metrics


@pytest.mark.parametrize("trainer", FUSED)
@pytest.mark.parametrize(
    ("env", "imitates", "layers"),
    [
        ("Salvage-v0", True, 2),
        ("Pendulum-v1", True, 1),
        ("CartPole-v1", True, 3),
        ("Goal1DHybrid-v0", False, 0),
    ],
)
def test_gradients_and_metrics_are_autograds(trainer, env, imitates, layers, monkeypatch):
    demotools.record(env, "e.demo", "random", 2, seed=0)
    own = settings(trainer, imitates, network_settings={"num_layers": layers})
    with monkeypatch.context() as patch:
        for fused in (FUSED[trainer], FusedDiscriminator, FusedCloning):
            patch.setattr(fused, "of", lambda *_: None)
        expected, expected_metrics = trained(own, env, monkeypatch)
    actual, metrics = trained(own, env, monkeypatch, expected)
    assert len(actual) == len(expected) > 20
    for ours, reference in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours, reference, rtol=1e-3, atol=2e-6)
    assert metrics == pytest.approx(expected_metrics, rel=1e-3, abs=1e-5)
    assert not all(
        np.array_equal(ours[name], reference[name])
        for ours, reference in zip(actual, expected, strict=True)
        for name in ours
    ), "autograd ran both times"


def test_cloning_leaves_out_the_labels_that_autograd_does(monkeypatch):
    choices = [(step % 2, step % 5) for step in range(40)]  # The second branch lacks 3 and 4.
    pairs = [pair([step / 40, 1], [0.5], own) for step, own in enumerate(choices)]
    write_pairs("e.demo", pairs, 1, (2, 3))
    own = config("bc", max_steps=20, behavioral_cloning={"demo_path": "e.demo"})
    with monkeypatch.context() as patch:
        patch.setattr(FusedCloning, "of", lambda *_: None)
        expected, _ = trained(own, None, monkeypatch)
    actual, _ = trained(own, None, monkeypatch, expected)
    assert len(actual) > 10
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=2e-6)


@pytest.mark.parametrize("trainer", FUSED)
@pytest.mark.parametrize(
    ("env", "more"),
    [
        ("Goal1DCamera-v0", {}),
        ("Goal1DHybrid-v0", {"network_settings": {"memory": {}}}),
        ("Goal1DHybrid-v0", {"policy": {"encoder": "mlagents"}}),
        ("Goal1DHybrid-v0", {"policy": {"encoder": {"type": "default", "dropout": 0.1}}}),
        ("Goal1DHybrid-v0", {"policy": {"encoder": {"type": "default", "skip_connection": True}}}),
    ],
)
def test_other_networks_are_left_to_autograd(trainer, env, more):
    assert trainer_for(config(trainer, **more), env).fused is None
