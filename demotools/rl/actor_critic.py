"""What PPO and SAC both have: reward signals, and BC before and beside them."""

from copy import deepcopy
from typing import Any, cast

import torch
from torch import Tensor, nn

from demotools import plugins
from demotools.config.behavior import RewardSettings
from demotools.nn.distribution import HybridDistribution
from demotools.rl.batch import Batch, Transitions
from demotools.rl.interfaces import AuxiliaryUpdate, OnlineTrainer, RewardSignal, TrainingContext
from demotools.rl.metrics import Figures
from demotools.rl.schedules import scheduled

_FINAL_LEARNING_RATE = 1e-10


class RewardSignals(nn.Module):
    """The configured signals, as the columns of one tensor."""

    def __init__(self, context: TrainingContext) -> None:
        super().__init__()
        settings = context.settings.reward_signals or {"extrinsic": RewardSettings(strength=0)}
        self.by_name = nn.ModuleDict(
            {
                name: plugins.load_plugin(plugins.REWARD_SIGNALS, name)(own, context)
                for name, own in settings.items()
            }
        )
        self._signals = cast(list[RewardSignal], list(self.by_name.values()))
        device = context.policy.device
        self.gammas = torch.tensor([own.gamma for own in settings.values()], device=device)
        self._strengths = torch.tensor([own.strength for own in settings.values()], device=device)
        # A switched-off signal's head has only noise to offer, so it is left out of the mean.
        is_on = self._strengths != 0
        self.is_any_on = bool(is_on.any())
        self.shares = is_on / is_on.sum().clamp_min(1)

    def __len__(self) -> int:
        return len(self._signals)

    @torch.no_grad()
    def rewards(self, batch: Batch) -> Tensor:
        return (
            torch.stack([signal.rewards(batch) for signal in self._signals], dim=1)
            * self._strengths
        )

    def backups(self, batch: Batch, rewards: Tensor, next_values: Tensor) -> Tensor:
        """Only a true ending has no future: a time limit bootstraps from the final observation."""
        return rewards + self.gammas * next_values * ~batch.terminated[:, None]

    def update(self, batch: Batch) -> Figures:
        return {
            tag: value for signal in self._signals for tag, value in signal.update(batch).items()
        }

    def tagged(self, what: str, values: Tensor) -> Figures:
        tags = (f"Policy/{name.capitalize()} {what}" for name in self.by_name)
        return dict(zip(tags, values.detach(), strict=True))


class ActorCritic(OnlineTrainer):
    saved = (*OnlineTrainer.saved, "updates", "began_trained")

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.signals = RewardSignals(context)
        self.cloning: AuxiliaryUpdate | None = None
        if settings := context.settings.behavioral_cloning:
            self.cloning = plugins.load_plugin(plugins.AUXILIARY_UPDATES, "behavioral_cloning")(
                settings, context
            )
        self.starting_policy = deepcopy(self.policy).requires_grad_(False)
        self.updates = 0
        self.began_trained = context.policy_is_trained
        self._unlogged_rewards = torch.zeros(len(self.signals), device=self.device)

    @property
    def offline_updates_left(self) -> int:
        return self.cloning.pretraining_left if self.cloning and not self.steps else 0

    def update_offline(self) -> None:
        assert self.cloning is not None
        self.context.metrics.add(self.cloning.pretrain())
        self.began_trained = True

    def learn(self, transitions: Transitions) -> None:
        if self.began_trained and not self.steps:
            self.take_over_trained_policy()
        self.steps += len(transitions)
        self.absorb(transitions)

    def absorb(self, transitions: Transitions) -> None:
        raise NotImplementedError

    def take_over_trained_policy(self) -> None:
        self.starting_policy.load_state_dict(self.policy.state_dict())

    def tether(
        self, batch: Batch, distribution: HybridDistribution, progress: float
    ) -> Tensor | float:
        """A penalty for leaving a trained start. It fades out as `progress` nears 1."""
        if not self.began_trained or progress >= 1:
            return 0.0
        start = self.starting_policy(batch.observations, batch.action_masks)
        return (1 - progress) ** 2 * distribution.drift_from(start)

    def learning_rate(self, step: int) -> float:
        own: Any = self.context.settings.hyperparameters
        progress = step, self.context.settings.max_steps
        return scheduled(
            own.learning_rate_schedule, own.learning_rate, _FINAL_LEARNING_RATE, *progress
        )

    def log_rewards(self, batch: Batch, rewards: Tensor) -> None:
        """Each signal's reward per episode: its total over the number of episodes that ended."""
        self._unlogged_rewards += rewards.sum(dim=0)
        if episodes := int((batch.terminated | batch.truncated).sum()):
            self.context.metrics.add(
                self.signals.tagged("Reward", self._unlogged_rewards), episodes
            )
            self._unlogged_rewards = torch.zeros_like(self._unlogged_rewards)
