"""Keeps Unity's extra model run at an episode's end out of the next episode.

When an agent ends, Unity zeroes its state, runs the model on observations of zeros (given the input
shapes of `onnx/runtimes.py`), and keeps the state that comes out. So a run on nothing but zeros
sets a flag, and if a real observation comes next, the state is dropped. An agent that truly sees
zeros for a while still carries its state on.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from demotools.policy.onnx.graph import FLOAT, OnnxGraph
from demotools.spec import BehaviorSpec

_OFFSET = 4.0  # A hidden unit lies in (-1, 1).


def guarded_state(sensors: Sequence[Tensor], state: Tensor, flag: slice) -> tuple[Tensor, Tensor]:
    """The state to use, and the flag's next value."""
    sees = torch.stack([each.flatten(1).any(dim=1).bool() for each in sensors]).any(dim=0)[:, None]
    is_blank = ~(sees | state.any(dim=1, keepdim=True))
    return state * (1 - state[:, flag] * sees), is_blank.float()


def guarded_state_to_onnx(
    graph: OnnxGraph, spec: BehaviorSpec, sensors: Sequence[str], state: str, flag: str
) -> tuple[str, str]:
    op = graph.op

    def is_any_nonzero(rows: Sequence[str]) -> str:
        largest = graph.concat([op("ReduceMax", op("Abs", each), axes=[1]) for each in rows])
        return op("Cast", op("Greater", op("ReduceMax", largest, axes=[1]), 0), to=FLOAT)

    pairs = zip(sensors, spec.observation_specs, strict=True)
    flat = [graph.reshape(name, sensor.size) for name, sensor in pairs if sensor.size]
    is_stale = op("Mul", flag, is_any_nonzero(flat))
    return op("Mul", state, op("Sub", 1, is_stale)), op("Sub", 1, is_any_nonzero([*flat, state]))


def guarded_lstm_state(
    graph: OnnxGraph, spec: BehaviorSpec, sensors: Sequence[str], state: str, size: int
) -> tuple[str, str]:
    """A lone LSTM keeps ML-Agents' `memory_size`, so its flag is an offset on the first value."""
    is_marked = graph.op("Greater", graph.columns(state, slice(0, 1)), _OFFSET / 2)
    flag = graph.op("Cast", is_marked, to=FLOAT)
    unmarked = graph.op("Sub", state, _offsets(graph, flag, size))
    return guarded_state_to_onnx(graph, spec, sensors, unmarked, flag)


def marked_lstm_state(graph: OnnxGraph, state: str, flag: str, size: int) -> str:
    return graph.op("Add", state, _offsets(graph, flag, size))


def _offsets(graph: OnnxGraph, flag: str, size: int) -> str:
    return graph.dense(flag, _OFFSET * torch.eye(size, 1))
