"""The settings that suit each action head, adjusted to the recordings. See docs/cloning.md."""

from dataclasses import dataclass, field

import numpy as np

from bc.analysis import ActionAnalysis
from demotools.config.networks import Component, NetworkSettings, PolicySettings
from demotools.config.trainers import DEFAULT_CLONING_UPDATES, OfflineCloningSettings
from demotools.errors import DemotoolsError
from demotools.policy.encoders.vision import encoders_that_fit
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import SensorKind

CHUNK_CORRELATION = 0.6  # A chunk is as long as the actions stay this correlated.
_MAX_ACTION_STEPS = 8
_MANY_EPISODES = 100
_STEPS_PER_EPISODE = 300  # A longer episode counts as several.
_MIN_PAUSED_SHARE = 0.02
_BATCH_SIZE, _MAX_UPDATES = 256, 20_000
_IMAGE_LEARNING_RATE = 1e-3


@dataclass
class Preset:
    policy: PolicySettings
    network: NetworkSettings
    training: OfflineCloningSettings
    updates: int
    reasons: dict[str, str] = field(default_factory=dict)  # By the setting that each explains.


def plain_preset(demos: DemoDataset) -> Preset:
    """For every head that has no preset of its own."""
    images = demos.demos.spec.sensors_of(SensorKind.IMAGE).values()
    encoder = next(
        name
        for name in ("simple", "match3", "fully_connected")
        if all(name in encoders_that_fit(image.shape) for image in images)
    )
    network = NetworkSettings.model_validate({"normalize": True, "vis_encode_type": encoder})
    training = OfflineCloningSettings(image_shift=0.05 if images else 0.0)
    updates = _updates_for(demos, epochs=20, min_updates=DEFAULT_CLONING_UPDATES)
    return Preset(PolicySettings(sampled_export=False), network, training, updates)


def _updates_for(demos: DemoDataset, epochs: int, min_updates: int) -> int:
    # An image that is not frozen makes each update many times as slow.
    epochs //= 4 if demos.demos.spec.sensors_of(SensorKind.IMAGE) else 1
    return int(np.clip(epochs * len(demos.steps) // _BATCH_SIZE, min_updates, _MAX_UPDATES))


def keys_preset(analysis: ActionAnalysis, reaction_delay: int) -> Preset:
    if analysis.smooth_axes:
        raise DemotoolsError(
            f"{analysis.demos.label}: continuous action {analysis.smooth_axes[0]} takes many "
            "values, so it is no key. Use the head `chunks`."
        )
    preset = _for_people(analysis, return_weight=5.0, learning_rate=3e-3)
    preset.policy.action_head = Component(type="keys").with_options(levels=analysis.levels)
    preset.policy.encoder = Component(type="default").with_options(dropout=0.2)
    training = preset.training
    training.observation_noise, training.history_noise, training.weight_decay = 0.1, 0.1, 0.05
    # Among a camera's many features, the few that matter take longer to find.
    passes = 2 if analysis.demos.frozen_cameras else 1
    preset.updates = _updates_for(analysis.demos, epochs=40 * passes, min_updates=2000 * passes)
    # Half, since history lets the clone anticipate too, and too early is far worse than too late.
    if shift := reaction_delay // 2:
        training.action_delay = shift
        preset.reasons["action_delay"] = (
            f"Your keys follow what you saw {reaction_delay} steps before, so the agent learns to "
            f"press them {shift} steps earlier."
        )
    return preset


def needs_caution(analysis: ActionAnalysis) -> str | None:
    """Why a large network would learn these recordings by heart, if it would."""
    demos = analysis.demos
    episodes, observed = len(demos.demos.lengths), demos.observed_values
    if max(episodes, len(demos.steps) / _STEPS_PER_EPISODE) < observed:
        return f"{episodes} episodes are few for {observed} observed values"
    return "The exact moment of a tap is chance" if analysis.has_taps else None


def chunks_preset(analysis: ActionAnalysis, caution: str | None) -> Preset:
    """`caution` is the reason for a small network with noisy inputs, if that is wanted."""
    preset, demos = _for_people(analysis, return_weight=1.0, learning_rate=2e-3), analysis.demos
    steps = max(analysis.correlation_time(CHUNK_CORRELATION, _MAX_ACTION_STEPS), 1)
    # Planning anew helps where the clone knows its way, and compounds errors where it does not.
    taken = steps if caution else -(-steps // 2)
    if analysis.has_taps:  # A plan that is dropped before its taps add up leaves the agent still.
        taken += taken // 2
    head = Component(type="chunks").with_options(
        levels=analysis.levels, n_action_steps=taken, horizon=max(2 * steps, 4)
    )
    preset.reasons["n_action_steps"] = (
        f"The actions stay alike for {steps} steps, so the agent plans anew every {taken}."
    )
    if analysis.has_taps:
        head = head.with_options(squared_error=True)
        preset.reasons["squared_error"] = (
            "The actions are brief taps, so the agent learns their mean rate."
        )
    encoder = Component(type="default").with_options(residual=True, skip_connection=True)
    training = preset.training
    training.weight_decay = 0.01
    if demos.frozen_cameras:  # Their flicker from frame to frame would tell the steps apart.
        training.camera_noise, training.camera_history_noise = 0.02, 2.0
    if caution:
        head = head.with_options(candidates=1)
        preset.updates = _updates_for(demos, epochs=80, min_updates=2000)
        training.observation_noise, training.history_noise = 0.15, 1.0
        preset.reasons["observation_noise"] = (
            f"{caution}, so a small network is trained on noisy inputs."
        )
        # Under that noise, a clone of position targets asks for where it already is, and stalls.
        if (delay := 3 * steps // 4) and analysis.are_position_targets(-(-delay // 2)):
            training.action_delay = delay
            preset.reasons["action_delay"] = (
                f"The actions look like position targets, so the agent aims {delay} steps ahead."
            )
    else:
        preset.network.hidden_units, preset.network.num_layers = 256, 3
        encoder = encoder.with_options(dropout=0.1)
        # A smaller share of many episodes is enough for the verdict.
        if len(demos.demos.lengths) >= _MANY_EPISODES:
            training.validation_fraction, training.final_phase_fraction = 0.05, 0.1
        preset.updates = _updates_for(demos, epochs=80, min_updates=1000)
    preset.policy.action_head, preset.policy.encoder = head, encoder
    return preset


def _for_people(analysis: ActionAnalysis, return_weight: float, learning_rate: float) -> Preset:
    demos, preset = analysis.demos.demos, plain_preset(analysis.demos)
    preset.policy.history, training = int(demos.spec.vector_size > 0), preset.training
    has_images = demos.spec.sensors_of(SensorKind.IMAGE)
    training.learning_rate = _IMAGE_LEARNING_RATE if has_images else learning_rate
    # Held-out loss ranks these policies badly, so they never go back to earlier weights.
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
    if analysis.paused_share >= _MIN_PAUSED_SHARE:
        training.skip_pauses = True
        preset.reasons["skip_pauses"] = (
            f"{analysis.paused_share:.0%} of the steps are pauses in which nothing changes, so the "
            "agent learns to go on at once."
        )
    if analysis.demos.has_mixed_returns:
        returns, training.return_weight = analysis.demos.comparable_returns, return_weight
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
