"""A user's own encoder and action heads train, save, load and export, by public names alone."""

import numpy as np
import pytest
import torch
from support import config, run_python, saved_policy
from torch import nn

import demotools
from demotools import Action, DemotoolsError

TASK = "Goal1DContinuous-v0"


def own_parts():
    """Local classes, as in a script: a worker cannot import them."""

    class WideSettings(demotools.Settings):
        width: int = 8

    class Wide(demotools.ObservationEncoder):
        settings_type = WideSettings

        def __init__(self, settings, spec, network):
            super().__init__(settings, spec, network)
            self.output_size = width = settings.width
            layers = nn.Linear(spec.vector_size, width), nn.LayerNorm(width), nn.GELU("tanh")
            self.layers = nn.Sequential(
                *layers, nn.Dropout(0.02), nn.Linear(width, width), nn.Tanh()
            )

        def forward(self, inputs):
            return self.layers(inputs.vector)

        def to_onnx(self, graph, inputs):
            return graph.layer(self.layers, inputs.vector)

    class Smooth(demotools.ActionHead):
        """It has no distribution, and plays the mean of its output and its last action."""

        def __init__(self, settings, spec, input_size):
            super().__init__(settings, spec, input_size)
            self.output = nn.Sequential(nn.Linear(input_size, spec.continuous_size), nn.Tanh())
            self.state_sizes = {"last": spec.continuous_size}

        def loss(self, features, targets):
            return (self.output(features) - targets.continuous).abs().mean(dim=1)

        def sample(self, features, masks, state, deterministic):
            action = (self.output(features) + state["last"]) / 2
            return Action(action, action[:, :0].long()), {"last": action}

        def to_onnx(self, graph, features, masks, state, deterministic):
            total = graph.op("Add", graph.layer(self.output, features), state["last"])
            action = graph.op("Div", total, 2)
            return Action(action, ""), {"last": action}

    class Laplace(demotools.ActionDistribution):
        def __init__(self, center):
            self.own, self.none = torch.distributions.Laplace(center, 0.4), center[:, :0].long()

        def sample(self):
            raw = self.own.sample()
            return Action(raw.clamp(-1, 1), self.none, raw)

        def mode(self):
            return Action(self.own.loc, self.none)

        def log_prob(self, raw_continuous, discrete):
            return self.own.log_prob(raw_continuous)

        def entropy(self):
            return self.own.entropy().mean(dim=1)

        def divergence(self, other):
            return (self.own.loc - other.own.loc).abs().sum(dim=1)

    class LaplaceHead(demotools.DistributionHead):
        def __init__(self, settings, spec, input_size):
            super().__init__(settings, spec, input_size)
            self.center = nn.Sequential(nn.Linear(input_size, spec.continuous_size), nn.Tanh())

        def forward(self, features, masks):
            return Laplace(self.center(features))

        def to_onnx(self, graph, features, masks, state, deterministic):
            return Action(graph.layer(self.center, features), ""), {}

    return Wide, Smooth, LaplaceHead


@pytest.fixture(autouse=True)
def parts(without_registered_plugins):
    encoder, smooth, laplace = own_parts()
    demotools.register_encoder("wide", encoder)
    demotools.register_action_head("smooth", smooth)
    demotools.register_action_head("laplace", laplace)
    return encoder, smooth, laplace


def own(head):
    return {"encoder": {"type": "wide", "width": 24}, "action_head": head}


def score(model):
    return demotools.evaluate(model, TASK, 50, seed=9, agents=25)["mean_return"]


def clone(demonstrator="expert"):
    demotools.record(TASK, "e.demo", demonstrator, 20, seed=0, force=True)
    settings = config(
        "bc", policy=own("smooth"), behavioral_cloning={"demo_path": "e.demo"}, max_steps=150
    )
    return demotools.train(settings, run_id="c", seed=0, force=True)


def test_an_own_head_with_state_is_cloned_loaded_and_exported():
    assert score(clone(lambda seen: [-seen[1]])["folder"]) < 0  # The control: a bad expert.
    run = clone()
    assert saved_policy(run).config.encoder.options == {"width": 24}
    demotools.export("results/c/Task/policy.pt", "m.onnx")
    actions = []
    for model in ("results/c/Task/policy.pt", "m.onnx"):
        assert demotools.record(TASK, "x.demo", model, 20, seed=1, force=True)["mean_return"] == 1
        actions.append(demotools.load("x.demo").episodes[0].actions.continuous)
    np.testing.assert_allclose(*actions, atol=1e-5)
    assert abs(actions[0][0]) <= 0.5 < abs(actions[0][2])  # Its state starts at 0, and carries on.


@pytest.mark.parametrize(
    ("trainer", "head", "steps", "workers"),
    [
        ("ppo", "laplace", 6000, 1),
        pytest.param("ppo", "laplace", 6000, 2, marks=pytest.mark.long),
        pytest.param("sac", None, 3000, 1, marks=pytest.mark.long),
    ],
)
def test_rl_trains_resumes_and_exports_own_networks(trainer, head, steps, workers):
    untrained = demotools.train(config(trainer, policy=own(head), max_steps=16), TASK, "r", seed=0)
    assert score(untrained["folder"]) < 0.6
    settings = config(trainer, policy=own(head), max_steps=steps)
    run = demotools.train(settings, TASK, "r", seed=0, resume=True, num_envs=workers)
    assert score(run["folder"]) == score(run["behaviors"]["Task"]["model"]) >= 0.9


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (own("smooth"), "ppo cannot train the action head 'smooth'"),
        ({"encoder": "wider"}, "encoder 'wider' is unknown; there are default, mlagents, wide"),
        ({"encoder": {"type": "wide", "widht": 3}}, "Did you mean 'width'"),
    ],
)
def test_what_does_not_fit_is_named(policy, message):
    with pytest.raises(DemotoolsError, match=message):
        demotools.train(config(policy=policy, max_steps=16), TASK, "r")


def test_a_part_without_an_onnx_form_still_trains_and_says_so(parts, monkeypatch, caplog):
    monkeypatch.delattr(parts[0], "to_onnx")
    run = clone()
    assert (run["behaviors"]["Task"]["model"], score(run["folder"])) == (None, 1)
    assert "the encoder Wide has no `to_onnx`" in caplog.text


def test_a_built_in_name_cannot_be_taken(parts):
    with pytest.raises(DemotoolsError, match="Choose another name"):
        demotools.register_action_head("gaussian", parts[1])


@pytest.mark.long
def test_another_program_needs_the_classes_for_the_policy_file_but_not_for_the_model():
    clone()
    code = f"import demotools, sys; demotools.evaluate(sys.argv[1], '{TASK}', 1)"
    assert "demotools.register_encoder first" in run_python(code, "results/c").stderr
    assert run_python(code, "results/c/Task.onnx").returncode == 0
