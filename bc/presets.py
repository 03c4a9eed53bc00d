"""The settings that suit each action head, adjusted to the recordings. See docs/cloning.md."""

from dataclasses import dataclass, field

import numpy as np

from bc.analysis import ActionAnalysis
from demotools.config.networks import Component, NetworkSettings, PolicySettings
from demotools.config.trainers import DEFAULT_CLONING_UPDATES, OfflineCloningSettings
from demotools.errors import DemotoolsError
from demotools.policy.encoders.vision import encoders_that_fit
from demotools.spec import BehaviorSpec, SensorKind

CHUNK_CORRELATION = 0.6  # A chunk is as long as the actions stay this correlated.
_MAX_ACTION_STEPS = 8
_POSITION_CONTROL = 0.5  # The share of the actions' variance that is explained linearly.
_MANY_EPISODES = 100
_STEPS_PER_EPISODE = 300  # A longer episode counts as several.
_CHUNK_EPOCHS, _CHUNK_UPDATES, _BATCH_SIZE = 80, (1000, 4800), 256
_CAMERA_LEARNING_RATE, _CAMERA_UPDATES = 1e-3, 2000


@dataclass
class Preset:
    policy: PolicySettings
    network: NetworkSettings
    training: OfflineCloningSettings
    updates: int = DEFAULT_CLONING_UPDATES
    reasons: dict[str, str] = field(default_factory=dict)  # By the setting that each explains.


def plain_preset(spec: BehaviorSpec) -> Preset:
    """For every head that has no preset of its own."""
    images = spec.sensors_of(SensorKind.IMAGE).values()
    encoder = next(
        name
        for name in ("simple", "match3", "fully_connected")
        if all(name in encoders_that_fit(image.shape) for image in images)
    )
    network = NetworkSettings.model_validate({"normalize": True, "vis_encode_type": encoder})
    training = OfflineCloningSettings(image_shift=0.05 if images else 0.0)
    return Preset(PolicySettings(sampled_export=False), network, training)


def keys_preset(analysis: ActionAnalysis, reaction_delay: int) -> Preset:
    if analysis.smooth_axes:
        raise DemotoolsError(
            f"{analysis.demos.label}: continuous action {analysis.smooth_axes[0]} takes many "
            "values, so it is no key. Use the head `chunks`."
        )
    preset = _for_people(analysis, return_weight=5.0)
    preset.policy.action_head = Component(type="keys").with_options(levels=analysis.levels)
    preset.policy.encoder = Component(type="default").with_options(dropout=0.2)
    training, preset.updates = preset.training, 2000
    training.observation_noise = training.history_noise = 0.1
    training.learning_rate, training.weight_decay = 3e-3, 0.05
    # Half, since history lets the clone anticipate too, and too early is far worse than too late.
    if shift := reaction_delay // 2:
        training.action_delay = shift
        preset.reasons["action_delay"] = (
            f"Your keys follow what you saw {reaction_delay} steps before, so the agent learns to "
            f"press them {shift} steps earlier."
        )
    return _limited_for_cameras(preset, analysis)


def chunks_preset(analysis: ActionAnalysis) -> Preset:
    preset, demos = _for_people(analysis, return_weight=1.0), analysis.demos
    observed, episodes = demos.demos.spec.vector_size, len(demos.demos.lengths)
    steps = max(analysis.correlation_time(CHUNK_CORRELATION, _MAX_ACTION_STEPS), 1)
    is_scarce = max(episodes, len(demos.steps) / _STEPS_PER_EPISODE) < observed
    # Planning anew helps where the clone knows its way, and compounds errors where it does not.
    taken = steps if is_scarce else -(-steps // 2)
    head = Component(type="chunks").with_options(
        levels=analysis.levels, n_action_steps=taken, horizon=max(2 * steps, 4)
    )
    preset.reasons["n_action_steps"] = (
        f"The actions stay alike for {steps} steps, so the agent plans anew every {taken}."
    )
    encoder = Component(type="default").with_options(residual=True, skip_connection=True)
    training = preset.training
    training.learning_rate, training.weight_decay = 2e-3, 0.01
    if is_scarce:
        head, preset.updates = head.with_options(candidates=1), 2000
        training.observation_noise, training.history_noise = 0.3, 1.0
        preset.reasons["observation_noise"] = (
            f"{episodes} episodes are few for {observed} observed values, so a small network "
            "is trained on noisy inputs."
        )
        # Under that noise, a clone of position targets asks for where it already is, and stalls.
        if (delay := 3 * steps // 4) and analysis.linear_share() > _POSITION_CONTROL:
            training.action_delay = delay
            preset.reasons["action_delay"] = (
                f"The actions look like position targets, so the agent aims {delay} steps ahead."
            )
    else:
        preset.network.hidden_units, preset.network.num_layers = 256, 3
        encoder = encoder.with_options(dropout=0.1)
        if episodes >= _MANY_EPISODES:  # A smaller share of them is enough for the verdict.
            training.validation_fraction, training.final_phase_fraction = 0.05, 0.1
        updates = _CHUNK_EPOCHS * len(demos.steps) // _BATCH_SIZE
        preset.updates = int(np.clip(updates, *_CHUNK_UPDATES))
    preset.policy.action_head, preset.policy.encoder = head, encoder
    return _limited_for_cameras(preset, analysis)


def _for_people(analysis: ActionAnalysis, return_weight: float) -> Preset:
    demos = analysis.demos.demos
    preset = plain_preset(demos.spec)
    preset.policy.history, training = int(demos.spec.vector_size > 0), preset.training
    # Held-out loss ranks these policies badly, so they never stop early.
    training.early_stopping, training.validation_checks, training.warmup_fraction = False, 10, 0.03
    keys = [
        f"Action {axis} is only ever {' or '.join(f'{level:g}' for level in levels)}"
        for axis, levels in enumerate(analysis.levels)
        if levels
    ]
    if keys:
        preset.reasons["levels"] = " ".join(
            f"{key}, so it is treated as a key." for key in keys[:4]
        )
    if analysis.demos.has_mixed_returns:
        returns, training.return_weight = demos.returns[np.isfinite(demos.returns)], return_weight
        preset.reasons["return_weight"] = (
            f"Better episodes count for more: returns range from {returns.min():.4g} to "
            f"{returns.max():.4g}."
        )
    if copies := analysis.copies_of_last_keys:
        preset.policy.ignored_values = copies
        preset.reasons["ignored_values"] = (
            f"The agent ignores the observed values {copies}, which repeat the last key: a clone "
            "that sees its own action learns to hold it."
        )
    return preset


def _limited_for_cameras(preset: Preset, analysis: ActionAnalysis) -> Preset:
    if analysis.demos.demos.spec.sensors_of(SensorKind.IMAGE):
        preset.updates = min(preset.updates, _CAMERA_UPDATES)
        preset.training.learning_rate = _CAMERA_LEARNING_RATE
    return preset
