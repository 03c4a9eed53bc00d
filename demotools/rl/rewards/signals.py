"""A behavior's reward signals, as the columns of one tensor."""

import torch
from torch import Tensor, nn

from demotools import plugins
from demotools.config.behavior import RewardSettings
from demotools.errors import DemotoolsError
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.rl.batch import Batch
from demotools.rl.interfaces import RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics


class RewardSignals(nn.Module):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__()
        settings = context.settings.reward_signals or {"extrinsic": RewardSettings(strength=0)}
        self._signals = [_build(name, own, context) for name, own in settings.items()]
        self.by_name = nn.ModuleDict(dict(zip(settings, self._signals, strict=True)))
        device = context.policy.device
        self.gammas = torch.tensor([own.gamma for own in settings.values()], device=device)
        self._strengths = torch.tensor([own.strength for own in settings.values()], device=device)
        self._stops_at_endings = torch.tensor(
            [not signal.pays_for_novelty for signal in self._signals], device=device
        )
        # A switched-off signal's head has only noise to offer, so it is left out of the mean.
        is_on = self._strengths != 0
        self.is_any_on = bool(is_on.any())
        self.shares = is_on / is_on.sum().clamp_min(1)

    def __len__(self) -> int:
        return len(self._signals)

    @torch.no_grad()
    def rewards(self, batch: Batch) -> Tensor:
        columns = [signal.rewards(batch) for signal in self._signals]
        for name, column in zip(self.by_name, columns, strict=True):
            if column.shape != batch.rewards.shape:
                raise DemotoolsError(
                    f"The reward signal '{name}' gave the shape {list(column.shape)} for "
                    f"{len(batch)} steps. Return one reward per step."
                )
        return torch.stack(columns, dim=1) * self._strengths

    def td_targets(self, batch: Batch, rewards: Tensor, next_values: Tensor) -> Tensor:
        """Only a true ending has no future: a time limit bootstraps from the final observation."""
        has_future = ~(batch.terminated[:, None] & self._stops_at_endings)
        return rewards + self.gammas * next_values * has_future

    def learning(self, novelty: bool | None = None) -> list[RewardSignal]:
        """The signals that have an update: all, or those that do or do not pay for novelty."""
        return [
            signal
            for signal in self._signals
            if type(signal).update is not RewardSignal.update
            and novelty in (None, signal.pays_for_novelty)
        ]

    def tagged(self, what: str, values: Tensor) -> Metrics:
        tags = (f"Policy/{name.capitalize()} {what}" for name in self.by_name)
        return dict(zip(tags, values.detach(), strict=True))


def _build(name: str, settings: RewardSettings, context: TrainingContext) -> RewardSignal:
    try:
        signal = plugins.load_plugin(plugins.REWARD_SIGNALS, name)(settings, context)
    except ImageTooSmallError as error:
        raise ImageTooSmallError(f"reward_signals.{name}.{error}") from None
    return signal.to(context.policy.device)
