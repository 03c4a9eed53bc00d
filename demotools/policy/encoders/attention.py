"""Buffer sensors: lists of entities, in any order, padded with rows of zeros."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from demotools.policy.layers import linear

HEADS = 4
ABSENT_SCORE = -1e4
_MOST_HEAD_UNITS = 32


class EntityAttention(nn.Module):
    """The entities of all buffers attend to each other, and are then averaged.

    Each is first embedded together with what the agent's other sensors say. The last output is
    the share of rows in use, which an average would lose.
    """

    def __init__(self, entity_sizes: Sequence[int], context_size: int, hidden_units: int) -> None:
        super().__init__()
        self.head_units = min(math.ceil(hidden_units / HEADS), _MOST_HEAD_UNITS)
        units = HEADS * self.head_units
        self.embeddings = nn.ModuleList(linear(size, units, gain=2.0) for size in entity_sizes)
        self.context = linear(context_size, units) if context_size else None
        self.query, self.key, self.value, self.mix = (linear(units, units) for _ in range(4))
        self.width = units + 1

    def forward(self, buffers: Sequence[Tensor], context: Tensor) -> Tensor:
        present = torch.cat([(rows != 0).any(dim=2) for rows in buffers], dim=1).float()
        pairs = zip(self.embeddings, buffers, strict=True)
        entities = torch.cat([embed(rows) for embed, rows in pairs], dim=1)
        if self.context is not None:
            entities = entities + self.context(context)[:, None]
        entities = silu(entities)

        query, key, value = (
            part(entities).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        scores = query @ key.transpose(2, 3) / math.sqrt(self.head_units)
        weights = (scores + ABSENT_SCORE * (1 - present)[:, None, None]).softmax(dim=3)
        entities = silu(entities + self.mix((weights @ value).transpose(1, 2).flatten(2)))

        count = present.sum(dim=1, keepdim=True)
        mean = (entities * present[:, :, None]).sum(dim=1) / count.clamp_min(1)
        return torch.cat([mean, count / present.shape[1]], dim=1)
