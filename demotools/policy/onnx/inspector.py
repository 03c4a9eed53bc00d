"""What a user must set in Unity's Inspector for a model, and what the model costs to run."""

import time
from typing import Any

import numpy as np

from demotools import sensor_names
from demotools.policy.onnx.model import OnnxModel
from demotools.policy.policy import Policy
from demotools.spec import ObservationSpec

_TIMED_DECISIONS, _MAX_TIMING_SECONDS = 50, 0.25


def inspector_settings(policy: Policy, behavior: str, content: bytes) -> dict[str, Any]:
    """`content` is the .onnx file that was exported from `policy`."""
    model, actions = OnnxModel(content, behavior), policy.spec.action_spec
    sensors = zip(policy.spec.observation_specs, model.declared_shapes, strict=True)
    return {
        "behavior_name": behavior,
        "sensors": [_sensor(sensor, declared) for sensor, declared in sensors],
        "continuous_actions": actions.continuous_size,
        "discrete_branches": list(actions.discrete_branches),
        "history_decisions": policy.config.history,
        "chunk_decisions": policy.head.n_action_steps,
        "samples_by_default": model.samples,
        "model_bytes": len(content),
        "seconds_per_decision": _seconds_per_decision(model),
    }


def _sensor(sensor: ObservationSpec, declared: tuple[int, ...]) -> dict[str, Any]:
    stacked = sensor_names.stack_size(sensor.name)
    if sensor.shape[0] % stacked:
        stacked = 1
    return {
        "name": sensor_names.base_name(sensor.name),
        "kind": sensor.kind.value,
        "shape": [sensor.shape[0] // stacked, *sensor.shape[1:]],
        "stacked": stacked,
        "goal": sensor.is_goal,
        "padded": declared != sensor.shape,
    }


def _seconds_per_decision(model: OnnxModel) -> float:
    """The median for one agent, in onnxruntime on one thread."""
    sensors = [np.full((1, *shape), 0.5, np.float32) for shape in model.spec.observation_shapes]
    masks = np.ones((1, model.spec.action_spec.mask_size), bool)
    state, seconds = np.zeros((1, model.state_size), np.float32), list[float]()
    while len(seconds) < _TIMED_DECISIONS and sum(seconds) < _MAX_TIMING_SECONDS:
        began = time.perf_counter()
        _, state = model.run(sensors, masks, state, deterministic=True)
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))
