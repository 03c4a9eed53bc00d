"""One behavior of a run, and what it starts from: a checkpoint, another run's policy or nothing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.config.networks import NetworkSettings, PolicySettings
from demotools.config.run import CheckpointSettings
from demotools.errors import DemotoolsError
from demotools.policy.cameras import FrozenCameras
from demotools.policy.config import PolicyConfig
from demotools.policy.io import SavedPolicy, load_policy_file
from demotools.policy.paths import CHECKPOINT_NAME, find_policy
from demotools.policy.policy import Policy
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.spec import BehaviorSpec, SensorKind
from demotools.training.checkpoint import Checkpoint
from demotools.training.fine_tuning import trained_network
from demotools.training.mlagents_run import MLAgentsCheckpoint

Resumed = Checkpoint | MLAgentsCheckpoint


@dataclass(frozen=True)
class Behavior:
    name: str
    settings: BehaviorSettings
    info: BehaviorInfo
    start: SavedPolicy | None = None
    resumed: Resumed | None = None  # If so, `start` is its policy.
    extras: dict[str, Any] = field(default_factory=dict)  # For its checkpoints.
    cameras: FrozenCameras | None = None  # From the encoder stage, for a new policy.


def resumed_behavior(
    name: str, settings: BehaviorSettings, info: BehaviorInfo, resumed: Resumed
) -> Behavior:
    start = (
        resumed.saved
        if isinstance(resumed, Checkpoint)
        else load_policy_file(resumed.path, info.spec)
    )
    return Behavior(name, settings, info, start, resumed, resumed.extras)


def latest_checkpoint(folder: Path) -> Resumed | None:
    path = folder / CHECKPOINT_NAME
    return Checkpoint.read(path) if path.is_file() else None


def initial_policy(
    name: str, settings: BehaviorSettings, options: CheckpointSettings, spec: BehaviorSpec
) -> SavedPolicy | None:
    source = settings.init_path or options.initialize_from
    return (
        load_policy_file(find_policy(options.locate(source, name), name), spec) if source else None
    )


def network_differences(policy: Policy, wanted: NetworkSettings) -> dict[str, Any]:
    """The policy's values of the keys that its weights depend on, where `wanted` has others."""
    keys = ["num_layers", "hidden_units", "memory_size"]
    keys += ["normalize"] * (not policy.config.residual)  # A frozen clone always normalizes.
    keys += ["vis_encode_type"] * bool(policy.spec.sensors_of(SensorKind.IMAGE))
    keys += ["goal_conditioning_type"] * any(s.is_goal for s in policy.spec.observation_specs)
    network = trained_network(policy)
    return {key: has for key in keys if (has := getattr(network, key)) != getattr(wanted, key)}


def with_network_of(policy: Policy, wanted: NetworkSettings) -> NetworkSettings:
    """`wanted`, but for the keys that the policy's weights depend on."""
    changes = network_differences(policy, wanted)
    if changes.pop("memory_size", None) is not None:
        changes["memory"] = policy.config.network.memory
    return wanted.model_copy(update=changes)


def describe_network(values: dict[str, Any]) -> str:
    return ", ".join(f"`{key}: {str(value).lower()}`" for key, value in values.items())


def require_same_network(
    saved: SavedPolicy,
    settings: BehaviorSettings,
    first_asked: NetworkSettings | None,
    earlier: BehaviorSettings | None,
) -> None:
    """A run that took its network from another run may still resume with its first config.

    `earlier` is the behavior's section in the run's saved config.
    """
    wanted, policy = settings.network_settings, saved.policy
    conflicts = {
        key: has
        for key, has in network_differences(policy, wanted).items()
        if first_asked is None or getattr(first_asked, key) != getattr(wanted, key)
    }
    of_policy, before = _frozen_parts(policy.config), earlier and _frozen_parts(earlier.policy)
    for key, asked in _frozen_parts(settings.policy, only_given=True).items():
        if asked not in (None, has := of_policy.get(key, asked), (before or {}).get(key)):
            conflicts[key] = has
    if conflicts:
        raise DemotoolsError(
            f"{saved.path} has a network with {describe_network(conflicts)}, and the config asks "
            "for another. Resume with the run's own configuration.yaml, or start a new run."
        )


def _frozen_parts(part: PolicySettings | PolicyConfig, only_given: bool = False) -> dict[str, Any]:
    """The frozen cameras and the residual actor's options, which a resume cannot change."""
    options = part.residual.model_dump(exclude_unset=only_given) if part.residual else {}
    return part.model_dump(include={"frozen_cameras"}) | options
