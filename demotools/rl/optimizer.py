"""torch's AdamW, as a module, so that its state is saved with whichever module holds it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

State = dict[str, dict[str, Tensor]]  # By parameter name.
Gradients = dict[Tensor, Tensor]  # By parameter.


class Optimizer(nn.Module):
    """It calls the functional form, since the class costs more than a small network's step."""

    def __init__(self, trained: Mapping[str, nn.Module | Tensor], weight_decay: float = 0) -> None:
        """`trained` must already be on its device."""
        super().__init__()
        named: dict[str, Tensor] = {}
        for name, part in trained.items():
            named |= dict(
                part.named_parameters(name) if isinstance(part, nn.Module) else [(name, part)]
            )
        self._trained = {name: p for name, p in named.items() if p.numel() and p.requires_grad}
        self._weight_decay = weight_decay
        self._state: State = {}

    def gradients(self, loss: Tensor) -> Gradients:
        parameters = list(self._trained.values())
        found = zip(
            parameters, torch.autograd.grad(loss, parameters, allow_unused=True), strict=True
        )
        return {parameter: gradient for parameter, gradient in found if gradient is not None}

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """Take one step. Parameters that `loss` does not depend on stay as they are."""
        self.step(self.gradients(loss), learning_rate)

    @torch.no_grad()
    def step(self, gradients: Gradients, learning_rate: float) -> None:
        rows = []
        for name, parameter in self._trained.items():
            if (gradient := gradients.get(parameter)) is not None:
                state = self._state.get(name) or self._state.setdefault(name, _blank(parameter))
                rows.append((parameter, _laid_out_like(parameter, gradient), *state.values()))
        parameters, ordered_gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adamw(
            parameters,
            ordered_gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def get_extra_state(self) -> State:
        return {name: dict(self._state[name]) for name in self._trained if name in self._state}

    def set_extra_state(self, state: State) -> None:
        loaded = {name: _blank(each) for name, each in self._trained.items() if name in state}
        for name, moments in state.items():
            expected = {key: value.shape for key, value in loaded.get(name, {}).items()}
            if not expected or {key: value.shape for key, value in moments.items()} != expected:
                raise RuntimeError(f"The optimizer's state does not fit the parameter {name}.")
            for key, value in moments.items():
                loaded[name][key].copy_(value)
        self._state = loaded


def _blank(parameter: Tensor) -> dict[str, Tensor]:
    step = torch.zeros((), device=parameter.device)
    means, squares = torch.zeros_like(parameter), torch.zeros_like(parameter)
    return {"exp_avg": means, "exp_avg_sq": squares, "step": step}


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernel takes its operands' sizes and types on trust."""
    if gradient.stride() == parameter.stride() and gradient.dtype is parameter.dtype:
        return gradient
    return torch.empty_like(parameter).copy_(gradient)


class MovingAverage:
    """Polyak averaging: the weights of `average` follow those of `latest`."""

    def __init__(self, average: nn.Module, latest: nn.Module) -> None:
        self._weights = list(zip(average.parameters(), latest.parameters(), strict=True))
        self._buffers = list(zip(average.buffers(), latest.buffers(), strict=True))

    @torch.no_grad()
    def update(self, rate: float) -> None:
        for average, latest in self._weights:
            average.lerp_(latest, rate)
        for copy, original in self._buffers:
            copy.copy_(original)
