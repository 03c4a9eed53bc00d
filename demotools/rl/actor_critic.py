"""What PPO and SAC both have: reward signals, and BC before and beside them."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from demotools import plugins
from demotools.policy.agent_states import AgentMemories
from demotools.policy.distributions import HybridDistribution
from demotools.policy.encoders.default import Body
from demotools.policy.memory import Past
from demotools.rl.batch import Batch, Transitions, before
from demotools.rl.interfaces import AuxiliaryUpdate, OnlineTrainer, TrainingContext
from demotools.rl.rewards.signals import RewardSignals
from demotools.rl.schedules import scheduled

_FINAL_LEARNING_RATE = 1e-10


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
        memory = context.settings.network_settings.memory
        self.sequence_length = memory.sequence_length if memory else 1
        self._critic_memories = AgentMemories(self.policy.memory_size)

    @property
    def critic_body(self) -> Body:
        raise NotImplementedError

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
        if self.policy.memory_size and self.critic_body is not self.policy.body:
            transitions = self._with_critic_memories(transitions)
        self.add_transitions(transitions)

    @torch.no_grad()
    def _with_critic_memories(self, steps: Transitions) -> Transitions:
        """The critic follows each episode as the policy does, so that no chunk starts blank."""
        recalled = np.empty((len(steps), self.policy.memory_size), np.float32)
        waiting = np.arange(len(steps))
        while len(waiting):  # Each episode's earliest step that is left.
            episodes, firsts = np.unique(steps.episodes[waiting], return_index=True)
            rows, waiting = waiting[firsts], np.delete(waiting, firsts)
            recalled[rows] = self._critic_memories.recall(episodes)
            memories, *observations = (
                torch.from_numpy(column[rows]).to(self.device)
                for column in (recalled, *steps.observations)
            )
            _, kept = self.critic_body.advance(self.policy.inputs(observations), Past(memories))
            self._critic_memories.keep(episodes, kept.cpu().numpy())
        self._critic_memories.forget(steps.episodes[steps.terminated | steps.truncated])
        return replace(steps, memories=np.concatenate([steps.memories, recalled[:, None]], axis=1))

    def add_transitions(self, transitions: Transitions) -> None:
        raise NotImplementedError

    def take_over_trained_policy(self) -> None:
        self.starting_policy.load_state_dict(self.policy.state_dict())

    def anchor_loss(
        self, batch: Batch, distribution: HybridDistribution, progress: float
    ) -> Tensor | float:
        """A penalty for leaving a trained start. It fades out as `progress` nears 1."""
        if not self.began_trained or progress >= 1:
            return 0.0
        start = self.starting_policy(*before(batch))
        return (1 - progress) ** 2 * distribution.divergence(start)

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
