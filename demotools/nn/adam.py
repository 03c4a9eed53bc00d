"""Adam, through torch's fused kernel.

`torch.optim.Adam` imports the compiler stack, which takes longer than a small task does to learn,
and its checks take longer than the kernel.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Adam(nn.Module):
    """Its moments are buffers, so they are saved with whichever module holds the optimizer."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        super().__init__()
        self._trained = tuple(parameter for parameter in parameters if parameter.numel())
        self._weight_decay = weight_decay
        for index, parameter in enumerate(self._trained):
            self.register_buffer(f"mean_{index}", torch.zeros_like(parameter))
            self.register_buffer(f"square_{index}", torch.zeros_like(parameter))
            self.register_buffer(f"steps_{index}", torch.zeros((), device=parameter.device))

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """Take one step. Parameters that `loss` does not depend on stay as they are."""
        gradients = torch.autograd.grad(loss, self._trained, allow_unused=True)
        state = list(self._buffers.values())
        rows = [
            (parameter, gradient.contiguous(), *state[3 * index : 3 * index + 3])
            for index, (parameter, gradient) in enumerate(
                zip(self._trained, gradients, strict=True)
            )
            if gradient is not None
        ]
        parameters, used_gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        with torch.no_grad():
            torch._foreach_add_(steps, torch.ones(()), alpha=1.0)
            torch._fused_adamw_(
                parameters,
                used_gradients,
                means,
                squares,
                [],
                steps,
                lr=learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self._weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
