"""A policy's graph in onnxruntime, for acting while the policy's weights keep changing."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import numpy_helper
from torch import Tensor

from demotools.policy.layers import evaluating
from demotools.policy.onnx.graph import BATCH, FLOAT, INT64, RANDOM_OPERATORS, OnnxGraph
from demotools.policy.onnx.model import session_options
from demotools.policy.policy import Observation, Policy
from demotools.spec import Array

_MAX_SEED = 2**24  # ONNX stores a seed as a float.


def samples_in_graph(policy: Policy) -> bool:
    """A plugin may have no graph, or one that no test compares with torch, so it acts in torch."""
    packages = {type(part).__module__.partition(".")[0] for part in policy.modules()}
    return policy.device.type == "cpu" and packages <= {"demotools", "torch"}


class _WeightTrace(OnnxGraph):
    """Collects the tensors that a graph would hold, at a fraction of the cost of building it."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        self.tensors += [operand for operand in operands if isinstance(operand, Tensor)]
        return kind


class _SharedWeights(OnnxGraph):
    """Each use of a tensor gets an array that onnxruntime reads in place, and noise is seeded."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        self.arrays: dict[str, Array] = {}
        self._rng = rng

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        if kind in RANDOM_OPERATORS:
            attributes["seed"] = float(self._rng.integers(1, _MAX_SEED))
        return super().op(kind, *operands, **attributes)

    def _named(self, value: Any) -> str:
        if not isinstance(value, Tensor):
            return super()._named(value)
        name = f"weight_{len(self.arrays)}"
        self.arrays[name] = value.detach().numpy().copy()
        self._graph.initializer.append(numpy_helper.from_array(self.arrays[name], name))
        return name


class ActingGraph:
    """It has random numbers of its own, so it can act in a thread beside a trainer."""

    def __init__(
        self, policy: Policy, deterministic: bool, rng: np.random.Generator, is_trained_on: bool
    ) -> None:
        """`is_trained_on` allows `refresh`, and gives up the optimizations that copy weights."""
        self._policy, self._deterministic = policy, deterministic
        graph, spec, state_size = _SharedWeights(rng), policy.spec, policy.state_layout.size
        shapes = [*spec.observation_shapes, (spec.action_spec.mask_size,), (state_size,)]
        # An input of width 0 has no name.
        self._inputs = [
            graph.input(f"input_{index}", [BATCH, *shape]) if all(shape) else ""
            for index, shape in enumerate(shapes)
        ]
        with evaluating(policy):
            action, state, head_inputs = self._add_step(graph)
        is_sampled = policy.has_log_probs and not deterministic
        values = {
            "continuous": spec.action_spec.continuous_size and action.continuous,
            "discrete": spec.action_spec.discrete_size and action.discrete,
            "raw_continuous": spec.action_spec.continuous_size and action.raw_continuous,
            "state": state,
            "head_inputs": is_sampled and head_inputs,
        }
        self.outputs = [name for name, value in values.items() if value]
        for name in self.outputs:
            graph.plain_output(name, str(values[name]), INT64 if name == "discrete" else FLOAT)

        options, self._arrays = session_options(), list(graph.arrays.values())
        if is_trained_on:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
            self._shared = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, self._arrays))
            for name, value in zip(graph.arrays, self._shared, strict=True):
                options.add_initializer(name, value)
        self._session = onnxruntime.InferenceSession(
            graph.serialized(), options, ["CPUExecutionProvider"]
        )

    def _add_step(self, graph: OnnxGraph) -> Any:
        *sensors, masks, state = self._inputs
        return self._policy.to_onnx(graph, Observation(sensors, masks), state, self._deterministic)

    def refresh(self) -> None:
        """Take the policy's present weights. The policy must be in eval mode."""
        self._add_step(trace := _WeightTrace())
        for array, tensor in zip(self._arrays, trace.tensors, strict=True):
            array[...] = tensor.detach().numpy()

    def run(self, *inputs: Array) -> dict[str, Array]:
        """Takes the sensors, the masks and the state, as floats."""
        feeds = {name: rows for name, rows in zip(self._inputs, inputs, strict=True) if name}
        return dict(zip(self.outputs, self._session.run(self.outputs, feeds), strict=True))
