"""A policy as the ONNX graph that Unity's ML-Agents package expects."""

import math

import numpy as np

from demotools.policy.distributions import FORBIDDEN_LOGIT
from demotools.policy.encoders.attention import ABSENT_SCORE, HEADS, EntityAttention
from demotools.policy.heads.mixture import MixtureHead
from demotools.policy.memory import Memory
from demotools.policy.normalizer import NORMALIZED_LIMIT
from demotools.policy.onnx.graph import BATCH, FLOAT, INT64, Graph
from demotools.policy.onnx.model import MODEL_VERSION
from demotools.policy.policy import CLIP_RANGE, LOG_STD_RANGE, TANH_EDGE, Policy


def policy_graph(policy: Policy) -> Graph:
    graph, actions, memory = Graph(), policy.spec.action_spec, policy.body.memory
    sensors = [
        graph.input(f"obs_{index}", [BATCH, *shape])
        for index, shape in enumerate(policy.spec.observation_shapes)
    ]
    masks = graph.input("action_masks", [BATCH, actions.mask_size]) if actions.mask_size else None
    graph.output("version_number", MODEL_VERSION, [1])
    graph.output("memory_size", policy.memory_size, [1])

    hidden = _features(graph, policy, sensors)
    if memory:
        memories = graph.input("recurrent_in", [BATCH, 1, policy.memory_size])
        hidden, memories = _remember(graph, memory, hidden, memories)
    if actions.continuous_size:
        _continuous_outputs(graph, policy, hidden)
    if masks:
        _discrete_outputs(graph, policy, hidden, masks)
    if memory:
        graph.output("recurrent_out", memories, [BATCH, 1, policy.memory_size])
    return graph


def _features(graph: Graph, policy: Policy, sensors: list[str]) -> str:
    inputs, body, shapes = policy.inputs, policy.body, policy.spec.observation_shapes
    parts = [
        sensors[index] if len(shapes[index]) == 1 else graph.op("Flatten", sensors[index])
        for index in inputs.vectors
    ]
    if inputs.normalize:
        scaled = graph.op("Mul", graph.op("Sub", graph.join(parts), inputs.shift), inputs.scale)
        parts = [graph.clip(scaled, -NORMALIZED_LIMIT, NORMALIZED_LIMIT)]
    for camera, index in zip(body.cameras, inputs.images, strict=True):
        parts.append(graph.layer(camera, sensors[index]))
    if body.attention:
        buffers = {sensors[index]: shapes[index] for index in inputs.entity_lists}
        parts += _attend(graph, body.attention, buffers, parts)
    encoded = graph.join(parts)
    features = graph.layer(body.layers, encoded)
    if not body.goal:
        return features
    goal = graph.op("Gather", encoded, np.array(body.goal.columns, np.int64), axis=1)
    goal = graph.layer(body.goal.layers, goal)
    scaled = graph.op("Mul", features, graph.op("Add", graph.layer(body.goal.scale, goal), 1))
    return graph.op("Add", scaled, graph.layer(body.goal.shift, goal))


def _attend(
    graph: Graph,
    attention: EntityAttention,
    buffers: dict[str, tuple[int, ...]],
    context: list[str],
) -> list[str]:
    """Gemm takes matrices, so the entities of all agents are its rows."""
    op, count = graph.op, sum(rows for rows, _ in buffers.values())
    units = HEADS * attention.head_units
    largest = graph.join([op("ReduceMax", op("Abs", rows), axes=[2]) for rows in buffers])
    present = op("Cast", op("Greater", largest, 0), to=FLOAT)  # [batch, count, 1]
    embedded = [
        graph.reshape(graph.layer(embed, graph.reshape(name, size)), rows, units)
        for embed, (name, (rows, size)) in zip(attention.embeddings, buffers.items(), strict=True)
    ]
    entities = graph.join(embedded)
    if attention.context is not None:
        own = graph.layer(attention.context, graph.join(context))
        entities = op("Add", entities, graph.reshape(own, 1, units))
    entities = graph.reshape(graph.swish(entities), units)

    query, key, value = (
        op(
            "Transpose",
            graph.reshape(graph.layer(part, entities), count, HEADS, attention.head_units),
            perm=order,
        )
        for part, order in [
            (attention.query, [0, 2, 1, 3]),
            (attention.key, [0, 2, 3, 1]),
            (attention.value, [0, 2, 1, 3]),
        ]
    )
    scores = op("Div", op("MatMul", query, key), math.sqrt(attention.head_units))
    penalty = graph.reshape(op("Mul", op("Sub", 1, present), ABSENT_SCORE), 1, 1, count)
    weights = op("Softmax", op("Add", scores, penalty), axis=3)
    mixed = graph.reshape(op("Transpose", op("MatMul", weights, value), perm=[0, 2, 1, 3]), units)
    entities = graph.swish(op("Add", entities, graph.layer(attention.mix, mixed)))

    kept = op("Mul", graph.reshape(entities, count, units), present)
    total, number = (op("ReduceSum", each, axes=[1], keepdims=0) for each in (kept, present))
    return [op("Div", total, graph.clip(number, 1, count)), op("Div", number, count)]


def _remember(graph: Graph, memory: Memory, features: str, memories: str) -> tuple[str, str]:
    """One step of the LSTM, spelled out: Unity's runtimes differ in how they take that operator."""
    op, units, weight = graph.op, memory.lstm.hidden_size, memory.lstm.get_parameter
    state = graph.reshape(memories, 2 * units)
    hidden, cell = graph.columns(state, 0, units), graph.columns(state, units, 2 * units)
    gates = op(
        "Add",
        graph.dense(features, weight("weight_ih_l0"), weight("bias_ih_l0")),
        graph.dense(hidden, weight("weight_hh_l0"), weight("bias_hh_l0")),
    )
    admit, keep, news, show = (
        op(activation, graph.columns(gates, index * units, (index + 1) * units))
        for index, activation in enumerate(["Sigmoid", "Sigmoid", "Tanh", "Sigmoid"])
    )
    cell = op("Add", op("Mul", keep, cell), op("Mul", admit, news))
    hidden = op("Mul", show, op("Tanh", cell))
    return graph.join([features, hidden]), graph.reshape(graph.join([hidden, cell]), 1, 2 * units)


def _continuous_outputs(graph: Graph, policy: Policy, hidden: str) -> None:
    op, size = graph.op, policy.spec.action_spec.continuous_size
    mean = graph.dense(hidden, policy.head.weight[:size], policy.head.bias[:size])
    mean = drawn = _converted(graph, policy, mean)
    if policy.mixture:
        mean, drawn = _component_means(graph, policy.mixture, hidden, mean)
    if policy.log_std_weights is None:
        noise = op("Mul", op("RandomNormalLike", mean), policy.log_std.exp())
    else:
        log_std = graph.dense(hidden, policy.log_std_weights.T, policy.log_std)
        std = op("Exp", graph.clip(log_std, *LOG_STD_RANGE))
        noise = op("Mul", op("RandomNormalLike", mean), std)

    def squashed(raw: str) -> str:
        if policy.architecture.squash == "tanh":
            return op("Tanh", raw)
        return graph.clip(op("Div", raw, CLIP_RANGE), -1, 1)

    graph.output("continuous_actions", squashed(op("Add", drawn, noise)), [BATCH, size])
    graph.output("continuous_action_output_shape", size, [1])
    graph.output("deterministic_continuous_actions", squashed(mean), [BATCH, size])


def _component_means(graph: Graph, mixture: MixtureHead, hidden: str, mean: str) -> list[str]:
    """That of the likeliest component, and that of a drawn one."""
    op, count = graph.op, mixture.shape[0]
    offsets = graph.reshape(graph.layer(mixture.offsets, hidden), *mixture.shape)
    logits, means = graph.layer(mixture.weights, hidden), []
    for component in _likeliest(graph, logits), _drawn(graph, logits):
        is_chosen = op("Equal", component, np.arange(count, dtype=np.int64)[None])
        kept = op("Mul", offsets, graph.reshape(op("Cast", is_chosen, to=FLOAT), count, 1))
        means.append(op("Add", mean, op("ReduceSum", kept, axes=[1], keepdims=0)))
    return means


def _likeliest(graph: Graph, logits: str) -> str:
    return graph.op("ArgMax", logits, axis=1, keepdims=1)


def _drawn(graph: Graph, logits: str) -> str:
    return graph.op("Multinomial", logits, dtype=INT64, sample_size=1)


def _converted(graph: Graph, policy: Policy, mean: str) -> str:
    op, architecture = graph.op, policy.architecture
    if architecture.squash == architecture.learned_squash:
        return mean
    if architecture.squash == "clip":
        return op("Mul", op("Tanh", mean), CLIP_RANGE)
    action = op("Div", mean, CLIP_RANGE)
    inside = graph.clip(action, -TANH_EDGE, TANH_EDGE)
    return op("Add", op("Atanh", inside), op("Sub", action, inside))


def _discrete_outputs(graph: Graph, policy: Policy, hidden: str, masks: str) -> None:
    op, actions = graph.op, policy.spec.action_spec
    rows = slice(actions.continuous_size, None)
    logits = graph.dense(hidden, policy.head.weight[rows], policy.head.bias[rows])
    logits = op("Add", op("Mul", logits, masks), op("Mul", op("Sub", 1, masks), FORBIDDEN_LOGIT))
    branches = [graph.columns(logits, part.start, part.stop) for part in actions.branch_slices]
    sampled = graph.join([_drawn(graph, part) for part in branches])
    likeliest = graph.join([_likeliest(graph, part) for part in branches])
    count = actions.discrete_size
    graph.output("discrete_actions", sampled, [BATCH, count], INT64)
    graph.output("discrete_action_output_shape", [actions.discrete_branches], [1, count])
    graph.output("deterministic_discrete_actions", likeliest, [BATCH, count], INT64)
