"""The settings of reward signals. As in `trainers`, our own keys follow a blank line."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from demotools.config.messages import problem
from demotools.config.networks import NetworkSettings
from demotools.config.values import DemoPath, Fraction, NonNegative, PositiveCount, Settings


class RewardSettings(Settings):
    gamma: Fraction = 0.99
    strength: float = 1.0
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)


class LearnedRewardSettings(RewardSettings):
    learning_rate: NonNegative = 3e-4
    encoding_size: PositiveCount | None = None

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        if data.get("encoding_size") is not None:
            data.setdefault("network_settings", {"hidden_units": data["encoding_size"]})
        return data


class CuriositySettings(LearnedRewardSettings):
    model_units: PositiveCount = 256
    forward_loss_weight: Fraction = 0.2


class RndSettings(LearnedRewardSettings):
    learning_rate: NonNegative = 1e-4

    @model_validator(mode="after")
    def _has_a_network(self) -> Self:
        if not self.network_settings.num_layers:
            raise problem(
                "network_settings.num_layers is 0, which leaves no network to imitate. "
                "Use 1 or more."
            )
        return self


class GailSettings(LearnedRewardSettings):
    demo_path: DemoPath
    use_actions: bool = False
    use_vail: bool = False

    # A stronger penalty flattens the logit until the reward for an ending drowns it. It costs more
    # time than the rest of an update, so it is applied now and then, and so much harder.
    gradient_penalty: NonNegative = 0.1
    gradient_penalty_interval: PositiveCount = 4
    gradient_penalty_batch_size: PositiveCount = 128
    round_to_keys: bool = True
    return_weight: Annotated[NonNegative, Field(le=50)] = 0.0
    logit_window: PositiveCount = 2500
    termination_window: PositiveCount = 12_000
    ending_bonus_rate: NonNegative = 0.5
    max_ending_bonus: NonNegative = 2.0
    short_episode_steps: NonNegative = 20
    vail_size: PositiveCount = 128
    vail_information: NonNegative = 0.5
    vail_beta_rate: NonNegative = 5e-4


class ProgressSettings(RewardSettings):
    demo_path: DemoPath
    gamma: Annotated[Fraction, Field(lt=1)] = 0.99  # A good ending is paid for ever after.


REWARD_SETTINGS: dict[str, type[RewardSettings]] = {
    "extrinsic": RewardSettings,
    "gail": GailSettings,
    "progress": ProgressSettings,
    "curiosity": CuriositySettings,
    "rnd": RndSettings,
}
