"""What a policy carries from one step of an episode to the next."""

from collections.abc import Mapping
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from demotools.policy.onnx.graph import OnnxGraph

LSTM, HISTORY, BLANK_FLAG = "lstm", "history", "after_blank_step"
PAST_SLICES = (LSTM, HISTORY, BLANK_FLAG)  # They hold what was seen. The others hold plans.


class StateLayout:
    """Names the slices of one flat vector, which starts each episode as zeros.

    It is flat because Unity carries exactly one such vector for each agent.
    """

    def __init__(self, sizes: Mapping[str, int]) -> None:
        sizes = {name: size for name, size in sizes.items() if size}
        ends = pairwise(accumulate(sizes.values(), initial=0))
        self.slices = {name: slice(*bounds) for name, bounds in zip(sizes, ends, strict=True)}
        self.size = sum(sizes.values())

    def split(self, state: Tensor) -> dict[str, Tensor]:
        return {name: state[:, columns] for name, columns in self.slices.items()}

    def join(self, parts: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([parts[name] for name in self.slices], dim=1)

    def split_onnx(self, graph: OnnxGraph, state: str) -> dict[str, str]:
        if len(self.slices) == 1:
            return dict.fromkeys(self.slices, state)
        return {name: graph.columns(state, columns) for name, columns in self.slices.items()}

    def join_onnx(self, graph: OnnxGraph, parts: Mapping[str, str]) -> str:
        return graph.concat([parts[name] for name in self.slices])
