"""What the RL trainers share: reward signals, BC before and beside them, and an anchor policy."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from demotools import plugins
from demotools.policy.agent_states import AgentStates
from demotools.policy.backbone import Backbone
from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy
from demotools.policy.recurrent import RecurrentState
from demotools.rl.batch import Batch, Transitions, in_episode_order
from demotools.rl.interfaces import AuxiliaryUpdate, OnlineTrainer, TrainingContext
from demotools.rl.residual_inputs import residual_input_filler
from demotools.rl.reward_check import RewardCheck
from demotools.rl.schedules import scheduled


class ActorCritic(OnlineTrainer):
    saved = (*OnlineTrainer.saved, "updates", "is_pretrained")
    takes_residual_actor = True

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        assert context.signals is not None
        self.signals = context.signals
        self.cloning: AuxiliaryUpdate | None = None
        if (settings := context.settings.behavioral_cloning) and not self.needs_trained_policy:
            cloning_type = plugins.load_plugin(plugins.AUXILIARY_UPDATES, "behavioral_cloning")
            self.cloning = cloning_type(settings, context)
        # The policy as RL found it. Early updates are penalized for moving away from it.
        self.anchor_policy = deepcopy(self.policy).requires_grad_(False).eval()
        self.updates = 0
        self.is_pretrained = context.policy_is_trained
        self._unlogged_rewards = torch.zeros(len(self.signals), device=self.device)
        memory = context.settings.network_settings.memory
        self.sequence_length = memory.sequence_length if memory else 1
        self._critic_states = AgentStates(self.policy.lstm_size)
        self._with_residual_inputs = residual_input_filler(self.policy)
        self._reward_check = None
        if (replayed := context.settings.demo_replay) and self.signals.has_task_reward:
            played = context.demos(replayed.demo_path).as_played()
            self._reward_check = RewardCheck(played) if played else None

    @property
    def critic_backbone(self) -> Backbone | None:
        """None if the critic has none of its own."""
        raise NotImplementedError

    def add_transitions(self, transitions: Transitions) -> None:
        raise NotImplementedError

    @property
    def starting_policy(self) -> Policy:
        return self.anchor_policy

    @property
    def policy_version(self) -> int:
        return self.updates

    @property
    def offline_updates_left(self) -> int:
        return self.cloning.pretraining_left if self.cloning and not self.steps else 0

    def update_offline(self) -> None:
        assert self.cloning is not None
        self.context.metrics.add(self.cloning.pretrain())
        self.is_pretrained = True

    def learn(self, transitions: Transitions) -> None:
        if self.is_pretrained and not self.steps:
            self.begin_fine_tuning()
        self.steps += len(transitions)
        if self._reward_check and self._reward_check.finds_stale(transitions):
            self._reward_check = None
            self.stop_demo_replay()
        transitions = self._with_residual_inputs(transitions)
        if self.policy.lstm_size and (backbone := self.critic_backbone):
            with evaluating(backbone):
                transitions = self._with_critic_states(transitions, backbone)
        self.add_transitions(transitions)

    def stop_demo_replay(self) -> None:
        raise NotImplementedError

    def continue_from(self, steps: int) -> None:
        super().continue_from(steps)
        self.begin_fine_tuning()

    def begin_fine_tuning(self) -> None:
        self.anchor_policy.load_state_dict(self.policy.state_dict())

    def _with_critic_states(self, steps: Transitions, backbone: Backbone) -> Transitions:
        """The critic follows each episode as the policy does, so that no sequence starts blank."""
        states = np.empty((len(steps), self.policy.lstm_size), np.float32)
        for episodes, rows in in_episode_order(steps.episode_id):
            states[rows] = self._critic_states.get(episodes)
            state, *sensors = (
                torch.from_numpy(column[rows]).to(self.device)
                for column in (states, *steps.observations)
            )
            _, next_state = backbone(self.policy.normalizer(sensors), RecurrentState(state))
            self._critic_states.set(episodes, next_state.cpu().numpy())
        self._critic_states.reset(steps.episode_id[steps.terminated | steps.truncated])
        return replace(
            steps, lstm_state=np.concatenate([steps.lstm_state, states[:, None]], axis=1)
        )

    def learning_rate(self, step: int) -> float:
        settings: Any = self.context.settings.hyperparameters
        ends = settings.learning_rate, settings.final_learning_rate
        return scheduled(
            settings.learning_rate_schedule, *ends, step, self.context.settings.max_steps
        )

    def log_rewards(self, batch: Batch, rewards: Tensor) -> None:
        """Each signal's reward per episode: its total over the number of episodes that ended."""
        self._unlogged_rewards += rewards.sum(dim=0)
        if episodes := int((batch.terminated | batch.truncated).sum()):
            self.context.metrics.add(
                self.signals.tagged("Reward", self._unlogged_rewards), episodes
            )
            self._unlogged_rewards = torch.zeros_like(self._unlogged_rewards)
