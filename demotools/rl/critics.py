"""Value networks, with one output per reward signal.

They use ReLU: it is cheaper than Swish, and fits the sharp edge that an ending puts in a value.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from demotools.config.networks import NetworkSettings
from demotools.policy.backbone import Backbone
from demotools.policy.config import DEFAULT_ENCODER, PolicyConfig
from demotools.policy.layers import linear
from demotools.policy.precision import trains_in_bfloat16
from demotools.spec import ActionSpec, BehaviorSpec

_MIN_RETURN_STD = 1e-2


def critic_backbone(spec: BehaviorSpec, config: PolicyConfig, network: NetworkSettings) -> Backbone:
    """With the same kind of encoder as the policy has."""
    encoder = config.encoder
    if encoder.type == DEFAULT_ENCODER.type:
        # What suited the clone under a residual actor, such as dropout, does not suit a critic.
        encoder = (DEFAULT_ENCODER if config.residual else encoder).with_options(activation="relu")
    return Backbone(spec, network, encoder)


class ValueNetwork(nn.Module):
    """V(s), learned in units of the returns' spread (PopArt), so that reward scale is no issue.

    Without a backbone, it takes the policy's features.
    """

    mean: Tensor
    std: Tensor
    rescalings: Tensor

    def __init__(self, backbone: Backbone | None, input_size: int, signals: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = linear(input_size, signals, gain=0.0)
        self.register_buffer("mean", torch.zeros(signals))
        self.register_buffer("std", torch.ones(signals))
        self.register_buffer("rescalings", torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        """Standardized values."""
        return self.head(features)

    def unstandardized(self, values: Tensor) -> Tensor:
        return self.mean + self.std * values

    @torch.no_grad()
    def rescale(self, returns: Tensor, errors: Tensor, min_rate: float) -> Tensor:
        """Adapt the units to `returns` without changing any value, and standardize them."""
        self.rescalings += 1
        rate = (1 / self.rescalings).clamp_min(min_rate)
        mean = self.mean.lerp(returns.mean(dim=0), rate)
        # The errors count too: returns that barely vary may still lie far from today's values.
        spread = torch.maximum((returns - mean).square().mean(dim=0), errors.square().mean(dim=0))
        variance = self.std.square().lerp(spread, rate)
        std = variance.sqrt().clamp_min(_MIN_RETURN_STD)
        self.head.weight *= (self.std / std)[:, None]
        self.head.bias.copy_((self.head.bias * self.std + self.mean - mean) / std)
        self.mean.copy_(mean)
        self.std.copy_(std)
        return (returns - mean) / std


class TwinQ(nn.Module):
    """Two Q(s, a) networks, run as one batched product.

    Q is a term for the state and the continuous action, plus a term for the choice in each branch.
    So its expectation over the discrete branches is exact, and needs no sampling.
    """

    no_affine: Tensor

    def __init__(
        self, input_size: int, spec: ActionSpec, hidden: list[int], signals: int, layer_norm: bool
    ) -> None:
        """`layer_norm` bounds the values of actions that no transition shows."""
        super().__init__()
        self.output_shape, self.has_layer_norm = (signals, 1 + spec.mask_size), layer_norm
        sizes = [input_size + spec.continuous_size, *hidden, math.prod(self.output_shape)]
        weights = [
            torch.randn(2, rows, columns) / math.sqrt(rows) for rows, columns in pairwise(sizes)
        ]
        weights[-1] *= 0.1
        self.weights = nn.ParameterList(weights)
        self.biases = nn.ParameterList(torch.zeros(2, 1, size) for size in sizes[1:])
        # torch's layer norm is quicker with a scale of 1 and a shift of 0 than without any.
        no_affine = torch.stack([torch.ones(sizes[1]), torch.zeros(sizes[1])])
        self.register_buffer("no_affine", no_affine, persistent=False)

    def forward(self, features: Tensor, continuous: Tensor, choice_weights: Tensor) -> Tensor:
        """[2, N, signals]. `choice_weights` is one-hot for Q, or probabilities for its mean.

        The arguments are [N, columns], or [2, N, columns] to give each twin rows of its own.
        """
        return self.weighed(self.terms(features, continuous), choice_weights)

    def terms(self, features: Tensor, continuous: Tensor) -> Tensor:
        # An actor's gradient would pass back through every layer, even to no columns at all.
        inputs = torch.cat([features, continuous], dim=-1) if continuous.shape[-1] else features
        hidden = inputs.expand(2, -1, -1)
        *layers, (weight, bias) = zip(self.weights, self.biases, strict=True)
        for index, (layer_weight, layer_bias) in enumerate(layers):
            operands = layer_bias, hidden, layer_weight
            if index and trains_in_bfloat16(hidden):  # The first layer stays exact, as an MLP's.
                hidden = torch.baddbmm(*(each.bfloat16() for each in operands)).float()
            else:
                hidden = torch.baddbmm(*operands)
            if self.has_layer_norm:
                hidden = nn.functional.layer_norm(hidden, hidden.shape[2:], *self.no_affine)
            hidden = hidden.relu_()
        # Matrix kernels are slow on so narrow a product: by columns less so, and on one most.
        if weight.shape[2] == 1:
            return (hidden * weight.mT).sum(dim=2, keepdim=True) + bias
        return torch.baddbmm(bias, hidden, weight.mT.contiguous().mT)

    def weighed(self, terms: Tensor, choice_weights: Tensor) -> Tensor:
        if not choice_weights.shape[-1]:
            return terms
        weights = nn.functional.pad(choice_weights, (1, 0), value=1.0)
        return (terms.unflatten(2, self.output_shape) * weights[..., None, :]).sum(dim=3)


class TwinQNetwork(TwinQ):
    """With a backbone that gives the twins their features."""

    def __init__(
        self,
        spec: BehaviorSpec,
        config: PolicyConfig,
        network: NetworkSettings,
        signals: int,
        layer_norm: bool = False,
    ) -> None:
        # The twins share the encoders. Memory and goals need a layer before the action enters.
        has_goal = any(sensor.is_goal for sensor in spec.observation_specs)
        shared_layers = int(has_goal or network.memory is not None)
        if config.encoder.type != DEFAULT_ENCODER.type:
            shared_layers = network.num_layers
        shared = network.model_copy(update={"num_layers": shared_layers})
        backbone = critic_backbone(spec, config, shared)
        hidden = [network.hidden_units] * network.num_layers
        super().__init__(backbone.output_size, spec.action_spec, hidden, signals, layer_norm)
        self.backbone = backbone
