"""How a graph declares its sensors, which is all that differs between Unity's runtimes.

Two faults of the ML-Agents package decide it:

- Package 2.x writes a sensor of rank 2, such as a BufferSensor, flat into a tensor that Barracuda
  stores transposed. A graph that declares [rows, values] must undo that, which Sentis must not.
- When an episode ends, the package runs the model once more and keeps the state that comes out.
  From 3.0 on it clears only inputs of rank 4 for that run, and the others keep an earlier step's
  values. A model with a state can then not tell that run from an episode's first decision.

An input that is padded to rank 4 avoids both faults on every runtime. Its price is a warning about
its shape in the Inspector, so a graph pads only the inputs that need it.
"""

import onnx

from demotools.spec import Array, BehaviorSpec, Runtime

SWAP = [0, 2, 1]


def declared_shape(
    shape: tuple[int, ...], has_state: bool, runtime: Runtime | None
) -> tuple[int, ...]:
    """One agent's part of a sensor's input. The `runtime` None stands for all of them."""
    needs_clearing = has_state and runtime != "barracuda" and 0 not in shape
    is_padded = needs_clearing or (len(shape) == 2 and runtime is None)
    return (1,) * (3 - len(shape)) + shape if is_padded else shape


def has_graph_per_runtime(spec: BehaviorSpec) -> bool:
    """Whether a graph that is made for one runtime can misread a sensor on the other."""
    return any(len(shape) == 2 for shape in spec.observation_shapes)


def scrambled(rows: Array) -> Array:
    """What a graph for Barracuda receives for these rows of a sensor of rank 2."""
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
