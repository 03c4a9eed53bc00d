"""A policy for a grown agent that acts as the earlier one did, whatever the new inputs hold."""

import logging
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from demotools.errors import DemotoolsError
from demotools.fitting import side_by_side
from demotools.policy.config import DEFAULT_ENCODER, PolicyConfig
from demotools.policy.growth.labels import Axes, Choice, Labels, SensorLabels, WeightLabels
from demotools.policy.growth.matching import (
    MismatchError,
    describe_growth,
    match_sensors,
    places_in,
    require_grown_actions,
)
from demotools.policy.policy import Policy
from demotools.policy.residual import build_policy
from demotools.spec import BehaviorSpec, SensorKind

logger = logging.getLogger(__name__)

_BUILT_IN_ENCODERS = ("default", "mlagents")
_BUILT_IN_HEADS = ("gaussian", "mixture", "keys", "chunks")
# How far a new choice's logit starts below the mean of its branch. RL must still come to try it,
# but dithering, which plays any choice that is at all likely, must not.
_SAMPLED_MARGIN, _DITHERED_MARGIN = 0.5, 12.0
# What these hold for a new row suits it. Every other new row and column starts at 0.
_KEPT_AS_BUILT = ("scale", "log_std", "cloning_log_std", "residual_scale", "unit")


def grown(policy: Policy, spec: BehaviorSpec, label: str) -> Policy:
    """`policy` itself if `spec` has gained nothing. `label` names its file."""
    try:
        require_grown_actions(policy.spec.action_spec, spec.action_spec)
        matched = match_sensors(policy.spec, spec)
        changes = list(describe_growth(policy.spec, spec, matched))
        if not changes and policy.spec.fits(spec):
            return policy
        result = _transferred(policy, spec, matched)
    except MismatchError as reason:
        raise DemotoolsError(
            f"{label} does not fit this run's agent:\n"
            f"{side_by_side(policy.spec, label, spec, 'the agent')}\n{reason} A policy can gain "
            "sensors, values and choices, but not lose them. Start a new run; `demotools edit` "
            "(--sensors, --sensor-values, --branches) fits recordings to the changed agent."
        ) from None
    logger.warning(
        f"The agent has changed since {label}: {'; '.join(changes) or 'an empty sensor'}. The "
        "policy acts as it did, and what is new starts with no effect."
    )
    return result


def _transferred(source: Policy, spec: BehaviorSpec, matched: dict[int, int]) -> Policy:
    _require_built_in_parts(source, spec, matched)
    old_specs, new_specs = source.spec.observation_specs, spec.observation_specs
    old = WeightLabels(
        source,
        {i: SensorLabels(j, places_in(old_specs[i], new_specs[j])) for i, j in matched.items()},
    )
    sensors = {j: SensorLabels(j, places_in(each, each)) for j, each in enumerate(new_specs)}
    config = _widened(source, spec)
    config.frozen_cameras = [
        each.model_copy(update={"sensor": matched[each.sensor]}) for each in config.frozen_cameras
    ]
    config = _renumbered(config, old, WeightLabels(build_policy(spec, config), sensors))
    policy = build_policy(spec, config)
    new = WeightLabels(policy, sensors)

    saved, weights = source.state_dict(), policy.state_dict()
    saved.pop("normalizer.new_count", None)  # It counted for the values of an earlier growth.
    earlier_prefixes = {prefix: old.modules.get(key) for key, prefix in new.modules.items()}
    for name, tensor in weights.items():
        earlier: str | None = name
        for prefix, was in earlier_prefixes.items():
            earlier = (
                was and was + name.removeprefix(prefix) if name.startswith(prefix) else earlier
            )
        if earlier in saved:
            _copy(saved[earlier], old.axes.get(earlier, Axes()), tensor, new.axes.get(name), name)
        elif _is_new_path_into_old_layers(name, source):
            tensor.zero_()
    _start_new_choices(policy, old, new)
    _rescale_share_of_rows(source, policy, new)
    policy.cloned_episodes, policy.unity_runtime = source.cloned_episodes, source.unity_runtime
    if spec.action_spec.continuous_size == source.spec.action_spec.continuous_size:
        policy.action_bounds = source.action_bounds
    return policy


def _require_built_in_parts(source: Policy, spec: BehaviorSpec, matched: dict[int, int]) -> None:
    config, buffers = source.config, source.spec.sensors_of(SensorKind.BUFFER)
    has_same_sensors = source.spec.observation_shapes == spec.observation_shapes and all(
        index == target for index, target in matched.items()
    )
    if config.encoder.type not in _BUILT_IN_ENCODERS and not has_same_sensors:
        raise MismatchError(f"Its encoder '{config.encoder.type}' cannot be given other inputs.")
    has_same_actions = source.spec.action_spec == spec.action_spec
    if config.action_head.type not in _BUILT_IN_HEADS and not has_same_actions:
        raise MismatchError(f"Its action head '{config.action_head.type}' cannot gain actions.")
    if buffers and len(spec.sensors_of(SensorKind.BUFFER)) > len(buffers):
        raise MismatchError("It averages over all buffers' rows, so a new buffer would change it.")


def _widened(source: Policy, spec: BehaviorSpec) -> PolicyConfig:
    """The config with what depends on the actions, and without indices into the inputs."""
    config, before = source.config, source.spec.action_spec
    head, network, residual = config.action_head, config.network, config.residual
    added = spec.action_spec.continuous_size - before.continuous_size
    if head.type == "keys" or (head.type == "chunks" and head.options["levels"]):
        level = [0.0] if head.type == "keys" else None
        head = head.with_options(levels=[*head.options["levels"], *[level] * added])
    had_goal = any(sensor.is_goal for sensor in source.spec.observation_specs)
    if config.encoder.type != DEFAULT_ENCODER.type and not had_goal:
        # ML-Agents' hypernetwork would take the place of a trained layer.
        network = network.model_copy(update={"goal_conditioning_type": "none"})
    if residual:
        trained = residual.trained_branches or list(before.discrete_branches)
        residual = residual.model_copy(update={"trained_branches": trained})
    changes = {"action_head": head, "network": network, "residual": residual}
    return config.model_copy(update=changes | {"new_values": []})


def _renumbered(config: PolicyConfig, old: WeightLabels, new: WeightLabels) -> PolicyConfig:
    place, known = {label: index for index, label in enumerate(new.vector)}, set(old.vector)
    changes: dict[str, Any] = {
        "ignored_values": [place[old.vector[index]] for index in config.ignored_values],
        "new_values": [index for label, index in place.items() if label not in known],
    }
    if linear := set(old.axes.get("head.linear_weight", Axes()).inputs or ()):
        count = 1 + max(index for index, label in enumerate(new.features) if label in linear)
        changes["action_head"] = config.action_head.with_options(linear_inputs=count)
    return config.model_copy(update=changes)


def _copy(saved: Tensor, old: Axes, target: Tensor, new: Axes | None, name: str) -> None:
    if new is None:
        if saved.shape != target.shape:
            raise MismatchError("Its network cannot be widened for the new sensors.")
        target.copy_(saved)
        return
    if name.rpartition(".")[2] not in _KEPT_AS_BUILT:
        target.zero_()
    rows = _places(old.outputs, new.outputs, len(saved))
    if saved.ndim == 1:
        target[rows] = saved
    else:
        target[rows[:, None], _places(old.inputs, new.inputs, saved.shape[1])] = saved


def _places(old: Labels | None, new: Labels | None, size: int) -> Tensor:
    if old is None or new is None:
        return torch.arange(size)
    place = {label: index for index, label in enumerate(new)}
    if not all(label in place for label in old):
        raise MismatchError("A sensor that was a goal is no longer one.")
    return torch.tensor([place[label] for label in old], dtype=torch.int64)


def _is_new_path_into_old_layers(name: str, source: Policy) -> bool:
    """A new camera's layers stay random, so that they can learn: only their way in starts at 0."""
    had_attention = getattr(source.backbone.encoder, "attention", None) is not None
    is_context = ".attention.context." in name and name.count(".layers.") == 0 and had_attention
    return is_context or ".goal.scale." in name or ".goal.shift." in name or "head.logits." in name


@torch.no_grad()
def _start_new_choices(policy: Policy, old: WeightLabels, new: WeightLabels) -> None:
    """Below the mean of its branch, a new choice is never the likeliest. A new branch plays 0."""
    weights = policy.state_dict()
    margins = {"head.output": _SAMPLED_MARGIN, "head.logits": _DITHERED_MARGIN}
    for layer, margin in (margins | {"residual.output": 0.0}).items():
        if f"{layer}.bias" not in weights or f"{layer}.bias" not in new.axes:
            continue
        labels: Labels = new.axes[f"{layer}.bias"].outputs or ()
        known: set[Hashable] = set(old.axes[f"{layer}.bias"].outputs or ())
        weight, bias = weights[f"{layer}.weight"], weights[f"{layer}.bias"]
        choices = {row: label for row, label in enumerate(labels) if isinstance(label, Choice)}
        for row, choice in choices.items():
            if choice not in known:
                others = [r for r, c in choices.items() if c.branch == choice.branch and c in known]
                if others:
                    weight[row], bias[row] = weight[others].mean(dim=0), bias[others].mean()
                bias[row] -= margin * bool(others or choice.number)


@torch.no_grad()
def _rescale_share_of_rows(source: Policy, policy: Policy, labels: WeightLabels) -> None:
    """The same entities fill a smaller share of a buffer that has gained rows."""
    before, after = (
        sum(sensor.shape[0] for sensor in each.spec.sensors_of(SensorKind.BUFFER).values())
        for each in (source, policy)
    )
    for name, tensor in policy.state_dict().items():
        inputs = labels.axes.get(name, Axes()).inputs or ()
        if before and "share of rows" in inputs:
            tensor[:, inputs.index("share of rows")] *= after / before
