"""The policy in a checkpoint of version 1, restated as a policy file of version 1."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from demotools.policy.archive import POLICY_FORMAT

Item = TypeVar("Item")
Renames = Iterable[tuple[str, str]]  # Patterns and their replacements, applied in order.

_ENCODER_RENAMES = [(r"^layers\.", "mlp."), (r"^goal\.layers\.", "goal.mlp.")]
_POLICY_RENAMES = [
    (r"^inputs\.", "normalizer."),
    (r"^head\.", "head.output."),
    (r"^log_std", "head.log_std"),
    (r"^mixture\.log_spread", "head.cloning_log_std"),
    (r"^mixture\.weights\.", "head.component_logits."),
    (r"^mixture\.", "head."),
]


def _renamed(name: str, renames: Renames) -> str:
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


def encoder_name(name: str) -> str:
    return _renamed(name, _ENCODER_RENAMES)


def backbone_name(name: str) -> str:
    return name if name.startswith("memory.") else f"encoder.{encoder_name(name)}"


def policy_name(name: str) -> str:
    if name.startswith("body."):
        return f"backbone.{backbone_name(name.removeprefix('body.'))}"
    return _renamed(name, _POLICY_RENAMES)


def policy_weights(weights: Mapping[str, Item]) -> dict[str, Item]:
    return {policy_name(name): value for name, value in weights.items()}


def _under(prefix: str, state: Mapping[str, Item]) -> dict[str, Item]:
    return {name[len(prefix) :]: state[name] for name in state if name.startswith(prefix)}


def policy_of_checkpoint_1(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    old = checkpoint["architecture"]
    head = {"type": "gaussian", "squash": old["squash"], "mean_squash": old["learned_squash"]}
    if old["mixture"] > 1:
        head = {"type": "mixture", "components": old["mixture"]}
    return {key: checkpoint[key] for key in ("behavior", "trainer_type", "spec")} | {
        "format": POLICY_FORMAT,
        "version": 1,
        "config": {"network": old["network"], "action_head": head},
        "action_bounds": None,
        "cloned_episodes": None,
        "weights": policy_weights(_under("policy.", checkpoint["state"])),
    }
