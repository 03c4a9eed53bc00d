"""Recovers the sensors and the named parameters of an actor from ML-Agents' .onnx file."""

from collections.abc import Iterator
from dataclasses import replace

import onnx
import torch
from onnx import NodeProto, numpy_helper
from torch import Tensor

from demotools.policy.mlagents.weights import LSTM
from demotools.spec import BehaviorSpec

_PARAMETERS = ("network_body.", "action_model.")
_TORCH_GATES = [0, 2, 3, 1]  # ONNX has input, output, forget, cell.
_ASSUMED_STEPS = 1e6  # The file lacks the normalizer's count. This many keep it steady.


class ActorGraph:
    def __init__(self, content: bytes) -> None:
        graph = onnx.load_model_from_string(content).graph
        self._nodes = list(graph.node)
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._constants = {each.name: _tensor(each) for each in graph.initializer}
        for node in self._nodes:  # Equal tensors are stored once.
            if node.op_type == "Identity" and node.input[0] in self._constants:
                self._constants[node.output[0]] = self._constants[node.input[0]]
            elif node.op_type == "Constant":
                self._constants[node.output[0]] = _tensor(node.attribute[0].t)

    def with_sensor_kinds(self, spec: BehaviorSpec) -> BehaviorSpec:
        """Inputs of rank 2 are buffers, and goals are what the hypernetwork depends on."""
        firsts = [n for n in self._nodes if any(i.endswith("hypernet.0.bias") for i in n.input[1:])]
        goals = {name for node in firsts for name in self._sources(node)}
        sensors = (
            replace(sensor, is_goal=f"obs_{index}" in goals, variable_length=len(sensor.shape) == 2)
            for index, sensor in enumerate(spec.observation_specs)
        )
        return replace(spec, observation_specs=tuple(sensors))

    def _sources(self, node: NodeProto) -> set[str]:
        seen, waiting = set[str](), list(node.input)
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                waiting += self._makers[name].input if name in self._makers else ()
        return seen

    def weights(self) -> dict[str, Tensor]:
        named = {
            k: constant for k, constant in self._constants.items() if k.startswith(_PARAMETERS)
        }
        return named | dict(each for node in self._nodes for each in self._unnamed(node))

    def _unnamed(self, node: NodeProto) -> Iterator[tuple[str, Tensor]]:
        """The exporter folded these into constants, so they are known by their neighbours."""
        constants, makers = self._constants, [self._makers.get(name) for name in node.input]
        if node.op_type == "LSTM":
            weight, recurrent, biases = (constants[name][0] for name in node.input[1:4])
            names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
            for name, tensor in zip(names, (weight, recurrent, *biases.chunk(2)), strict=True):
                yield f"{LSTM}{name}_l0", tensor.unflatten(0, (4, -1))[_TORCH_GATES].flatten(0, 1)
        elif node.op_type == "Div" and makers[0] and makers[0].op_type == "Sub":
            if (mean := makers[0].input[1]).endswith(".running_mean"):
                owner = mean.removesuffix("running_mean")
                variance = constants[node.input[1]].square()
                yield f"{owner}running_variance", variance * _ASSUMED_STEPS
                yield f"{owner}normalization_steps", torch.tensor(_ASSUMED_STEPS)
        elif node.op_type == "Add":
            for bias, product in zip(node.input, reversed(makers), strict=True):
                is_product = product is not None and product.op_type == "MatMul"
                if (
                    product
                    and is_product
                    and bias.endswith(".bias")
                    and product.input[1] in constants
                ):
                    yield bias.removesuffix("bias") + "weight", constants[product.input[1]].T


def _tensor(stored: onnx.TensorProto) -> Tensor:
    if stored.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError("its weights are in another file")
    return torch.from_numpy(numpy_helper.to_array(stored).copy())
