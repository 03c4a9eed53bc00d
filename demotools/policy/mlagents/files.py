"""ML-Agents' .pt and .onnx files, as the content of a policy file."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from demotools.errors import DemotoolsError
from demotools.policy import archive
from demotools.policy.mlagents import weights as restated
from demotools.policy.mlagents.onnx_weights import ActorGraph
from demotools.policy.onnx.model import OnnxModel
from demotools.spec import BehaviorSpec


def content_of_checkpoint(
    path: Path, checkpoint: dict[str, Any], spec: BehaviorSpec | None
) -> dict[str, Any]:
    """It does not describe the sensors, so they come from the run's model, or else from `spec`."""
    behavior = path.absolute().parent.name
    models = [path.with_suffix(".onnx"), *path.parent.glob(f"{glob.escape(behavior)}-*.onnx")]
    models.append(path.absolute().parent.with_name(f"{behavior}.onnx"))
    model = next(filter(Path.is_file, models), None)
    if model and (spec is None or _has_other_shapes(model, spec)):
        spec = _read_model(model)[1]
    if spec is None:
        raise DemotoolsError(
            f"{path} is from ML-Agents, and does not describe its sensors. Put the run's .onnx "
            f"file beside it, as {path.with_suffix('.onnx').name}."
        )
    kinds = {"Optimizer:q_network": "sac", "Optimizer:adam": "poca"}
    trainer = next((name for key, name in kinds.items() if key in checkpoint), "ppo")
    with _expecting_an_actor(path):
        return _content(checkpoint["Policy"], spec, behavior, trainer)


def _has_other_shapes(model: Path, spec: BehaviorSpec) -> bool:
    """Whether the agent has changed since. A model that cannot be read says nothing."""
    with suppress(DemotoolsError):
        return OnnxModel.read(model, 0).spec.observation_shapes != spec.observation_shapes
    return False


def content_of_model(path: Path) -> dict[str, Any]:
    graph, spec = _read_model(path)
    with _expecting_an_actor(path):
        return _content(graph.weights(), spec, path.stem, "ppo")


def _read_model(path: Path) -> tuple[ActorGraph, BehaviorSpec]:
    spec = OnnxModel.read(path, 0).spec
    with _expecting_an_actor(path):
        graph = ActorGraph(path.read_bytes())
        return graph, graph.with_sensor_kinds(spec)


def _content(
    weights: restated.Weights, spec: BehaviorSpec, behavior: str, trainer: str
) -> dict[str, Any]:
    weights = restated.with_current_names(weights)
    spec = replace(spec, action_spec=restated.action_spec(weights))
    content = {
        "behavior": behavior,
        "trainer_type": trainer,
        "spec": asdict(spec),
        "config": restated.policy_config(weights, spec),
        "action_bounds": None,
        "cloned_episodes": None,
        "weights": restated.policy_weights(weights, spec),
    }
    return archive.with_header(archive.POLICY_FORMAT, content)


@contextmanager
def _expecting_an_actor(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise misfit(path) from error


def misfit(path: Path) -> DemotoolsError:
    return DemotoolsError(
        f"{path} does not hold the network that ML-Agents 0.25 to 1.1 builds for these sensors. "
        "Check that it is this agent's. For a model that demotools wrote, name its run's folder; "
        "for any other, record it with `record --policy`, and clone that."
    )
