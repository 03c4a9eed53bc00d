"""A policy behind the inputs and outputs that Unity's ML-Agents package expects."""

import json
from functools import partial

from demotools.policy.episode_start import guarded_lstm_state, marked_lstm_state
from demotools.policy.onnx.graph import BATCH, INT64, OnnxGraph
from demotools.policy.onnx.model import MODEL_VERSION
from demotools.policy.onnx.runtimes import SWAP
from demotools.policy.policy import Observation, Policy
from demotools.spec import Runtime


def _unscrambled(graph: OnnxGraph, sensor: str, shape: tuple[int, ...]) -> str:
    if len(shape) != 2:
        return sensor
    return graph.reshape(graph.op("Transpose", sensor, perm=SWAP), *shape)


def policy_graph(policy: Policy, runtime: Runtime = "sentis") -> OnnxGraph:
    graph, spec, state_size = OnnxGraph(), policy.spec.action_spec, policy.state_layout.size
    sensors = [
        graph.input(f"obs_{index}", [BATCH, *shape])
        for index, shape in enumerate(policy.spec.observation_shapes)
    ]
    if runtime == "barracuda":
        sensors = list(map(partial(_unscrambled, graph), sensors, policy.spec.observation_shapes))
    masks = graph.input("action_masks", [BATCH, spec.mask_size]) if spec.mask_size else ""
    state = ""
    if state_size:
        state = graph.reshape(graph.input("recurrent_in", [BATCH, 1, state_size]), state_size)
    observation, is_blank = Observation(sensors, masks), ""
    if policy.has_only_lstm_state:
        state, is_blank = guarded_lstm_state(graph, policy.spec, sensors, state, state_size)

    deterministic, next_state = policy.to_onnx(graph, observation, state, deterministic=True)
    default = deterministic
    if policy.config.sampled_export:
        sampled, sampled_state = policy.to_onnx(graph, observation, state, deterministic=False)
        # Unity keeps one state, so it can follow only one mode.
        default = sampled if sampled_state == next_state else deterministic

    names = [sensor.name for sensor in policy.spec.observation_specs]
    graph.metadata = {
        "sensor_names": json.dumps(names),
        "action_bounds": json.dumps(policy.action_bounds),
    }
    graph.output("version_number", MODEL_VERSION, [1])
    graph.output("memory_size", state_size, [1])
    if size := spec.continuous_size:
        graph.output("continuous_actions", default.continuous, [BATCH, size])
        graph.output("continuous_action_output_shape", size, [1])
        graph.output("deterministic_continuous_actions", deterministic.continuous, [BATCH, size])
    if count := spec.discrete_size:
        shape: list[int | str] = [BATCH, count]
        graph.output("discrete_actions", default.discrete, shape, INT64)
        graph.output("discrete_action_output_shape", [spec.discrete_branches], [1, count])
        graph.output("deterministic_discrete_actions", deterministic.discrete, shape, INT64)
    if is_blank:
        next_state = marked_lstm_state(graph, next_state, is_blank, state_size)
    if state_size:
        next_state = graph.reshape(next_state, 1, state_size)
        graph.output("recurrent_out", next_state, [BATCH, 1, state_size])
    return graph
