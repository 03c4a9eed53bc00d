"""Builds an ONNX graph one operator at a time.

torch's own exporters choose operators and an opset that change between its releases. Unity needs
both fixed: opset 9 is the one that Barracuda and every Sentis read.
"""

import hashlib
import math
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from demotools.errors import NotExportableError

OPSET = 9
_IR_VERSION = 4
BATCH = "batch"
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64

RANDOM_OPERATORS = ("RandomNormalLike", "RandomUniformLike", "Multinomial")
_ACTIVATIONS = {nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Sigmoid: "Sigmoid"}

Shape = list[int | str]


class OnnxGraph:
    """Values are named by strings. Any other operand becomes a constant.

    A repeated constant or operation is stored once, so the sampled and the deterministic actions
    can each be written out in full.
    """

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")
        self.metadata: dict[str, str] = {}
        self._names: dict[Hashable, str] = {}
        self._output_values: set[str] = set()

    def input(self, name: str, shape: Shape) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, FLOAT, shape))
        return name

    def output(self, name: str, value: str, shape: Shape, kind: int = FLOAT) -> None:
        """A value may be two outputs, if it is an action.

        Sentis 2.1.0 merges equal nodes, and then fails to import two outputs of one node. So the
        second output ends in another operator, which changes no action.
        """
        if value not in self._output_values:
            last = helper.make_node("Identity", [value], [name], name)
        elif kind == INT64:
            last = helper.make_node("Abs", [value], [name], name)
        else:
            last = helper.make_node("Clip", [value], [name], name, min=-1.0, max=1.0)
        self._output_values.add(value)
        self._graph.node.append(last)
        self._graph.output.append(helper.make_tensor_value_info(name, kind, shape))

    def plain_output(self, name: str, value: str, kind: int) -> None:
        """For a graph that only onnxruntime runs."""
        self._graph.node.append(helper.make_node("Identity", [value], [name], name))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, None))

    def constant_output(self, name: str, value: Any) -> None:
        """It has a constant of its own, even if another output has the same value."""
        array = np.array(value, np.float32, ndmin=1)
        self._graph.initializer.append(numpy_helper.from_array(array, f"{name}_value"))
        self.output(name, f"{name}_value", list(array.shape))

    @property
    def samples(self) -> bool:
        return any(node.op_type in RANDOM_OPERATORS for node in self._graph.node)

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Add an operator of opset 9, and return the name of its result."""
        inputs = list(map(self._named, operands))
        key = kind, *inputs, repr(attributes)
        if key not in self._names or kind in RANDOM_OPERATORS:
            name = self._names[key] = f"{kind}_{len(self._graph.node)}"
            self._graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return self._names[key]

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            value = value.detach().cpu().numpy()
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32, ndmin=1)
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._names:
            name = self._names[key] = f"constant_{len(self._graph.initializer)}"
            self._graph.initializer.append(numpy_helper.from_array(array, name))
        return self._names[key]

    def serialized(self) -> bytes:
        model = helper.make_model(
            self._graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="demotools",
        )
        helper.set_model_props(model, self.metadata)
        return model.SerializeToString()

    def concat(self, parts: Sequence[str], axis: int = 1) -> str:
        """Empty names, which stand for values of width 0, are left out."""
        parts = list(filter(None, parts))
        return self.op("Concat", *parts, axis=axis) if len(parts) > 1 else "".join(parts)

    def columns(self, value: str, columns: slice) -> str:
        return self.op("Slice", value, axes=[1], starts=[columns.start], ends=[columns.stop])

    def reshape(self, value: str, *shape: int) -> str:
        """`shape` is that of one agent's part."""
        return self.op("Reshape", value, np.array([-1, *shape], np.int64))

    def clip(self, value: str, low: float, high: float) -> str:
        return self.op("Clip", value, min=float(low), max=float(high))

    def swish(self, value: str) -> str:
        return self.op("Mul", value, self.op("Sigmoid", value))

    def dense(self, value: str, weight: Tensor, bias: Tensor | None = None) -> str:
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        return self.op("Gemm", value, weight, bias, transB=1)

    def argmax(self, scores: str) -> str:
        return self.op("ArgMax", scores, axis=1, keepdims=1)

    def multinomial(self, logits: str) -> str:
        return self.op("Multinomial", logits, dtype=INT64, sample_size=1)

    def one_hot(self, indices: str, size: int) -> str:
        is_chosen = self.op("Equal", indices, np.arange(size, dtype=np.int64)[None])
        return self.op("Cast", is_chosen, to=FLOAT)

    def layer(self, module: nn.Module, value: str) -> str:
        """Apply one of torch's common layers, or a module with `to_onnx(graph, value)`."""
        to_onnx: Any = getattr(module, "to_onnx", None)
        if to_onnx is not None:
            return to_onnx(self, value)
        if type(module) in _ACTIVATIONS:
            return self.op(_ACTIVATIONS[type(module)], value)
        match module:
            case nn.Sequential():
                for part, following in zip_longest(module, list(module)[1:]):
                    # Barracuda 2.0 flattens an image in the wrong order, but reshapes it rightly.
                    if isinstance(part, nn.Flatten) and isinstance(following, nn.Linear):
                        value = self.reshape(value, following.in_features)
                    else:
                        value = self.layer(part, value)
                return value
            case nn.Linear():
                return self.dense(value, module.weight, module.bias)
            case nn.Conv2d(padding_mode="zeros", padding=tuple()):
                weights = [each for each in (module.weight, module.bias) if each is not None]
                return self.op("Conv", value, *weights, **_window(module), **_grouping(module))
            case nn.MaxPool2d(ceil_mode=False, dilation=1):
                return self.op("MaxPool", value, **_window(module))
            case nn.LayerNorm(normalized_shape=[_]):
                return self._layer_norm(module, value)
            case nn.LeakyReLU():
                return self.op("LeakyRelu", value, alpha=module.negative_slope)
            case nn.SiLU():
                return self.swish(value)
            case nn.GELU(approximate="tanh"):
                return self._gelu(value)
            case nn.Flatten():
                return self.op("Flatten", value)
            case nn.Dropout() | nn.Identity():
                return value
        raise NotExportableError(f"the layer {type(module).__name__} has no `to_onnx`")

    def _layer_norm(self, module: nn.LayerNorm, value: str) -> str:
        centered = self.op("Sub", value, self.op("ReduceMean", value, axes=[1]))
        variance = self.op("ReduceMean", self.op("Mul", centered, centered), axes=[1])
        value = self.op("Div", centered, self.op("Sqrt", self.op("Add", variance, module.eps)))
        for kind, operand in (("Mul", module.weight), ("Add", module.bias)):
            value = value if operand is None else self.op(kind, value, operand)
        return value

    def _gelu(self, value: str) -> str:
        cubed = self.op("Mul", value, self.op("Mul", value, value))
        inner = self.op("Add", value, self.op("Mul", cubed, 0.044715))
        gate = self.op("Sigmoid", self.op("Mul", inner, 2 * math.sqrt(2 / math.pi)))
        return self.op("Mul", value, gate)


def _window(module: nn.Conv2d | nn.MaxPool2d) -> dict[str, list[int]]:
    kernel, strides, pads = (
        np.broadcast_to(each, 2).tolist()
        for each in (module.kernel_size, module.stride, module.padding)
    )
    return {"kernel_shape": kernel, "strides": strides, "pads": 2 * pads}


def _grouping(module: nn.Conv2d) -> dict[str, Any]:
    return {"dilations": list(module.dilation), "group": module.groups}
