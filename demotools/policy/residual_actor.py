"""A residual actor: a small network that corrects the actions of a frozen policy.

It needs nothing of that policy but its actions, so RL can fine-tune any head this way.
"""

import math
from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from demotools.policy.categorical import Branches, MultiCategorical
from demotools.policy.config import ResidualConfig
from demotools.policy.heads.base import Action, ActionTargets
from demotools.policy.heads.gaussian import HybridDistribution
from demotools.policy.heads.squashing import Tanh
from demotools.policy.layers import linear
from demotools.policy.onnx.graph import FLOAT, OnnxGraph
from demotools.spec import ActionSpec

_HELD, _STEPS_LEFT = "held_correction", "hold_steps_left"


class Offset(Tanh):
    """A squash that adds a bounded correction to the base policy's action."""

    def __init__(self, base: Tensor, bound: Tensor) -> None:
        self._base, self._bound = base, bound

    def __call__(self, raw: Tensor) -> Tensor:
        return (self._base + self._bound * raw.tanh()).clamp(-1, 1)


class ResidualActor(nn.Module):
    """Its inputs are a context, then the base policy's continuous and one-hot discrete actions.

    Untrained, it plays the base's actions. Corrections are measured in `unit`, per action.
    """

    unit: Tensor
    base_choice_logits: Tensor

    def __init__(self, config: ResidualConfig, spec: ActionSpec, context_size: int) -> None:
        super().__init__()
        self.config, self.spec, self.branches = config, spec, Branches(spec)
        self.context_size, size = context_size, spec.continuous_size
        self.input_size = context_size + size + spec.mask_size
        sizes = [self.input_size, *[config.hidden_units] * config.num_layers]
        self.network = nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            norm = nn.Identity() if index else nn.LayerNorm(outputs)
            self.network.extend([linear(inputs, outputs, gain=0.6), norm, nn.ReLU()])
        self.output = linear(sizes[-1], size + spec.mask_size, gain=0.0)
        self.log_std = nn.Parameter(torch.full((size,), math.log(config.noise / config.limit)))
        self.register_buffer("unit", torch.ones(size))
        odds = (1 - config.other_choice_rate) / config.other_choice_rate
        trained = [
            *config.trained_branches,
            *spec.discrete_branches[len(config.trained_branches) :],
        ]
        branches = zip(trained, spec.discrete_branches, strict=False)
        logits = [math.log(odds * max(n - 1, 1)) for n, size in branches for _ in range(size)]
        self.register_buffer("base_choice_logits", torch.tensor(logits), persistent=False)
        self.state_sizes = {_HELD: size, _STEPS_LEFT: 1} if config.hold_steps > 1 else {}

    def inputs(self, context: Tensor, base: Action[Tensor]) -> Tensor:
        return torch.cat([context, base.continuous, self.branches.one_hot(base.discrete)], dim=1)

    def base_action(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Its continuous and its one-hot part."""
        first_choice = self.context_size + self.spec.continuous_size
        return inputs[:, self.context_size : first_choice], inputs[:, first_choice:]

    def forward(self, inputs: Tensor, masks: Tensor) -> HybridDistribution:
        return self._distribution(inputs, masks, self.output(self.network(inputs)))

    def uncorrected(self, inputs: Tensor, masks: Tensor) -> HybridDistribution:
        """What it gives before any training."""
        zeros = inputs.new_zeros(len(inputs), self.output.out_features)
        return self._distribution(inputs, masks, zeros)

    def _distribution(self, inputs: Tensor, masks: Tensor, outputs: Tensor) -> HybridDistribution:
        (continuous, one_hot), size = self.base_action(inputs), self.spec.continuous_size
        logits = outputs[:, size:] + one_hot * self.base_choice_logits
        choices, limit = MultiCategorical(logits, masks, self.branches), self.config.limit
        squash = Offset(continuous, limit * self.unit)
        return HybridDistribution(outputs[:, :size] / limit, self.log_std, choices, squash)

    def correction(self, raw: Tensor) -> Tensor:
        """In `unit`."""
        return self.config.limit * raw.tanh()

    def loss(self, inputs: Tensor, targets: ActionTargets) -> Tensor:
        """The cloning loss of each row, as a head has it."""
        distribution: HybridDistribution = self(inputs, targets.masks)
        action = self.base_action(inputs)[0] + self.unit * self.correction(distribution.mean)
        # An action past its bound is clipped, so it matches a target at that bound.
        action = torch.where(targets.continuous.abs() < 1, action, action.clamp(-1, 1))
        errors = nn.functional.huber_loss(
            action / self.unit, targets.continuous / self.unit, reduction="none"
        )
        total = errors.sum(dim=1) + distribution.choices.cross_entropy(targets.discrete)
        return total / (self.spec.continuous_size + self.spec.discrete_size)

    def own_targets(self, inputs: Tensor, masks: Tensor) -> ActionTargets:
        action = self(inputs, masks).mode()
        return ActionTargets(action.continuous, action.discrete, masks)

    def sample(
        self, inputs: Tensor, masks: Tensor, state: Mapping[str, Tensor], deterministic: bool
    ) -> tuple[Action[Tensor], Mapping[str, Tensor]]:
        distribution: HybridDistribution = self(inputs, masks)
        raw = distribution.mean if deterministic else distribution.rsample()
        discrete = distribution.choices.mode() if deterministic else distribution.choices.sample()
        changed = {}
        if self.state_sizes:
            left = state[_STEPS_LEFT]
            raw = torch.where(left > 0, state[_HELD], raw)
            changed = {
                _HELD: raw,
                _STEPS_LEFT: torch.where(left > 0, left, self.config.hold_steps) - 1,
            }
        log_prob = None if deterministic else distribution.log_prob(raw, discrete)
        return Action(distribution.squash(raw), discrete, raw, log_prob), changed

    def inputs_to_onnx(self, graph: OnnxGraph, context: str, base: Action[str]) -> str:
        one_hots = [
            graph.one_hot(graph.columns(base.discrete, slice(index, index + 1)), choices)
            for index, choices in enumerate(self.spec.discrete_branches)
        ]
        return graph.concat(
            [context, base.continuous if self.spec.continuous_size else "", *one_hots]
        )

    def to_onnx(
        self,
        graph: OnnxGraph,
        inputs: str,
        masks: str,
        state: Mapping[str, str],
        deterministic: bool,
    ) -> tuple[Action[str], Mapping[str, str]]:
        op, size, (weight, bias) = graph.op, self.spec.continuous_size, self.output.parameters()
        first_choice = self.context_size + size
        hidden, continuous, discrete, raw = graph.layer(self.network, inputs), "", "", ""
        changed: dict[str, str] = {}
        if size:
            raw = op("Div", graph.dense(hidden, weight[:size], bias[:size]), self.config.limit)
            if not deterministic:
                raw = op("Add", raw, op("Mul", op("RandomNormalLike", raw), self.log_std.exp()))
            if self.state_sizes:
                changed = self._held_to_onnx(graph, raw, state)
                raw = changed[_HELD]
            offset = op("Mul", op("Tanh", raw), self.config.limit * self.unit)
            base = graph.columns(inputs, slice(self.context_size, first_choice))
            continuous = graph.clip(op("Add", base, offset), -1, 1)
        if self.spec.mask_size:
            one_hot = graph.columns(inputs, slice(first_choice, self.input_size))
            logits = graph.dense(hidden, weight[size:], bias[size:])
            logits = op("Add", logits, op("Mul", one_hot, self.base_choice_logits))
            discrete = self.branches.choose_to_onnx(graph, logits, masks, deterministic)
        return Action(continuous, discrete, raw), changed

    def _held_to_onnx(self, graph: OnnxGraph, raw: str, state: Mapping[str, str]) -> dict[str, str]:
        op, left = graph.op, state[_STEPS_LEFT]
        is_held = op("Cast", op("Greater", left, 0), to=FLOAT)
        is_new = op("Sub", 1, is_held)
        return {
            _HELD: op("Add", op("Mul", state[_HELD], is_held), op("Mul", raw, is_new)),
            _STEPS_LEFT: op("Sub", op("Add", left, op("Mul", is_new, self.config.hold_steps)), 1),
        }
