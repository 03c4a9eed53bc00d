"""Builds an ONNX graph from torch's layers, one operator at a time.

torch's own exporters choose operators and an opset that change between its releases. Unity needs
both fixed: opset 9 is the one that Barracuda and every Sentis read.
"""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from demotools.policy.encoders.vision import Residual
from demotools.policy.layers import MLP

OPSET = 9
_IR_VERSION = 4
BATCH = "batch"
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64

Shape = list[int | str]


class Graph:
    """Values are named by strings. Any other operand becomes a constant."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")

    def input(self, name: str, shape: Shape) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, FLOAT, shape))
        return name

    def output(self, name: str, value: Any, shape: Shape, kind: int = FLOAT) -> None:
        self._graph.node.append(helper.make_node("Identity", [self._named(value)], [name], name))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, shape))

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        name, inputs = f"{kind}_{len(self._graph.node)}", list(map(self._named, operands))
        self._graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            value = value.detach().cpu().numpy()
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32, ndmin=1)
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def serialized(self) -> bytes:
        model = helper.make_model(
            self._graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="demotools",
        )
        return model.SerializeToString()

    def join(self, parts: list[str], axis: int = 1) -> str:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def columns(self, value: str, first: int, end: int) -> str:
        return self.op("Slice", value, axes=[1], starts=[first], ends=[end])

    def reshape(self, value: str, *shape: int) -> str:
        """`shape` is that of one agent's part."""
        return self.op("Reshape", value, np.array([-1, *shape], np.int64))

    def clip(self, value: str, low: float, high: float) -> str:
        return self.op("Clip", value, min=float(low), max=float(high))

    def swish(self, value: str) -> str:
        return self.op("Mul", value, self.op("Sigmoid", value))

    def dense(self, value: str, weight: Tensor, bias: Tensor) -> str:
        return self.op("Gemm", value, weight, bias, transB=1)

    def layer(self, module: nn.Module, value: str) -> str:
        match module:
            case Residual():
                return self.op("Add", value, self.layer(nn.Sequential(*module), value))
            case nn.Sequential():
                for part in module:
                    value = self.layer(part, value)
                return value
            case MLP():
                for part in module.layers:
                    value = self.swish(self.layer(part, value))
                return value
            case nn.Linear():
                return self.dense(value, module.weight, module.bias)
            case nn.Conv2d():
                window = {"kernel_shape": module.kernel_size, "strides": module.stride}
                pads = 2 * list(module.padding)
                return self.op("Conv", value, module.weight, module.bias, pads=pads, **window)
            case nn.MaxPool2d():
                kernel, strides = [module.kernel_size] * 2, [module.stride] * 2
                return self.op("MaxPool", value, kernel_shape=kernel, strides=strides, pads=[0] * 4)
            case nn.LeakyReLU():
                return self.op("LeakyRelu", value, alpha=module.negative_slope)
            case nn.SiLU():
                return self.swish(value)
            case nn.Flatten():
                return self.op("Flatten", value)
        raise TypeError(f"the layer {type(module).__name__} has no ONNX form")
