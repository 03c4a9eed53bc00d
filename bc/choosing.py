"""Chooses a clone's head from its recordings, and lays the user's settings over that preset."""

import logging
from typing import Any, NamedTuple

import numpy as np

from bc.analysis import ActionAnalysis
from bc.batches import has_labels
from bc.pilot import UPDATES, Pilot, run_pilot
from bc.presets import CHUNK_CORRELATION, Preset, chunks_preset, keys_preset, plain_preset
from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import validated
from demotools.config.networks import NetworkSettings
from demotools.config.trainers import CloningSettings
from demotools.config.values import DemoPath, merged
from demotools.errors import DemotoolsError
from demotools.format.demo_file import ActionLayout
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.policy.runtime import seeded_torch
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import SensorKind
from demotools.training.builder import trainer_class

logger = logging.getLogger("demotools.clone")

Section = dict[str, Any]  # Keys of a behavior's config that the user gave.

_MIN_PILOT_UPDATES = 100
_MAX_LINEAR_INPUTS = 512
_SCRIPT_ERROR = 0.25  # As a share of the error of repeating the last action.
_SCRIPT_KEY_ERROR = 0.1  # As a share of the keys' variance.
_PERSISTENT = 0.3  # Autocorrelation of the pilot's errors.
_NOISE_KURTOSIS = 4.0
_HEADS_FOR_PEOPLE = ("keys", "chunks")


class ClonePlan(NamedTuple):
    settings: BehaviorSettings
    reasons: list[str]

    def explained(self) -> "ClonePlan":
        for reason in self.reasons:
            logger.info("%s", reason)
        return self


def plan_clone(
    demos: DemoDataset,
    path: DemoPath,
    actions: ActionLayout | None,
    given: Section,
    seed: int,
    label: str = "The clone",
) -> ClonePlan:
    preset = _chosen_preset(demos, given, seed, label)
    section = {
        "trainer_type": "bc",
        "behavioral_cloning": {"demo_path": path},
        "demo_actions": actions,
        "policy": preset.policy.model_dump(),
        "network_settings": preset.network.model_dump(),
        "hyperparameters": preset.training.model_dump(),
        "max_steps": preset.updates,
    }
    settings = validated(BehaviorSettings, merged(section, given), label)
    head, encoder = settings.policy.action_head, settings.policy.encoder
    if head and head.type == "chunks" and encoder and encoder.options.get("skip_connection"):
        inputs = demos.demos.spec.vector_size * (1 + (settings.policy.history or 0))
        default = {"linear_inputs": inputs * (inputs <= _MAX_LINEAR_INPUTS)}
        settings.policy.action_head = head.with_options(**default | head.options)
    return ClonePlan(settings, [why for key, why in preset.reasons.items() if not _has(given, key)])


def plan_clone_for_rl(
    settings: BehaviorSettings, demos: DemoDataset, seed: int, is_trial: bool
) -> ClonePlan | None:
    """None where the RL trainer does better to pretrain its own network, and train all of it.

    That is so for a demonstrator whom a Gaussian can follow, and with cameras.
    """
    cloning, head = settings.behavioral_cloning, settings.policy.action_head
    if not (cloning and cloning.strength and cloning.pretrain_updates):
        return None
    is_required = trainer_class(settings).needs_trained_policy or bool(settings.policy.residual)
    is_required |= bool(head and head.type in _HEADS_FOR_PEOPLE)
    has_cameras = demos.demos.spec.sensors_of(SensorKind.IMAGE)
    if not is_required and (head or has_cameras or not has_labels(demos)):
        return None
    # The sizes in `network_settings` are left to the residual actor and the critic.
    for_sensors = {"memory", "goal_conditioning_type", "vis_encode_type"}
    given: Section = {
        "policy": settings.policy.model_dump(exclude_none=True, exclude={"residual"}),
        "network_settings": settings.network_settings.model_dump(
            include=for_sensors, exclude_defaults=True
        ),
    }
    if (
        is_trial
        or cloning.pretrain_updates != CloningSettings.model_fields["pretrain_updates"].default
    ):
        given["max_steps"] = 0 if is_trial else cloning.pretrain_updates
    plan = plan_clone(demos, cloning.demo_path, settings.demo_actions, given, seed)
    return plan.explained() if is_required or plan.settings.policy.action_head else None


def _chosen_preset(demos: DemoDataset, given: Section, seed: int, label: str) -> Preset:
    analysis, pilot, reasons = ActionAnalysis(demos), None, {}
    preset, head = plain_preset(demos.demos.spec), _given_head(given)
    if head == "chunks" and not analysis.smooth_axes:  # It needs an axis to plan.
        analysis = ActionAnalysis(demos, finds_keys=False)
    updates = given.get("max_steps", UPDATES)
    if (head is None and updates >= _MIN_PILOT_UPDATES) or head == "keys":
        network = merged(preset.network.model_dump(), given.get("network_settings", {}))
        with seeded_torch(seed):
            try:
                rng = np.random.default_rng(seed)
                pilot = run_pilot(analysis, NetworkSettings.model_validate(network), updates, rng)
            except ImageTooSmallError as error:
                raise DemotoolsError(f"{label}: {error}") from None
    if head is None and pilot:
        head, reasons["action_head"] = _choose_head(analysis, pilot)
    if head == "keys":
        errors = pilot and pilot.keys
        # A pilot that sees the last keys makes no lasting errors, however late the person was.
        is_late = errors and (analysis.copies_of_last_keys or errors.autocorrelation > _PERSISTENT)
        delay = analysis.reaction_delay(np.random.default_rng(seed)) if is_late else 0
        preset = keys_preset(analysis, delay)
    elif head == "chunks":
        preset = chunks_preset(analysis)
    preset.reasons = reasons | preset.reasons
    return preset


def _given_head(given: Section) -> str | None:
    components = given.get("hyperparameters", {}).get("mixture")
    by_components = components and ("mixture" if components > 1 else "gaussian")
    return given["policy"].get("action_head", {}).get("type", by_components)


def _choose_head(analysis: ActionAnalysis, pilot: Pilot) -> tuple[str, str]:
    smooth, keys = pilot.smooth, pilot.keys
    if smooth and smooth.beside_repeating > _SCRIPT_ERROR:
        is_erratic = not analysis.correlation_time(CHUNK_CORRELATION, 1)
        is_noise = is_erratic or smooth.kurtosis < _NOISE_KURTOSIS
        if smooth.autocorrelation > _PERSISTENT or not is_noise:
            return "chunks", (
                "Head `chunks`: the same situation is handled in several ways, as by a person, so "
                "the agent picks one way and follows it for some steps."
            )
        if not (keys and keys.autocorrelation > _PERSISTENT):
            return (
                "gaussian",
                "Head `gaussian`: the actions have noise, which the agent averages out.",
            )
    is_uncertain = keys and (keys.unexplained > _SCRIPT_KEY_ERROR or analysis.copies_of_last_keys)
    if keys and is_uncertain and keys.beside_repeating > _SCRIPT_ERROR:
        head = "chunks" if analysis.smooth_axes else "keys"
        return head, (
            f"Head `{head}`: this looks like keyboard play, so the agent learns how often you hold "
            "each key."
        )
    return "gaussian", "Head `gaussian`: the observations determine the actions, as for a script."


def _has(section: Section, key: str) -> bool:
    return key in section or any(
        _has(part, key) for part in section.values() if isinstance(part, dict)
    )
