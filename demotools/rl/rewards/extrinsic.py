"""The environment's own reward."""

from torch import Tensor

from demotools.rl.batch import Batch
from demotools.rl.interfaces import RewardSignal


class ExtrinsicReward(RewardSignal):
    def rewards(self, batch: Batch) -> Tensor:
        return batch.rewards
