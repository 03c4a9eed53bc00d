"""Random network distillation (Burda et al., 2018): the error in imitating a fixed network.

The error is summed over features as in ML-Agents, to which users' `strength` is tuned.
"""

from torch import Tensor

from demotools.config.rewards import RndSettings
from demotools.policy.normalizer import Normalizer
from demotools.rl.batch import Batch
from demotools.rl.interfaces import RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Optimizer
from demotools.rl.rewards.networks import reward_encoder


class RndReward(RewardSignal):
    settings_type = RndSettings
    pays_for_novelty = True

    def __init__(self, settings: RndSettings, context: TrainingContext) -> None:
        super().__init__(settings, context)
        self._learning_rate = settings.learning_rate
        spec = context.policy.encoded_spec
        networks = settings.network_settings, context.settings.network_settings
        self.normalizer = Normalizer(spec, settings.network_settings.normalize)
        self.target = reward_encoder(spec, *networks).requires_grad_(False)
        self.predictor = reward_encoder(spec, *networks).to(context.policy.device)
        self.optimizer = Optimizer({"predictor": self.predictor})

    def rewards(self, batch: Batch) -> Tensor:
        inputs = self.normalizer(batch.next_observations)  # So it pays the action that got there.
        return (self.predictor(inputs) - self.target(inputs)).square().sum(dim=1)

    def update(self, batch: Batch) -> Metrics:
        self.normalizer.update(batch.next_observations)
        loss = self.rewards(batch).mean()
        self.optimizer.minimize(loss, self._learning_rate)
        return {"Losses/RND Loss": loss}
