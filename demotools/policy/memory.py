"""An LSTM over sequences that are laid end to end.

Padding exists only inside this module, so no loss can count it and no encoder runs on it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Past(NamedTuple):
    """What came before a batch's rows."""

    memories: Tensor  # [sequences, memory_size]: the state before each one's first row.
    lengths: Tensor | None = None  # Rows per sequence. None: each row is its own.
    lead_in: int = 0  # Rows at each sequence's start that only update the memory.


class Memory(nn.Module):
    """As in ML-Agents, `memory_size` counts the hidden and the cell state together."""

    def __init__(self, inputs: int, memory_size: int) -> None:
        super().__init__()
        units = memory_size // 2
        self.lstm = nn.LSTM(inputs, units)
        with torch.no_grad():
            self.lstm.get_parameter("bias_hh_l0")[units : 2 * units] += 2  # Forget little at first.
        # The present passes the LSTM by, so what needs no memory is learned as fast as without.
        self.width = inputs + units

    def forward(self, features: Tensor, past: Past) -> tuple[Tensor, Tensor]:
        """Each row's output, and the state after each sequence, if all have one length."""
        state = [part[None].contiguous() for part in past.memories.chunk(2, dim=1)]
        if past.lengths is None:
            recalled, state = self.lstm(features[None], state)
            return torch.cat([features, recalled[0]], dim=1), torch.cat(state, dim=2)[0]
        steps = torch.arange(int(past.lengths.max()), device=features.device)
        is_real = steps < past.lengths[:, None]
        padded = features.new_zeros(*is_real.shape, features.shape[1])
        padded[is_real] = features
        recalled, state = self.lstm(padded.transpose(0, 1), state)
        outputs = torch.cat([padded, recalled.transpose(0, 1)], dim=2)
        return outputs[is_real & (steps >= past.lead_in)], torch.cat(state, dim=2)[0]
