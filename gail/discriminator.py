"""The network that tells demonstrated steps from the policy's."""

import torch
from torch import Tensor, nn

from demotools.policy.encoders.base import ObservationEncoder
from demotools.policy.layers import MLP, linear
from demotools.policy.normalizer import EncoderInputs


class Bottleneck(nn.Module):
    """VAIL: a noisy code, with a multiplier `beta` that holds its information to a limit."""

    beta: Tensor

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.mean = linear(inputs, size, gain=0.1)
        self.log_std = nn.Parameter(torch.zeros(size))
        self.register_buffer("beta", torch.zeros(()))

    def sample(self, code: Tensor) -> Tensor:
        return code + self.log_std.exp() * torch.randn_like(code)

    def kl(self, code: Tensor) -> Tensor:
        """The mean KL divergence of the samples' distribution from a unit Gaussian."""
        variance = (2 * self.log_std).exp()
        return 0.5 * (code.square() + variance - 2 * self.log_std - 1).sum(dim=1).mean()


class Discriminator(nn.Module):
    """Gives the logit of "demonstrated"."""

    def __init__(self, encoder: ObservationEncoder, bottleneck_size: int | None) -> None:
        super().__init__()
        self.encoder, size = encoder, encoder.output_size
        for part in encoder.modules():
            if isinstance(part, MLP):
                part.may_train_in_bfloat16 = True
        self.bottleneck = Bottleneck(size, bottleneck_size) if bottleneck_size else None
        self.head = linear(bottleneck_size or size, 1, gain=0.2)

    def code(self, inputs: EncoderInputs[Tensor]) -> Tensor:
        features = self.encoder(inputs)
        return self.bottleneck.mean(features) if self.bottleneck else features

    def forward(self, inputs: EncoderInputs[Tensor]) -> Tensor:
        return self.head(self.code(inputs))[:, 0]
