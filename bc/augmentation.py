"""Random changes to a clone's inputs, so that it copes with states near the demonstrated ones."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demotools.config.trainers import OfflineCloningSettings
from demotools.policy.cameras import MIN_CAMERA_SIDE
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.policy import Policy


class Augmentation(NamedTuple):
    noise: Tensor | None = None  # For each of the encoder's vector inputs, in standard deviations.
    image_shift: float = 0.0  # As a share of the image's shorter side.

    @staticmethod
    def of(policy: Policy, settings: OfflineCloningSettings) -> "Augmentation":
        def row(of_vectors: float, of_cameras: float) -> list[float]:
            size = policy.spec.vector_size
            return [of_vectors] * size + [max(of_vectors, of_cameras)] * (
                policy.normalizer.size - size
            )

        noise = row(settings.observation_noise, settings.camera_noise)
        noise += row(settings.history_noise, settings.camera_history_noise) * policy.config.history
        scales = torch.tensor(noise, device=policy.device) if any(noise) else None
        return Augmentation(scales, settings.image_shift)

    def __call__(self, inputs: EncoderInputs[Tensor]) -> EncoderInputs[Tensor]:
        vector = inputs.vector
        if self.noise is not None:
            vector = vector + torch.randn_like(vector) * self.noise
        images = [shifted(each, self.image_shift) for each in inputs.images]
        return EncoderInputs(vector, images, inputs.buffers)


def shifted(images: Tensor, share: float) -> Tensor:
    """Each by its own offset of up to `share` of its side, with the edge's pixels repeated."""
    count, _, height, width = images.shape
    max_shift = int(share * min(height, width))
    if not max_shift or min(height, width) < MIN_CAMERA_SIDE:
        return images
    padded = nn.functional.pad(images, (max_shift,) * 4, mode="replicate")
    offsets = torch.randint(2 * max_shift + 1, (count, 2)).tolist()
    pairs = zip(padded, offsets, strict=True)
    return torch.stack([each[:, y : y + height, x : x + width] for each, (y, x) in pairs])
