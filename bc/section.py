"""A clone's whole config section: the plan for its recordings, under what the user gave."""

import logging
from typing import Any, NamedTuple

import numpy as np

from bc.analysis import ActionAnalysis
from bc.pilot import UPDATES, Pilot, run_pilot
from bc.planning import Plan, plan_clone
from demotools.config.networks import NetworkSettings
from demotools.config.values import DemoPath
from demotools.errors import DemotoolsError
from demotools.format.demo_file import ActionLayout
from demotools.policy.encoders.vision import ImageTooSmallError, encoders_that_fit
from demotools.policy.runtime import seeded_torch
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import BehaviorSpec, SensorKind

logger = logging.getLogger("demotools.clone")

Section = dict[str, Any]

_LEAST_PILOT_UPDATES = 100
_MOST_LINEAR_INPUTS = 512
_CAMERA_LEARNING_RATE, _CAMERA_UPDATES = 1e-3, 2000


class PlannedSection(NamedTuple):
    section: Section
    reasons: list[str]

    def explain(self) -> None:
        for reason in self.reasons:
            logger.info("%s", reason)


def plan_section(
    demos: DemoDataset,
    path: DemoPath,
    actions: ActionLayout | None,
    given: Section,
    seed: int,
    label: str,
) -> PlannedSection:
    spec = demos.demos.spec
    base: Section = {
        "trainer_type": "bc",
        "network_settings": {"normalize": True, "vis_encode_type": _encoder_for(spec)},
        "behavioral_cloning": {"demo_path": path},
        "demo_actions": actions,
    }
    analysis, head, pilot = ActionAnalysis(demos), _chosen_head(given), None
    if head == "chunks" and not analysis.smooth_axes:  # It needs an axis to plan.
        analysis = ActionAnalysis(demos, finds_keys=False)
    updates = given.get("max_steps", UPDATES)
    if (head is None and updates >= _LEAST_PILOT_UPDATES) or head == "keys":
        network = merged(base["network_settings"], given.get("network_settings", {}))
        pilot = _pilot(analysis, NetworkSettings.model_validate(network), updates, seed, label)
    plan = plan_clone(analysis, pilot, head, np.random.default_rng(seed))
    section = _resolved(base, plan, given, spec)
    return PlannedSection(
        section, [why for key, why in plan.reasons.items() if not _is_given(key, given)]
    )


def _pilot(
    analysis: ActionAnalysis, network: NetworkSettings, updates: int, seed: int, label: str
) -> Pilot:
    with seeded_torch(seed):
        try:
            return run_pilot(analysis, network, updates, np.random.default_rng(seed))
        except ImageTooSmallError as error:
            raise DemotoolsError(f"{label}: {error}") from None


def _chosen_head(given: Section) -> str | None:
    if mixture := given["hyperparameters"].get("mixture"):
        return (
            given["policy"]
            .get("action_head", {})
            .get("type", "mixture" if mixture > 1 else "gaussian")
        )
    return given["policy"].get("action_head", {}).get("type")


def _resolved(base: Section, plan: Plan, given: Section, spec: BehaviorSpec) -> Section:
    """What the user gave lies over the plan."""
    planned: Section = {
        key: getattr(plan, key) for key in ("policy", "network_settings", "hyperparameters")
    }
    if plan.max_steps:
        planned["max_steps"] = plan.max_steps
        if spec.sensors_of(SensorKind.IMAGE):
            planned["max_steps"] = min(plan.max_steps, _CAMERA_UPDATES)
            plan.hyperparameters["learning_rate"] = _CAMERA_LEARNING_RATE
    section = merged(merged(base, planned), given)
    policy = section["policy"]
    if policy.get("action_head", {}).get("type") == "chunks" and policy["encoder"].get(
        "skip_connection"
    ):
        inputs = spec.vector_size * (1 + policy["history"])
        policy["action_head"].setdefault("linear_inputs", inputs * (inputs <= _MOST_LINEAR_INPUTS))
    return section


def merged(under: Section, over: Section) -> Section:
    """A component of another type replaces the one under it whole, since its options differ."""
    both = under | over
    for key in under.keys() & over.keys():
        low, high = under[key], over[key]
        if (
            isinstance(low, dict)
            and isinstance(high, dict)
            and high.get("type") in (None, low.get("type"))
        ):
            both[key] = merged(low, high)
    return both


def _is_given(key: str, section: Section) -> bool:
    return key in section or any(
        _is_given(key, own) for own in section.values() if isinstance(own, dict)
    )


def _encoder_for(spec: BehaviorSpec) -> str:
    images = spec.sensors_of(SensorKind.IMAGE).values()
    return next(
        name
        for name in ("simple", "match3", "fully_connected")
        if all(name in encoders_that_fit(image.shape) for image in images)
    )
