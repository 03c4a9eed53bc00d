"""How near a state is to the recorded ones. It scores agents that have no reward and no goal."""

import numpy as np
import torch
from torch import Tensor, nn

from demotools.data.assessment.failures import failed_takes
from demotools.rl.batch import flattened
from demotools.rl.demonstrations import DemoDataset

_LANDMARKS, _MIN_DISTANCE = 1024, 0.1


class Likeness(nn.Module):
    """An `ArrivalJudge` with no goal. A step is worth 1 within the recorded states' spacing."""

    mean: Tensor
    scale: Tensor
    landmarks: Tensor

    def __init__(self, demos: DemoDataset) -> None:
        super().__init__()
        is_good = ~failed_takes(demos.demos)[demos.episode_of_step[demos.steps]]
        steps = demos.steps[is_good] if is_good.any() else demos.steps
        self.usual_steps = float(np.median(demos.demos.lengths[demos.episode_of_step[steps]]))
        chosen = np.sort(np.random.default_rng(0).permutation(steps)[:_LANDMARKS])
        values = flattened(list(map(torch.from_numpy, demos.sensors(chosen)))).nan_to_num()
        spread = values.std(dim=0, correction=0)
        self.register_buffer("mean", values.mean(dim=0))
        self.register_buffer("scale", torch.where(spread > 1e-6, 1 / spread, 1))
        self.register_buffer("landmarks", (values - self.mean) * self.scale)
        distances = torch.cdist(self.landmarks, self.landmarks).fill_diagonal_(torch.inf)
        spacing = distances.amin(dim=1).nan_to_num(posinf=0).quantile(0.9)
        self._spacing = max(float(spacing), _MIN_DISTANCE)

    def arrivals(self, sensors: list[Tensor], terminated: Tensor) -> tuple[Tensor, Tensor]:
        states = (flattened(sensors).nan_to_num() - self.mean) * self.scale
        distances = torch.cdist(states, self.landmarks).amin(dim=1)
        return torch.zeros_like(terminated), self._spacing / distances.clamp_min(self._spacing)
