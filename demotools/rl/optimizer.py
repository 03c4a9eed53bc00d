"""Adam, through torch's fused kernel.

`torch.optim.Adam` imports the compiler stack, which takes longer than a small task does to learn,
and its checks take longer than the kernel.
"""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn


class Adam(nn.Module):
    """Its moments are buffers, so they are saved with whichever module holds the optimizer."""

    steps: Tensor

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        super().__init__()
        self._trained = tuple(parameter for parameter in parameters if parameter.numel())
        self._weight_decay = weight_decay
        device = self._trained[0].device if self._trained else None
        self.register_buffer("steps", torch.zeros(len(self._trained), device=device))
        self._rows = []  # The kernel's operands for each parameter.
        for index, parameter in enumerate(self._trained):
            mean, square = torch.zeros_like(parameter), torch.zeros_like(parameter)
            self.register_buffer(f"mean_{index}", mean)
            self.register_buffer(f"square_{index}", square)
            self._rows.append((parameter.detach(), mean, square, self.steps[index]))
        self._operands: dict[tuple[bool, ...], tuple[Any, ...]] = {}

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """Take one step. Parameters that `loss` does not depend on stay as they are."""
        gradients = torch.autograd.grad(loss, self._trained, allow_unused=True)
        is_used = tuple(gradient is not None for gradient in gradients)
        if is_used not in self._operands:
            columns = zip(*compress(self._rows, is_used), strict=True)
            self._operands[is_used] = self.steps.new_tensor(is_used), *columns
        increments, parameters, means, squares, steps = self._operands[is_used]
        self.steps.add_(increments)
        torch._fused_adamw_(
            parameters,
            [gradient.contiguous() for gradient in compress(gradients, is_used)],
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
