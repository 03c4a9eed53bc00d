"""MA-POCA's critic, which attends to however many members a group has."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from demotools.config.networks import NetworkSettings
from demotools.policy.categorical import Branches
from demotools.policy.config import DEFAULT_ENCODER
from demotools.policy.layers import MLP, linear
from demotools.policy.policy import Policy
from demotools.rl.critics import ValueNetwork, critic_backbone
from demotools.spec import Array

_HEADS = 4


def stacked(rows: Sequence[Sequence[Array]], device: torch.device) -> list[Tensor]:
    return [torch.from_numpy(np.array(column)).to(device) for column in zip(*rows, strict=True)]


def padded(rows: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Sets that are laid end to end, as [sets, largest, width], and which places are filled."""
    sizes = torch.tensor(counts, device=rows.device)
    is_present = torch.arange(max(counts), device=rows.device) < sizes[:, None]
    sets = rows.new_zeros(*is_present.shape, rows.shape[1])
    sets[is_present] = rows
    return sets, is_present


class GroupCritic(ValueNetwork):
    """V of the members' observations, and a baseline that also knows the others' actions."""

    def __init__(self, policy: Policy, network: NetworkSettings, signals: int) -> None:
        units = -(-network.hidden_units // _HEADS) * _HEADS
        super().__init__(None, units + 1, signals)
        is_default = policy.config.encoder.type == DEFAULT_ENCODER.type
        sizes = {"memory": None} | ({"num_layers": 0} if is_default else {})
        plain = network.model_copy(update=sizes | {"goal_conditioning_type": "none"})
        self.encoder = critic_backbone(policy.encoded_spec, policy.config, plain)
        actions, size = policy.spec.action_spec, self.encoder.output_size
        self.branches = Branches(actions)
        self.observing = MLP(size, units, 1, "relu")
        self.acting = MLP(size + actions.continuous_size + actions.mask_size, units, 1, "relu")
        self.query_key_value, self.mix = linear(units, 3 * units), linear(units, units, gain=0.5)
        self.mlp = MLP(units, units, network.num_layers, "relu")

    def embed_actions(self, encoded: Tensor, continuous: Tensor, discrete: Tensor) -> Tensor:
        one_hot = self.branches.one_hot(discrete.long())
        return self.acting(torch.cat([encoded, continuous, one_hot], dim=1))

    def of_sets(self, members: Tensor, is_present: Tensor) -> Tensor:
        """Standardized values of [sets, members, units]. Each set has at least one member."""
        parts = self.query_key_value(members).unflatten(2, (3, _HEADS, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask=is_present[:, None, None]
        )
        members = members + self.mix(attended.transpose(1, 2).flatten(2))
        count = is_present.sum(dim=1, keepdim=True)
        mean = (members * is_present[:, :, None]).sum(dim=1) / count
        return self(torch.cat([self.mlp(mean), count.log()], dim=1))
