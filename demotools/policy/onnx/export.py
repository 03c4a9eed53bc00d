"""Exports a policy, and checks the result against it."""

import numpy as np
import torch

from demotools.errors import DemotoolsError, NotExportableError
from demotools.policy.layers import evaluating
from demotools.policy.onnx.interface import policy_graph
from demotools.policy.onnx.model import MAX_MODEL_BYTES, OnnxModel
from demotools.policy.policy import Observation, Policy
from demotools.spec import Array, Runtime, SensorKind

_CHECKED_ROWS, _CHECKED_STEPS = 8, 4
_TOLERANCE = 1e-3  # For rounding. A wrong graph is off by far more.
_TOLERATED_STEPS = 2  # Rounding may break a tie between two choices the other way.


def checked_onnx(policy: Policy, label: str, runtime: Runtime | None = None) -> bytes:
    """The content of an .onnx file that onnxruntime runs as torch runs `policy`.

    Without a `runtime`, it is right on all of Unity's.
    """
    if 4 * sum(weights.numel() for weights in policy.parameters()) > 0.99 * MAX_MODEL_BYTES:
        raise DemotoolsError(
            f"{label} cannot be exported: its weights are past the 2 GB that one .onnx file "
            "holds. Use fewer hidden_units or smaller images."
        )
    try:
        content = policy_graph(policy, runtime).serialized()
    except NotExportableError as lack:
        raise DemotoolsError(f"{label} cannot be exported: {lack}. Add one.") from None
    with evaluating(policy):
        errors = _errors(policy, OnnxModel(content, f"The export of {label}"))
    error = np.sort(errors)[-1 - _TOLERATED_STEPS] if np.isfinite(errors).all() else np.nan
    if not error <= _TOLERANCE:
        raise DemotoolsError(
            f"{label} cannot be exported: in onnxruntime its outputs are off by {error:.2g}. "
            "Its weights may have diverged, so export an earlier checkpoint; or a `to_onnx` of "
            "your own is wrong."
        )
    return content


def _errors(policy: Policy, model: OnnxModel) -> Array:
    """The largest of each agent's step."""
    rng, state = np.random.default_rng(0), policy.initial_state(_CHECKED_ROWS)
    errors = []
    for _ in range(_CHECKED_STEPS):
        masks, *sensors = _random_inputs(policy, rng)
        actual, actual_state = model.run(sensors, masks, state.cpu().numpy(), deterministic=True)
        tensors = [torch.from_numpy(rows).to(policy.device) for rows in (masks, *sensors)]
        action, state = policy.step(Observation(tensors[1:], tensors[0]), state, deterministic=True)
        continuous, discrete, kept = (each.cpu().numpy() for each in (*action[:2], state))
        if policy.has_only_lstm_state:
            actual_state[0, 0] = kept[0, 0]  # Only the export flags a step on zeros here.
        gaps = [
            actual.continuous - continuous,
            actual.discrete - discrete,
            (actual_state - kept) / np.maximum(np.abs(kept), 1),
        ]
        errors.append(np.abs(np.hstack(gaps)).max(axis=1))
    return np.concatenate(errors)


def _random_inputs(policy: Policy, rng: np.random.Generator) -> list[Array]:
    """Masks, then sensors. The first row is all zeros, as in Unity's first run."""
    spec, normalizer = policy.spec, policy.normalizer
    sensors = [rng.random((_CHECKED_ROWS, *shape), np.float32) for shape in spec.observation_shapes]
    shift, scale = (values.cpu().numpy() for values in (normalizer.shift, normalizer.scale))
    for index, sensor in spec.sensors_of(SensorKind.VECTOR).items():
        rows = sensors[index].reshape(_CHECKED_ROWS, -1)
        rows[:] = shift[: sensor.size] + (2 * rows - 1) / scale[: sensor.size]
        shift, scale = shift[sensor.size :], scale[sensor.size :]
    for index in spec.sensors_of(SensorKind.BUFFER):
        sensors[index][rng.random(sensors[index].shape[:2]) < 0.5] = 0
    inputs: list[Array] = [rng.random((_CHECKED_ROWS, spec.action_spec.mask_size)) < 0.8, *sensors]
    for rows in inputs:
        rows[0] = 0
    return inputs
