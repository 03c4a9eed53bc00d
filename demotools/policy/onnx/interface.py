"""A policy behind the inputs and outputs that Unity's ML-Agents package expects."""

import json

from demotools.policy.episode_start import guarded_lstm_state, marked_lstm_state
from demotools.policy.onnx.graph import BATCH, INT64, OnnxGraph
from demotools.policy.onnx.model import MODEL_VERSION
from demotools.policy.onnx.runtimes import SWAP, declared_shape
from demotools.policy.policy import Observation, Policy
from demotools.spec import ObservationSpec, Runtime


def _sensor_input(
    graph: OnnxGraph, index: int, sensor: ObservationSpec, has_state: bool, runtime: Runtime | None
) -> str:
    """Declares the sensor's input, and returns its value as a recording holds it."""
    declared = declared_shape(sensor.shape, has_state, runtime)
    value = graph.input(f"obs_{index}", [BATCH, *declared])
    if len(declared) == 2 and runtime == "barracuda":
        value = graph.reshape(graph.op("Transpose", value, perm=SWAP), *sensor.shape)
    elif declared != sensor.shape:
        value = graph.reshape(value, *sensor.shape)
    return graph.op("Div", value, sensor.game_scale) if sensor.is_dimmed else value


def policy_graph(policy: Policy, runtime: Runtime | None = None) -> OnnxGraph:
    """Without a `runtime`, the graph is right on all of them."""
    graph, spec, state_size = OnnxGraph(), policy.spec.action_spec, policy.state_layout.size
    sensors = [
        _sensor_input(graph, index, sensor, state_size > 0, runtime)
        for index, sensor in enumerate(policy.spec.observation_specs)
    ]
    masks = graph.input("action_masks", [BATCH, spec.mask_size]) if spec.mask_size else ""
    state = ""
    if state_size:
        state = graph.reshape(graph.input("recurrent_in", [BATCH, 1, state_size]), state_size)
    observation, is_blank = Observation(sensors, masks), ""
    if policy.has_only_lstm_state:
        state, is_blank = guarded_lstm_state(graph, policy.spec, sensors, state, state_size)

    deterministic, next_state, _ = policy.to_onnx(graph, observation, state, deterministic=True)
    default = deterministic
    if policy.config.sampled_export:
        sampled, sampled_state, _ = policy.to_onnx(graph, observation, state, deterministic=False)
        # Unity keeps one state, so it can follow only one mode.
        default = sampled if sampled_state == next_state else deterministic

    specs = policy.spec.observation_specs
    graph.metadata = {
        "sensor_names": json.dumps([sensor.name for sensor in specs]),
        "sensor_shapes": json.dumps([sensor.shape for sensor in specs]),
        "dimmed_sensors": json.dumps([i for i, sensor in enumerate(specs) if sensor.is_dimmed]),
        "byte_sensors": json.dumps([i for i, sensor in enumerate(specs) if sensor.is_bytes]),
        "action_starts": json.dumps(spec.discrete_starts),
        "samples": json.dumps(default is not deterministic and graph.samples),
        "action_bounds": json.dumps(policy.action_bounds),
    }
    if policy.evidence:
        graph.metadata["evidence"] = json.dumps(policy.evidence, default=str)
    graph.constant_output("version_number", MODEL_VERSION)
    graph.constant_output("memory_size", state_size)
    if size := spec.continuous_size:
        graph.output("continuous_actions", default.continuous, [BATCH, size])
        graph.constant_output("continuous_action_output_shape", size)
        graph.output("deterministic_continuous_actions", deterministic.continuous, [BATCH, size])
    if count := spec.discrete_size:
        shape: list[int | str] = [BATCH, count]
        graph.output("discrete_actions", default.discrete, shape, INT64)
        graph.constant_output("discrete_action_output_shape", [spec.discrete_branches])
        graph.output("deterministic_discrete_actions", deterministic.discrete, shape, INT64)
    if is_blank:
        next_state = marked_lstm_state(graph, next_state, is_blank, state_size)
    if state_size:
        next_state = graph.reshape(next_state, 1, state_size)
        graph.output("recurrent_out", next_state, [BATCH, 1, state_size])
    return graph
