"""A behavior's reward signals, as the columns of one tensor."""

from typing import cast

import torch
from torch import Tensor, nn

from demotools import plugins
from demotools.config.rewards import RewardSettings
from demotools.errors import DemotoolsError
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.rl.batch import Batch
from demotools.rl.interfaces import GoalSignal, RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics


class RewardSignals(nn.Module):
    gammas: Tensor
    strengths: Tensor
    is_episodic: Tensor
    shares: Tensor
    unlogged_rewards: Tensor

    def __init__(self, context: TrainingContext) -> None:
        super().__init__()
        settings = context.settings.reward_signals or {"extrinsic": RewardSettings(strength=0)}
        self.by_name = nn.ModuleDict({n: _build(n, part, context) for n, part in settings.items()})
        # A switched-off signal's value has only noise to offer, so it is left out of the mean.
        is_on = [part.strength != 0 for part in settings.values()]
        self._metrics = context.metrics
        self.is_any_on = any(is_on)
        self.has_task_reward = "extrinsic" in settings and settings["extrinsic"].strength != 0
        for name, values in {
            "gammas": [part.gamma for part in settings.values()],
            "strengths": [part.strength for part in settings.values()],
            "is_episodic": [not signal.pays_for_novelty for signal in self._signals],
            "shares": [on / max(sum(is_on), 1) for on in is_on],
            "unlogged_rewards": [0.0] * len(settings),
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    @property
    def _signals(self) -> list[RewardSignal]:
        return cast(list[RewardSignal], list(self.by_name.values()))

    @property
    def goal(self) -> GoalSignal | None:
        goals = (signal for signal in self._signals if isinstance(signal, GoalSignal))
        return None if self.has_task_reward else next(goals, None)

    def __len__(self) -> int:
        return len(self.by_name)

    @torch.no_grad()
    def rewards(self, batch: Batch) -> Tensor:
        columns = [signal.rewards(batch) for signal in self._signals]
        for name, column in zip(self.by_name, columns, strict=True):
            if column.shape != batch.rewards.shape:
                raise DemotoolsError(
                    f"The reward signal '{name}' gave the shape {list(column.shape)} for "
                    f"{len(batch)} steps. Return one reward per step."
                )
        return torch.stack(columns, dim=1) * self.strengths

    def discounts(self, batch: Batch) -> Tensor:
        """[N, signals]. Only termination zeroes one: a time limit still bootstraps."""
        return self.gammas * ~(batch.terminated[:, None] & self.is_episodic)

    def learning(self, novelty: bool | None = None) -> list[RewardSignal]:
        """The signals that have an update: all, or those that do or do not pay for novelty."""
        return [
            signal
            for signal in self._signals
            if type(signal).update is not RewardSignal.update
            and novelty in (None, signal.pays_for_novelty)
        ]

    def log_rewards(self, batch: Batch, rewards: Tensor) -> None:
        """Each signal's reward per episode: its total over the number of episodes that ended."""
        self.unlogged_rewards += rewards.sum(dim=0)
        if episodes := int((batch.terminated | batch.truncated).sum()):
            self._metrics.add(self.tagged("Reward", self.unlogged_rewards), episodes)
            self.unlogged_rewards = torch.zeros_like(self.unlogged_rewards)

    def tagged(self, what: str, values: Tensor) -> Metrics:
        tags = (f"Policy/{name.capitalize()} {what}" for name in self.by_name)
        return dict(zip(tags, values.detach(), strict=True))


def _build(name: str, settings: RewardSettings, context: TrainingContext) -> RewardSignal:
    try:
        signal = plugins.load_plugin(plugins.REWARD_SIGNALS, name)(settings, context)
    except ImageTooSmallError as error:
        raise ImageTooSmallError(f"reward_signals.{name}.{error}") from None
    return signal.to(context.policy.device)
