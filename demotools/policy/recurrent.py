"""An LSTM over sequences that are laid end to end.

Padding exists only inside this module, so no loss can count it and no encoder runs on it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demotools.policy.onnx.graph import OnnxGraph


class RecurrentState(NamedTuple):
    """How a batch's rows form sequences, and where each starts from."""

    initial: Tensor  # [sequences, memory_size]: the state before each one's first row.
    lengths: Tensor | None = None  # Rows per sequence. None: each row is its own.
    burn_in: int = 0  # Rows at each sequence's start that only update the state.


class LSTMMemory(nn.Module):
    """As in ML-Agents, `memory_size` counts the hidden and the cell state together.

    A skip connection bypasses the LSTM, so memory does not slow learning.
    """

    def __init__(self, inputs: int, memory_size: int) -> None:
        super().__init__()
        units = memory_size // 2
        self.lstm = nn.LSTM(inputs, units)
        # Under torch's own initialization, PPO often never finds a cue that is seldom rewarded.
        with torch.no_grad():
            for name, parameter in self.lstm.named_parameters():
                for gate in parameter.chunk(4):
                    nn.init.xavier_uniform_(gate) if "weight" in name else gate.zero_()
            _, forget_gate, _, output_gate = self.lstm.get_parameter("bias_hh_l0").chunk(4)
            forget_gate.fill_(3.5)  # At first, a cue lasts for about 30 steps, and shows in full.
            output_gate.fill_(2)
        self.output_size = inputs + units

    def forward(self, features: Tensor, recurrent: RecurrentState) -> tuple[Tensor, Tensor]:
        """Each row's output, and the state after each sequence, if all have one length."""
        state = [part[None].contiguous() for part in recurrent.initial.chunk(2, dim=1)]
        if recurrent.lengths is None:
            outputs, state = self.lstm(features[None], state)
            return torch.cat([features, outputs[0]], dim=1), torch.cat(state, dim=2)[0]
        steps = torch.arange(int(recurrent.lengths.max()), device=features.device)
        is_real = steps < recurrent.lengths[:, None]
        padded = features.new_zeros(*is_real.shape, features.shape[1])
        padded[is_real] = features
        outputs, state = self.lstm(padded.transpose(0, 1), state)
        outputs = torch.cat([padded, outputs.transpose(0, 1)], dim=2)
        return outputs[is_real & (steps >= recurrent.burn_in)], torch.cat(state, dim=2)[0]

    def to_onnx(self, graph: OnnxGraph, features: str, state: str) -> tuple[str, str]:
        """One step, spelled out: Unity's runtimes differ in how they take the LSTM operator."""
        op, units, weight = graph.op, self.lstm.hidden_size, self.lstm.get_parameter

        def part(value: str, index: int) -> str:
            return graph.columns(value, slice(index * units, (index + 1) * units))

        gates = op(
            "Add",
            graph.dense(features, weight("weight_ih_l0"), weight("bias_ih_l0")),
            graph.dense(part(state, 0), weight("weight_hh_l0"), weight("bias_hh_l0")),
        )
        input_gate, forget_gate, candidate, output_gate = (
            op(activation, part(gates, index))
            for index, activation in enumerate(["Sigmoid", "Sigmoid", "Tanh", "Sigmoid"])
        )
        cell = op("Add", op("Mul", forget_gate, part(state, 1)), op("Mul", input_gate, candidate))
        hidden = op("Mul", output_gate, op("Tanh", cell))
        return graph.concat([features, hidden]), graph.concat([hidden, cell])
