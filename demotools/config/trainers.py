"""Each trainer's `hyperparameters`, and `behavioral_cloning`. docs/config.md explains the keys.

In each class, ML-Agents' keys come first, with its defaults. Ours follow after a blank line.
"""

from typing import Annotated, Self

from pydantic import Field, model_validator

from demotools.config.values import (
    Count,
    DemoPath,
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    Schedule,
    Settings,
)

DEFAULT_CLONING_UPDATES = 5000


class PPOSettings(Settings):
    batch_size: PositiveCount = 1024
    buffer_size: PositiveCount = 10240
    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "linear"
    beta: NonNegative = 5e-3
    beta_schedule: Schedule = "linear"
    epsilon: Positive = 0.2
    epsilon_schedule: Schedule = "linear"
    lambd: Fraction = 0.95
    num_epoch: PositiveCount = 3
    shared_critic: bool = False

    final_learning_rate: NonNegative = 1e-10
    final_beta: NonNegative = 1e-5
    final_epsilon: Positive = 0.1
    value_loss_weight: NonNegative = 0.5
    popart_rate: Fraction = 0.3
    # A pretrained policy waits for the critic, and is then released gradually.
    critic_warmup_updates: Count = 2
    critic_warmup_epochs: PositiveCount = 10
    anchor_strength: NonNegative = 0.1
    anchor_steps: Count = 50_000
    anchor_min_updates: PositiveCount = 5
    min_initial_noise: NonNegative = 0.1

    @model_validator(mode="after")
    def _follow_the_learning_rate(self) -> Self:
        for name in {"beta_schedule", "epsilon_schedule"} - self.model_fields_set:
            setattr(self, name, self.learning_rate_schedule)
        return self


class SACSettings(Settings):
    batch_size: PositiveCount = 128
    buffer_size: PositiveCount = 50000
    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "constant"
    buffer_init_steps: Count = 0
    tau: Fraction = 0.005
    steps_per_update: Positive = 1.0
    reward_signal_steps_per_update: Positive = 1.0
    save_replay_buffer: bool = False
    init_entcoef: Positive = 1.0

    final_learning_rate: NonNegative = 1e-10
    discrete_target_entropy: Fraction = 0.2
    # A reward travels back one step per 1 / tau updates. At first that must be quicker, or the
    # policy stops exploring while the values of most states are still noise.
    initial_tau: Fraction = 0.05
    initial_tau_updates: PositiveCount = 1000
    # A pretrained policy waits for the critic, and is then released gradually.
    critic_warmup_updates: Count = 500
    anchor_strength: NonNegative = 1.0
    anchor_updates: PositiveCount = 9500
    # Entropy and noise meant for exploring from nothing would drown what such a policy knows.
    pretrained_entcoef: Positive = 0.01
    min_initial_noise: NonNegative = 0.1
    max_initial_noise: Positive = 1 / 3

    @model_validator(mode="after")
    def _follow_steps_per_update(self) -> Self:
        if "reward_signal_steps_per_update" not in self.model_fields_set:
            self.reward_signal_steps_per_update = self.steps_per_update
        return self


class ResidualSettings(Settings):
    batch_size: PositiveCount = 128
    buffer_size: PositiveCount = 300_000
    learning_rate: NonNegative = 1e-3
    learning_rate_schedule: Schedule = "constant"
    buffer_init_steps: Count = 2500
    tau: Fraction = 0.01
    steps_per_update: Positive = 8.0

    final_learning_rate: NonNegative = 1e-10
    critic_learning_rate: NonNegative = 1e-3
    critic_weight_decay: NonNegative = 0.2
    critic_warmup_updates: Count = 500
    n_steps: Annotated[PositiveCount, Field(le=1000)] = 6
    policy_delay: PositiveCount = 2
    actor_tau: Fraction = 0.05
    target_noise: NonNegative = 0.2
    anchor_strength: NonNegative = 0.2
    final_anchor_strength: NonNegative = 0.005
    anchor_steps: PositiveCount = 75_000
    choice_weight: NonNegative = 1.0
    max_hold_steps: Annotated[PositiveCount, Field(le=256)] = 4
    update_interval: PositiveCount = 96
    reward_signal_interval: PositiveCount = 4


class OfflineCloningSettings(Settings):
    batch_size: PositiveCount | None = None  # None, here and below: suited to the network.
    learning_rate: Positive | None = None

    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1
    mixture: Annotated[PositiveCount, Field(le=64)] = 1
    weight_decay: NonNegative = 0.02
    warmup_fraction: Fraction = 0.0
    action_delay: Annotated[Count, Field(le=1000)] = 0
    skip_pauses: bool = False
    infer_marks: bool = False
    return_weight: Annotated[float, Field(ge=0, le=30)] = 0.0
    observation_noise: NonNegative = 0.0
    history_noise: NonNegative = 0.0
    camera_noise: NonNegative = 0.0  # At least this on a frozen camera's features,
    camera_history_noise: NonNegative = 0.0  # and this on their history.
    image_shift: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    validation_checks: PositiveCount = 50
    patience: Count = 0  # Checks without progress, after which training winds down. 0: never.
    early_stopping: bool = True
    # Later weights act better than a few validation steps can show, so they win unless their
    # error is past the best one times this ratio, plus this margin.
    overfit_ratio: Annotated[float, Field(ge=1)] = 1.05
    overfit_margin: NonNegative = 0.02
    final_phase_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.2
    final_phase_rate: Fraction = 0.3
    normalizer_weight: PositiveCount = 1_000_000
    min_action_noise: Positive = 0.01
    max_action_noise: Positive = 1 / 3


class CorrectionSettings(Settings):
    learning_rate: Positive | None = None  # None: suited to the network.


class CloningSettings(Settings):
    skips_unknown_keys = True

    demo_path: DemoPath
    steps: Count = 0
    strength: NonNegative = 1.0
    samples_per_update: Count = 0
    num_epoch: Count | None = None
    batch_size: Count | None = None

    pretrain_updates: Count = 3000


class DemoReplaySettings(Settings):
    demo_path: DemoPath
    fraction: Annotated[float, Field(ge=0, lt=1)] = 0.5  # Of each batch.


OFFLINE_TRAINERS = ("bc", "corrections")  # Their steps are gradient updates.

# Known here, and not asked of the trainers, so that checking a config needs no torch.
HYPERPARAMETERS: dict[str, type[Settings]] = {
    "ppo": PPOSettings,
    "sac": SACSettings,
    "poca": PPOSettings,
    "residual": ResidualSettings,
    "bc": OfflineCloningSettings,
    "corrections": CorrectionSettings,
}
