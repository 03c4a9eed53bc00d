"""Networks keep torch's contract: hooks fire, and `functional_call` replaces every weight."""

import re

import pytest
import torch
from networks import (
    COLOR,
    ENTITIES,
    GOAL,
    MEMORY,
    MIXTURE,
    TANH,
    VECTOR,
    decisions,
    played,
    policy_of,
)
from support import ROOT
from torch.func import functional_call

from demotools.config.networks import NetworkSettings
from demotools.rl.critics import TwinQNetwork


def zeros_for(module):
    return {name: torch.zeros_like(value) for name, value in module.named_parameters()}


@pytest.mark.parametrize("head", ["gaussian", TANH, MIXTURE])
def test_functional_call_reaches_every_weight_of_a_policy(head):
    policy = policy_of([VECTOR, GOAL, COLOR, ENTITIES], head=head)
    asked = decisions(policy.spec, 3)
    inputs = [*map(torch.from_numpy, asked.observations)], torch.from_numpy(asked.action_masks)
    assert not functional_call(policy, zeros_for(policy), inputs).mean.any()
    copies = {name: value.detach().clone() for name, value in policy.named_parameters()}
    action = functional_call(policy, copies, inputs).sample()
    assert not action.continuous.requires_grad  # So none of the policy's own weights took part.


def test_functional_call_reaches_the_twin_critics():
    policy = policy_of([VECTOR])
    critic = TwinQNetwork(policy.spec, policy.config, NetworkSettings(), signals=1)
    inputs = torch.randn(3, 5), torch.randn(3, 2), torch.rand(3, 6)
    assert critic(*inputs).all()
    assert not functional_call(critic, zeros_for(critic), inputs).any()


def test_acting_calls_every_layers_hooks_in_eval_mode():
    policy, modes = policy_of([VECTOR, GOAL, COLOR, ENTITIES], head=MIXTURE, **MEMORY), {}
    layers = {name: m for name, m in policy.named_modules() if [*m.parameters(recurse=False)]}
    for name, layer in layers.items():
        layer.register_forward_hook(lambda m, *_, name=name: modes.update({name: m.training}))
    played(policy, decisions(policy.spec, 2))
    assert modes == dict.fromkeys(layers, False)


def test_no_private_function_of_torch_is_used():
    sources = [path for name in ("demotools", "bc", "gail") for path in (ROOT / name).rglob("*.py")]
    assert not [
        path for path in sources if re.search(r"torch(\.\w+)*\._[a-zA-Z]", path.read_text())
    ]
