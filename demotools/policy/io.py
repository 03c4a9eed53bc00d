"""The policy file: all that acting needs, and nothing of training. A checkpoint embeds one."""

from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from demotools.errors import DemotoolsError
from demotools.format.limits import FormatError
from demotools.format.specs import check_sensors, checked_action_spec
from demotools.policy import archive, migration
from demotools.policy.config import PolicyConfig
from demotools.policy.mlagents import files as mlagents
from demotools.policy.policy import Policy
from demotools.policy.residual import build_policy
from demotools.spec import ActionBounds, BehaviorSpec, Runtime

_UNSAVED_VALUES = 2**24  # Room for the tables that a policy derives from its spec.


@dataclass(frozen=True)
class SavedPolicy:
    path: Path
    behavior: str
    trainer_type: str
    policy: Policy


def policy_content(policy: Policy, behavior: str, trainer_type: str) -> dict[str, Any]:
    episodes = policy.cloned_episodes
    content = {
        "behavior": behavior,
        "trainer_type": trainer_type,
        "spec": asdict(policy.spec),
        "config": policy.config.model_dump(mode="json"),
        "action_bounds": policy.action_bounds,
        "unity_runtime": policy.unity_runtime,
        "cloned_episodes": None if episodes is None else sorted(episodes),
        "evidence": policy.evidence,
        "weights": dict(policy.state_dict()),
    }
    return archive.with_header(archive.POLICY_FORMAT, content)


def load_policy_file(path: Path, spec: BehaviorSpec | None = None) -> SavedPolicy:
    """`path` is a policy file, a checkpoint of any version, or ML-Agents' .pt or .onnx file.

    `spec` is the agent's, if that is known.
    """
    if path.suffix.lower() == ".onnx":
        content = mlagents.content_of_model(path)
    elif archive.is_from_mlagents(content := archive.read_archive(path)):
        content = mlagents.content_of_checkpoint(path, content, spec)
    else:
        return policy_from(path, content)
    try:
        return policy_from(path, content)
    except DemotoolsError as error:
        raise mlagents.misfit(path) from error


def policy_from(path: Path, content: dict[str, Any]) -> SavedPolicy:
    archive.require_known_version(path, content)
    if content["format"] == archive.CHECKPOINT_FORMAT:
        with archive.expecting_structure(path):
            is_first = content["version"] == 1
            content = migration.policy_of_checkpoint_1(content) if is_first else content["policy"]
        archive.require_known_version(path, content)
    with archive.expecting_structure(path):
        spec = TypeAdapter(BehaviorSpec).validate_python(content["spec"])
        _require_within_limits(spec)
        config = PolicyConfig.model_validate(content["config"])
        bounds = TypeAdapter(ActionBounds | None).validate_python(content["action_bounds"])
        episodes = TypeAdapter(set[int] | None).validate_python(content["cloned_episodes"])
        runtime: Any = TypeAdapter(Runtime | None).validate_python(content.get("unity_runtime"))
        shapes = {name: weights.shape for name, weights in content["weights"].items()}
        names = str(content["behavior"]), str(content["trainer_type"])
    _require_fitting_weights(path, spec, config, shapes)
    policy = build_policy(spec, config, bounds)
    policy.load_state_dict(content["weights"])
    policy.cloned_episodes, policy.unity_runtime = episodes, runtime
    policy.evidence = content.get("evidence")
    return SavedPolicy(path, *names, policy)


def _require_within_limits(spec: BehaviorSpec) -> None:
    """Those of a recording. Some tables are Python lists, which the meta device cannot spare us."""
    try:
        check_sensors(spec.observation_specs)
        checked_action_spec(spec.action_spec.continuous_size, spec.action_spec.discrete_branches)
    except FormatError as error:
        raise ValueError(error) from error


def _require_fitting_weights(
    path: Path, spec: BehaviorSpec, config: PolicyConfig, shapes: dict[str, torch.Size]
) -> None:
    """On the meta device, so that a small file cannot make us allocate a huge network."""
    try:
        with torch.device("meta"):
            outline = build_policy(spec, config)
    except DemotoolsError as error:
        raise DemotoolsError(f"{path} cannot be loaded. {error}") from None
    values = sum(map(Tensor.numel, chain(outline.parameters(), outline.buffers())))
    expected = {name: weights.shape for name, weights in outline.state_dict().items()}
    if shapes != expected or values > path.stat().st_size + _UNSAVED_VALUES:
        raise archive.damaged(path)
