"""Where the graphs for Unity's two runtimes differ: in sensors of rank 2, such as a BufferSensor.

Barracuda stores an input [rows, values] with its rows as the last axis, and package 2.x writes
the sensor into that memory flat. So a graph for it must first undo the scrambling.
"""

import onnx

from demotools.spec import Array, BehaviorSpec

SWAP = [0, 2, 1]


def needs_two_graphs(spec: BehaviorSpec) -> bool:
    return any(len(shape) == 2 for shape in spec.observation_shapes)


def scrambled(rows: Array) -> Array:
    """What a graph for Barracuda sees of these."""
    return rows.reshape(len(rows), rows.shape[2], rows.shape[1]).transpose(SWAP)


def scrambled_inputs(content: bytes) -> set[str]:
    """The sensors that the graph unscrambles, as ours and those of ML-Agents up to 0.30 do."""
    nodes = onnx.load_model_from_string(content).graph.node
    reshaped = {node.input[0] for node in nodes if node.op_type == "Reshape"}
    return {
        node.input[0]
        for node in nodes
        if node.op_type == "Transpose"
        and node.input[0].startswith("obs_")
        and node.output[0] in reshaped
        and [list(each.ints) for each in node.attribute] == [SWAP]
    }
