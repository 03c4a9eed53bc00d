"""Chooses a clone's head from its recordings, and lays the user's settings over that preset."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bc.analysis import ActionAnalysis
from bc.batches import has_labels
from bc.camera_stage import choose_cameras, train_cameras
from bc.pilot import UPDATES, Pilot, Residuals, run_pilot
from bc.presets import (
    CHUNK_CORRELATION,
    Preset,
    chunks_preset,
    keys_preset,
    needs_caution,
    plain_preset,
)
from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import validated
from demotools.config.networks import FrozenCamera, NetworkSettings
from demotools.config.trainers import CloningSettings
from demotools.config.values import DemoPath, merged
from demotools.errors import DemotoolsError
from demotools.format.demo_file import ActionLayout
from demotools.policy.cameras import FrozenCameras, cameras_of
from demotools.policy.config import DEFAULT_ENCODER
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.policy.runtime import seeded_torch
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import SensorKind
from demotools.training.builder import trainer_class

logger = logging.getLogger("demotools.clone")

Section = dict[str, Any]  # Keys of a behavior's config that the user gave.

MIN_PILOT_UPDATES = 100
_PATIENCE = 3
_MAX_LINEAR_INPUTS = 512
_SCRIPT_ERROR = 0.25  # As a share of the error of repeating the last action.
_SCRIPT_KEY_ERROR = 0.1  # As a share of the keys' variance.
_PERSISTENT = 0.3  # Autocorrelation of the pilot's errors.
_NOISE_KURTOSIS = 4.0
_HEADS_FOR_PEOPLE = ("keys", "chunks")


@dataclass(frozen=True)
class ClonePlan:
    settings: BehaviorSettings
    reasons: list[str]
    cameras: FrozenCameras  # Trained. There may be none.

    def explained(self) -> "ClonePlan":
        for reason in self.reasons:
            logger.info("%s", reason)
        return self


class ClonePlanner:
    """Runs the encoder stage and measures the recordings, once for any number of plans."""

    def __init__(
        self,
        demos: DemoDataset,
        path: DemoPath,
        actions: ActionLayout | None,
        given: Section,
        seed: int,
        label: str = "The clone",
        deadline: float = math.inf,
    ) -> None:
        """`deadline`, on the clock of `time.monotonic`, limits the encoder stage."""
        self.given, self._recorded, self._seed, self._label = given, demos, seed, label
        self._source = {"behavioral_cloning": {"demo_path": path}, "demo_actions": actions}
        self._updates = given.get("max_steps", math.inf)
        self._camera_reasons: list[str] = []
        self._cameras = FrozenCameras(demos.demos.spec, [])
        try:
            self._cameras = self._encoder_stage(deadline)
            self.analysis = ActionAnalysis(demos.encoded(self._cameras))
            self.preset = self._preset_by_rules()
        except ImageTooSmallError as error:
            raise DemotoolsError(f"{label}: {error}") from None

    def _encoder_stage(self, deadline: float) -> FrozenCameras:
        policy, demos = self.given["policy"], self._recorded
        if (named := policy.get("frozen_cameras")) is not None:
            return train_cameras(demos, [FrozenCamera(**each) for each in named], self._seed)
        has_default_encoder = policy.get("encoder", {}).get("type") in (None, DEFAULT_ENCODER.type)
        is_trained_end_to_end = self._trains_cnn(given_head(self.given) or "keys")
        if not (cameras_of(demos.demos.spec) and has_default_encoder) or is_trained_end_to_end:
            return self._cameras
        cnn = self.given.get("network_settings", {}).get("vis_encode_type", "simple")
        cameras, reason = choose_cameras(demos, cnn, self._seed, self._updates, deadline)
        self._camera_reasons.append(reason)
        return cameras

    def _trains_cnn(self, head: str) -> bool:
        """RL can train on all of such a clone, so it keeps the CNN that the user's config names."""
        is_named = "vis_encode_type" in self.given.get("network_settings", {})
        return is_named and head not in _HEADS_FOR_PEOPLE

    @cached_property
    def _pilot(self) -> Pilot:
        network = plain_preset(self.analysis.demos).network.model_dump()
        network = merged(network, self.given.get("network_settings", {}))
        with seeded_torch(self._seed):
            rng, updates = np.random.default_rng(self._seed), min(self._updates, UPDATES)
            settings = NetworkSettings.model_validate(network)
            return run_pilot(self.analysis, settings, updates, rng, self._is_scripted)

    def _is_scripted(self, pilot: Pilot) -> bool:
        """A head that the user named needs the finished pilot's errors, however small."""
        is_open = _is_varied(pilot.smooth) or _are_uncertain(self.analysis, pilot.keys)
        return not (is_open or given_head(self.given))

    def _preset_by_rules(self) -> Preset:
        head, reasons = given_head(self.given), {}
        if head is None and self._updates >= MIN_PILOT_UPDATES:
            head, reasons["action_head"] = _choose_head(self.analysis, self._pilot)
        preset = self.preset_for(head)
        preset.reasons = reasons | preset.reasons
        return preset

    def preset_for(self, head: str | None) -> Preset:
        analysis = self.analysis
        if head == "keys":
            errors = self._pilot.keys
            # A pilot that sees the last keys makes no lasting errors, however late the person was.
            if errors and (analysis.copies_of_last_keys or errors.autocorrelation > _PERSISTENT):
                return keys_preset(
                    analysis, analysis.reaction_delay(np.random.default_rng(self._seed))
                )
            return keys_preset(analysis, 0)
        if head == "chunks":
            if not analysis.smooth_axes:  # It needs an axis to plan.
                analysis = ActionAnalysis(analysis.demos, finds_keys=False)
            return chunks_preset(analysis, needs_caution(analysis))
        return plain_preset(self._recorded if self._trains_cnn("gaussian") else analysis.demos)

    def plan(self, preset: Preset | None = None) -> ClonePlan:
        """The user's settings over `preset`, which by default is the one that the rules choose."""
        preset, cameras, reasons = preset or self.preset, self._cameras, self._camera_reasons
        head = preset.policy.action_head
        if reasons and self._trains_cnn(head.type if head else "gaussian"):
            cameras, reasons = FrozenCameras(self._recorded.demos.spec, []), []
        frozen = [each.model_dump() for each in cameras.settings]
        section = self._source | {
            "trainer_type": "bc",
            "policy": preset.policy.model_dump() | {"frozen_cameras": frozen or None},
            "network_settings": preset.network.model_dump(),
            "hyperparameters": preset.training.model_dump(),
            "max_steps": preset.updates,
        }
        if "max_steps" not in self.given:
            section = merged(section, {"hyperparameters": {"patience": _PATIENCE}})
        if self.given.get("network_settings", {}).get("memory"):  # An LSTM can time a pause.
            section = merged(section, {"hyperparameters": {"skip_pauses": False}})
            preset.reasons.pop("skip_pauses", None)
        settings = validated(BehaviorSettings, merged(section, self.given), self._label)
        head, encoder = settings.policy.action_head, settings.policy.encoder
        if head and head.type == "chunks" and encoder and encoder.options.get("skip_connection"):
            inputs = cameras.encoded_spec.vector_size * (1 + (settings.policy.history or 0))
            default = {"linear_inputs": inputs * (inputs <= _MAX_LINEAR_INPUTS)}
            settings.policy.action_head = head.with_options(**default | head.options)
        chosen = [why for key, why in preset.reasons.items() if not _has(self.given, key)]
        return ClonePlan(settings, reasons + chosen, cameras)


def plan_clone_for_rl(
    settings: BehaviorSettings, demos: DemoDataset, seed: int, is_trial: bool
) -> ClonePlan | None:
    """None where the RL trainer does better to pretrain its own network, and train all of it.

    That is so for a demonstrator whom a Gaussian can follow, and with images too small to freeze.
    """
    cloning, head = settings.behavioral_cloning, settings.policy.action_head
    if not (cloning and cloning.strength and cloning.pretrain_updates):
        return None
    is_required = trainer_class(settings).needs_trained_policy or bool(settings.policy.residual)
    is_required |= bool(head and head.type in _HEADS_FOR_PEOPLE)
    spec = demos.demos.spec
    is_required |= bool(settings.policy.frozen_cameras)
    is_required |= bool("progress" in settings.reward_signals and cameras_of(spec))
    has_grids = spec.sensors_of(SensorKind.IMAGE).keys() - cameras_of(spec).keys()
    if not is_required and (head or has_grids or not has_labels(demos)):
        return None
    # The sizes in `network_settings` are left to the residual actor and the critic.
    for_sensors = {"memory", "goal_conditioning_type", "vis_encode_type"}
    given: Section = {
        "policy": settings.policy.model_dump(exclude_none=True, exclude={"residual"}),
        "network_settings": settings.network_settings.model_dump(
            include=for_sensors, exclude_defaults=True
        ),
    }
    if "progress" in settings.reward_signals:
        demos.require_sure_goals()
        given["hyperparameters"] = {"infer_marks": True}
    if (
        is_trial
        or cloning.pretrain_updates != CloningSettings.model_fields["pretrain_updates"].default
    ):
        given["max_steps"] = 0 if is_trial else cloning.pretrain_updates
    plan = ClonePlanner(demos, cloning.demo_path, settings.demo_actions, given, seed).plan()
    return plan.explained() if is_required or plan.settings.policy.action_head else None


def given_head(given: Section) -> str | None:
    components = given.get("hyperparameters", {}).get("mixture")
    by_components = components and ("mixture" if components > 1 else "gaussian")
    return given["policy"].get("action_head", {}).get("type", by_components)


def _is_varied(errors: Residuals | None) -> bool:
    return bool(errors and errors.beside_repeating > _SCRIPT_ERROR)


def _are_uncertain(analysis: ActionAnalysis, keys: Residuals | None) -> bool:
    is_unexplained = keys and (keys.unexplained > _SCRIPT_KEY_ERROR or analysis.copies_of_last_keys)
    return bool(is_unexplained) and _is_varied(keys)


def _choose_head(analysis: ActionAnalysis, pilot: Pilot) -> tuple[str, str]:
    smooth, keys = pilot.smooth, pilot.keys
    if smooth and _is_varied(smooth):
        is_erratic = not (analysis.has_taps or analysis.correlation_time(CHUNK_CORRELATION, 1))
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
    if _are_uncertain(analysis, keys):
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
