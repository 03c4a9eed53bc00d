"""How an unbounded Gaussian sample becomes an action in [-1, 1]."""

from typing import Literal

from torch import Tensor

from demotools.policy.onnx.graph import OnnxGraph

SquashName = Literal["clip", "tanh"]

_TANH_LIMIT = 0.99


class Clip:
    """clip(sample, -3, 3) / 3, as under ML-Agents' PPO."""

    raw_per_action = 3.0

    def __call__(self, raw: Tensor) -> Tensor:
        return (raw / self.raw_per_action).clamp(-1, 1)

    def to_onnx(self, graph: OnnxGraph, raw: str) -> str:
        return graph.clip(graph.op("Div", raw, self.raw_per_action), -1, 1)

    def errors(self, raw: Tensor, targets: Tensor) -> Tensor:
        """`self(raw) - targets`, with a gradient that does not vanish at the bounds."""
        unclipped = raw / self.raw_per_action
        return unclipped + (self(raw) - unclipped).detach() - targets

    def convert(self, mean: Tensor) -> Tensor:
        """The mean that plays here as `mean` does under tanh."""
        return self.raw_per_action * mean.tanh()

    def convert_to_onnx(self, graph: OnnxGraph, mean: str) -> str:
        return graph.op("Mul", graph.op("Tanh", mean), self.raw_per_action)


class Tanh:
    """As under SAC."""

    raw_per_action = 1.0

    def __call__(self, raw: Tensor) -> Tensor:
        return raw.tanh()

    def to_onnx(self, graph: OnnxGraph, raw: str) -> str:
        return graph.op("Tanh", raw)

    def errors(self, raw: Tensor, targets: Tensor) -> Tensor:
        # tanh never reaches 1, so chasing it would push the mean out without end.
        return raw + (self(raw) - raw).detach() - targets.clamp(-_TANH_LIMIT, _TANH_LIMIT)

    def convert(self, mean: Tensor) -> Tensor:
        """The mean that plays here as `mean` does under clipping."""
        action = mean / Clip.raw_per_action
        inside = action.clamp(-_TANH_LIMIT, _TANH_LIMIT)
        return inside.atanh() + (action - inside)

    def convert_to_onnx(self, graph: OnnxGraph, mean: str) -> str:
        action = graph.op("Div", mean, Clip.raw_per_action)
        inside = graph.clip(action, -_TANH_LIMIT, _TANH_LIMIT)
        return graph.op("Add", graph.op("Atanh", inside), graph.op("Sub", action, inside))


Squash = Clip | Tanh
SQUASHES: dict[SquashName, Squash] = {"clip": Clip(), "tanh": Tanh()}
