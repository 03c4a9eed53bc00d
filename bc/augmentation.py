"""Random changes to a clone's inputs, so that it copes with states near the demonstrated ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from demotools.policy.normalizer import EncoderInputs

_MIN_SHIFTED_SIDE = 32  # In a smaller image, such as a grid sensor, each pixel is a place.


class Augmentation(NamedTuple):
    observation_noise: float = 0.0  # In standard deviations of each value.
    history_noise: float = 0.0
    image_shift: float = 0.0  # As a share of the image's shorter side.

    def __call__(self, inputs: EncoderInputs[Tensor], observed: int) -> EncoderInputs[Tensor]:
        """The vector's first `observed` values are the sensors', and the rest their history."""
        vector = inputs.vector
        if self.observation_noise or self.history_noise:
            noise = torch.randn_like(vector)
            noise[:, :observed] *= self.observation_noise
            noise[:, observed:] *= self.history_noise
            vector = vector + noise
        return EncoderInputs(
            vector, [self._shifted(each) for each in inputs.images], inputs.buffers
        )

    def _shifted(self, images: Tensor) -> Tensor:
        """Each by its own offset, with the edge's pixels repeated."""
        count, _, height, width = images.shape
        most = int(self.image_shift * min(height, width))
        if not most or min(height, width) < _MIN_SHIFTED_SIDE:
            return images
        device = images.device
        rows, columns = (
            torch.randint(-most, most + 1, (count, 1), device=device)
            .add(torch.arange(side, device=device))
            .clamp(0, side - 1)
            for side in (height, width)
        )
        index = torch.arange(count, device=device)[:, None, None]
        return images.permute(0, 2, 3, 1)[index, rows[:, :, None], columns[:, None]].permute(
            0, 3, 1, 2
        )
