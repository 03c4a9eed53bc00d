"""Exports a policy, and checks the result against it."""

import numpy as np
import torch

from demotools.errors import DemotoolsError
from demotools.policy.memory import Past
from demotools.policy.onnx.interface import policy_graph
from demotools.policy.onnx.model import MAX_MODEL_BYTES, OnnxModel
from demotools.policy.policy import Policy
from demotools.spec import Array, SensorKind

_CHECKED_ROWS = 8
_TOLERANCE = 1e-3  # For rounding. A wrong graph is off by far more.


def checked_onnx(policy: Policy, label: str) -> bytes:
    """The content of an .onnx file that onnxruntime runs as torch runs `policy`."""
    if 4 * sum(weights.numel() for weights in policy.parameters()) > 0.99 * MAX_MODEL_BYTES:
        raise DemotoolsError(
            f"{label} cannot be exported: its weights are past the 2 GB that one .onnx file "
            "holds. Use fewer hidden_units or smaller images."
        )
    content = policy_graph(policy).serialized()
    error = _largest_error(policy, OnnxModel(content, f"The export of {label}"))
    if not error <= _TOLERANCE:
        raise DemotoolsError(
            f"{label} cannot be exported: in onnxruntime its outputs are off by {error:.2g}. "
            "Its weights may have diverged; export an earlier checkpoint."
        )
    return content


@torch.no_grad()
def _largest_error(policy: Policy, model: OnnxModel) -> float:
    probes = _probes(policy)
    actions, kept = model.run(probes[2:], probes[0], probes[1], deterministic=True)
    masks, memories, *observations, continuous, discrete, following = (
        torch.from_numpy(rows).to(policy.device)
        for rows in (*probes, actions.continuous, actions.discrete, kept)
    )
    hidden, expected_memories = policy.body.advance(policy.inputs(observations), Past(memories))
    distribution = policy.distribution(hidden, masks)
    mode = distribution.mode()
    # By probability, since rounding may break a tie either way.
    chosen, best = (
        policy.branches.pick(distribution.choice_log_probs, choices.long()).exp()
        for choices in (discrete, mode.discrete)
    )
    errors = [
        continuous - policy.squash(mode.continuous),
        chosen - best,
        following - expected_memories,
    ]
    return float(torch.cat(errors, dim=1).abs().max())


def _probes(policy: Policy) -> list[Array]:
    """Masks, memories and observations. The first row is all zeros, as Unity's first run is."""
    rng, spec = np.random.default_rng(0), policy.spec
    sizes = [(policy.memory_size,), *spec.observation_shapes]
    memories, *observations = (rng.random((_CHECKED_ROWS, *size), np.float32) for size in sizes)
    shift, scale = (values.cpu().numpy() for values in (policy.inputs.shift, policy.inputs.scale))
    for index, sensor in spec.sensors_of(SensorKind.VECTOR).items():
        rows = observations[index].reshape(_CHECKED_ROWS, -1)
        rows[:] = shift[: sensor.size] + (2 * rows - 1) / scale[: sensor.size]
        shift, scale = shift[sensor.size :], scale[sensor.size :]
    for index in spec.sensors_of(SensorKind.BUFFER):
        observations[index][rng.random(observations[index].shape[:2]) < 0.5] = 0
    masks = rng.random((_CHECKED_ROWS, spec.action_spec.mask_size)) < 0.8
    probes: list[Array] = [masks, memories, *observations]
    for probe in probes:
        probe[0] = 0
    return probes
