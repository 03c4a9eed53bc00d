"""Exports on Barracuda's real code. docs/architecture.md says how to run these."""

import os

import numpy as np
import pytest
from barracuda.compiled import Barracuda
from networks import BUILDS, ENTITIES, VECTOR, decisions, policy_of
from support import SHARED

from demotools.policy.onnx.export import checked_onnx
from demotools.policy.onnx.model import OnnxModel

REPOSITORY = os.environ.get("BARRACUDA_REPOSITORY")
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not REPOSITORY, reason="BARRACUDA_REPOSITORY is not set"),
]


@pytest.fixture(scope="module", params=["2.0.0", "3.0.0"])
def barracuda(request, tmp_path_factory):
    return Barracuda(REPOSITORY, request.param, tmp_path_factory.mktemp("source"))


def largest_error(barracuda, content, agents=5, steps=2):
    """Beside onnxruntime, which every export is checked in. The first agent begins on zeros."""
    model, errors = OnnxModel(content, "model"), []
    state = np.zeros((agents, model.state_size), "f4")
    for step in range(steps):
        asked = decisions(model.spec, agents, seed=step)
        for rows in asked.observations:
            rows[0] *= step > 0
            if rows.ndim == 3:
                rows[:, ::2] = 0
        inputs = asked.observations, asked.action_masks, state
        outputs, warnings = barracuda.run(content, *inputs)
        # It may not know a shape in advance, and takes a sensor of length 0 for such a one.
        is_any_empty = not all(rows.size for rows in asked.observations)
        for line in warnings.splitlines():
            assert "Static" in line or (is_any_empty and "Input Shape" in line)
        actions, state = model.run(*inputs, deterministic=True)
        for kind, expected in [("continuous", actions.continuous), ("discrete", actions.discrete)]:
            if expected.size:  # Each lies where ML-Agents' package reads it.
                assert outputs[f"{kind}_actions"].shape == (agents, 1, 1, expected.shape[1])
                if model.has_deterministic_outputs:
                    errors.append(outputs[f"deterministic_{kind}_actions"][:, 0, 0] - expected)
        if state.size:
            errors.append(outputs["recurrent_out"][:, 0, :, 0] - state)
        assert all(np.isfinite(values).all() for values in outputs.values())
    return max((np.abs(each).max() for each in errors), default=None)


@pytest.mark.parametrize("build", BUILDS)
def test_an_export_agrees(barracuda, build):
    sensors, options = BUILDS[build]
    content = checked_onnx(policy_of(sensors, **options), build, "barracuda")
    assert largest_error(barracuda, content) < 1e-3


@pytest.mark.parametrize("options", [{}, {"head": "mixture"}, {"extra": {"residual": {}}}])
def test_sampled_outputs_follow_the_policy_and_its_masks(barracuda, options):
    policy = policy_of([VECTOR], **options)
    content, asked = checked_onnx(policy, "x", "barracuda"), decisions(policy.spec, 3000)
    asked.observations[0][:] = asked.observations[0][0]
    asked.action_masks[:] = [True, False, True, True, True, True]
    inputs = asked.observations, asked.action_masks, np.zeros((3000, 0), "f4")
    outputs, _ = barracuda.run(content, *inputs)
    expected, _ = OnnxModel(content, "x").run(*inputs, deterministic=False)
    for kind in ("continuous", "discrete"):
        for measure in (np.mean, np.std):
            sides = outputs[f"{kind}_actions"][:, 0, 0], getattr(expected, kind)
            np.testing.assert_allclose(*(measure(each, axis=0) for each in sides), atol=0.08)
    assert 1 not in outputs["discrete_actions"][:, 0, 0, 0]


@pytest.mark.parametrize("path", sorted(SHARED.glob("real/onnx/*.onnx")), ids=lambda p: p.stem)
def test_control_ml_agents_own_models_agree(barracuda, path):
    """One that only samples, and has no memory, can only be seen to run."""
    error = largest_error(barracuda, path.read_bytes(), agents=1)
    assert error is None or error < 1e-3


def test_control_a_buffers_graph_for_sentis_is_wrong(barracuda):
    assert largest_error(barracuda, checked_onnx(policy_of([ENTITIES]), "x", "sentis")) > 0.01
