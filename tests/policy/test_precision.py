"""bfloat16 changes results by no more than its rounding, and only where it is asked for."""

from contextvars import Context

import pytest
import torch

import demotools
from bc import arena
from demotools.config.networks import NetworkSettings
from demotools.policy import precision
from demotools.policy.encoders.default import DefaultEncoder, DefaultEncoderSettings
from demotools.policy.encoders.vision import MIN_SIDES, image_encoder
from demotools.policy.layers import Dropout, ResidualMLP
from demotools.policy.normalizer import EncoderInputs
from demotools.rl.critics import TwinQ
from demotools.rl.optimizer import Optimizer
from demotools.spec import ActionSpec, BehaviorSpec, ObservationSpec
from gail.discriminator import Discriminator


@pytest.fixture(autouse=True)
def on_any_cpu(monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    torch.manual_seed(0)


def assert_only_rounding_differs(module, *inputs):
    def results(is_mixed):
        with precision.mixed_precision(is_mixed):
            outputs = module(*inputs)
        return outputs, *torch.autograd.grad(outputs.square().sum(), list(module.parameters()))

    for mixed, exact in zip(results(True), results(False), strict=True):
        assert mixed.dtype == torch.float32 and (mixed - exact).norm() < 0.1 * exact.norm()
    assert not torch.equal(results(True)[0], module(*inputs))


@pytest.mark.parametrize("shape", [(3, 84, 84), (1, 39, 46)])
@pytest.mark.parametrize("kind", MIN_SIDES)
def test_cameras(kind, shape):
    images = torch.randint(256, (3, *shape), dtype=torch.uint8)
    assert_only_rounding_differs(image_encoder(kind, shape, 8), images)


def test_large_residual_blocks_and_only_in_training():
    module, inputs = ResidualMLP(5, 256, 2, "swish", 0), torch.randn(256, 5)
    assert_only_rounding_differs(module, inputs)
    exact = module.eval()(inputs)
    with precision.mixed_precision(True):
        assert torch.equal(module(inputs), exact)


@pytest.mark.parametrize("kind", ["critic", "discriminator", "policy"])
def test_large_critics_and_discriminators_round_in_training_and_policies_never(kind):
    spec, inputs = BehaviorSpec((ObservationSpec((5,)),), ActionSpec(2, ())), torch.randn(512, 5)
    module = DefaultEncoder(DefaultEncoderSettings(), spec, NetworkSettings())
    module = Discriminator(module, None) if kind == "discriminator" else module
    arguments = [EncoderInputs(inputs, [], [])]
    if kind == "critic":
        module = TwinQ(5, spec.action_spec, [128, 128], 1, False)
        arguments = inputs, torch.rand(512, 2), inputs[:, :0]
    exact = module(*arguments)
    with precision.mixed_precision(True), torch.set_grad_enabled(kind == "policy"):
        assert torch.equal(module(*arguments), exact)
    if kind != "policy":
        assert_only_rounding_differs(module, *arguments)


def test_a_config_turns_it_off_for_the_trials_too(monkeypatch):
    demotools.record("Goal1DHybrid-v0", "a.demo", "expert", 6, seed=0)
    seen = []
    monkeypatch.setattr(Optimizer, "minimize", lambda *_: seen.append(precision._is_on.get()))
    for is_allowed in (True, False):
        config = {"torch_settings": {"bfloat16": is_allowed}, "default_settings": {"max_steps": 9}}
        demotools.clone("a.demo", "run", config=config, minutes=0.01, seed=0, force=True)
        assert seen and set(seen) == {is_allowed}
        seen.clear()


def test_a_candidates_process_is_told_that_it_is_off(monkeypatch):
    """An empty context stands for the other process."""
    demotools.record("Goal1DHybrid-v0", "a.demo", "expert", 6, seed=0)
    seen, train = set(), arena._TrainingPlayer.train
    monkeypatch.setattr(arena._TrainingPlayer, "train", lambda *a: Context().run(train, *a))
    monkeypatch.setattr(Optimizer, "minimize", lambda *_: seen.add(precision.is_mixed_precision()))
    config = {"torch_settings": {"bfloat16": False}, "default_settings": {"max_steps": 100}}
    run = demotools.clone("a.demo", "run", config=config, env="Goal1DHybrid-v0", minutes=0.01)
    assert seen == {False} and "candidates" in run["choices"][-2]


def test_dropout_keeps_its_share_and_the_mean():
    dropout, ones = Dropout(0.3), torch.ones(301, 333)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (dropped == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    assert not torch.equal(dropped, dropout(ones)) and torch.equal(dropout.eval()(ones), ones)


def test_denormals_are_zero_only_inside_the_block():
    tiny = torch.tensor(1e-30)
    with precision.flushing_denormals():
        with precision.flushing_denormals():
            pass
        inside = tiny * 1e-10
    assert inside == 0 < tiny * 1e-10


@pytest.mark.parametrize("shapes", [[(256, 200), (200, 300)], [(2, 128, 130), (2, 130, 128)]])
def test_quick_products_stay_exact_and_leave_torch_as_it_was(shapes):
    first, second = map(torch.randn, shapes)
    before = torch.get_float32_matmul_precision()
    with precision.quick_products(True):
        product = first @ second
    assert (product - first.double() @ second.double()).abs().max() < 1e-3  # bfloat16: about 0.1.
    assert torch.get_float32_matmul_precision() == before


def test_a_cpu_that_would_round_the_products_is_not_given_them(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.bfloat16().float().mm(b))
    assert not precision._is_onednn_exact.__wrapped__()


@pytest.mark.parametrize(("inputs", "is_large"), [(10, False), (100, True)])
def test_only_wide_layers_count_as_large(inputs, is_large):
    critic = TwinQ(inputs, ActionSpec(2, ()), [128, 128], 1, True)
    assert precision.has_large_products(critic, 128) == is_large
