"""torch's AdamW, as a module, so that its state is saved with whichever module holds it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

State = dict[str, dict[str, Tensor]]  # By parameter name.


class Optimizer(nn.Module):
    def __init__(self, trained: Mapping[str, nn.Module | Tensor], weight_decay: float = 0) -> None:
        """`trained` must already be on its device."""
        super().__init__()
        named: dict[str, Tensor] = {}
        for name, part in trained.items():
            named |= dict(
                part.named_parameters(name) if isinstance(part, nn.Module) else [(name, part)]
            )
        self._trained = {name: p for name, p in named.items() if p.numel() and p.requires_grad}
        self._adam = torch.optim.AdamW(
            self._trained.values(), weight_decay=weight_decay, fused=True
        )

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """Take one step. Parameters that `loss` does not depend on stay as they are."""
        (group,) = self._adam.param_groups
        group["lr"] = learning_rate
        for parameter in group["params"]:
            parameter.grad = None
        loss.backward(inputs=group["params"])
        self._adam.step()

    def get_extra_state(self) -> State:
        state = self._adam.state
        return {name: dict(state[each]) for name, each in self._trained.items() if each in state}

    def set_extra_state(self, state: State) -> None:
        indices = {name: index for index, name in enumerate(self._trained)}
        for name, own in state.items():
            # The fused kernel takes its operands' sizes on trust.
            shape = self._trained[name].shape if name in indices else None
            expected = {"step": (), "exp_avg": shape, "exp_avg_sq": shape}
            if {key: value.shape for key, value in own.items()} != expected:
                raise RuntimeError(f"The optimizer's state does not fit the parameter {name}.")
        by_index = {
            indices[name]: {key: value.contiguous().clone() for key, value in own.items()}
            for name, own in state.items()
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": by_index})
