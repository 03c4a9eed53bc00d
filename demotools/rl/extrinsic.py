"""The environment's own reward."""

from torch import Tensor, nn

from demotools.config.behavior import RewardSettings
from demotools.rl.batch import Batch
from demotools.rl.interfaces import TrainingContext
from demotools.rl.metrics import Figures


class ExtrinsicReward(nn.Module):
    def __init__(self, settings: RewardSettings, context: TrainingContext) -> None:
        super().__init__()

    def rewards(self, batch: Batch) -> Tensor:
        return batch.rewards

    def update(self, batch: Batch) -> Figures:
        return {}
