"""The network that acts, and the only place where raw samples become environment actions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from demotools.config.behavior import NetworkSettings
from demotools.envs.agent_env import DecisionSteps
from demotools.errors import DemotoolsError
from demotools.policy.agent_states import AgentMemories
from demotools.policy.distributions import Branches, HybridDistribution
from demotools.policy.encoders.default import Body
from demotools.policy.heads.mixture import MixtureDistribution, MixtureHead
from demotools.policy.layers import linear
from demotools.policy.memory import Past
from demotools.policy.normalizer import Inputs
from demotools.spec import ActionBuffers, Array, BehaviorSpec

# "clip" is PPO's clip(sample, -3, 3) / 3, and "tanh" is SAC's.
Squash = Literal["clip", "tanh"]

CLIP_RANGE = 3.0
LOG_STD_RANGE = (-10.0, 2.0)
TANH_EDGE = 0.99


@dataclass(frozen=True)
class Architecture:
    network: NetworkSettings
    squash: Squash
    # The squash that the weights first learned under. Where it differs, the mean is converted,
    # so that a clone keeps its actions when SAC takes it over.
    learned_squash: Squash
    mixture: int = 1  # Gaussians for the continuous actions.


@dataclass(frozen=True, eq=False)
class ActionInfo:
    actions: ActionBuffers  # For the environment.
    raw_continuous: Array  # The samples before squashing.
    memories: Array  # [N, memory_size], as they were before these observations.


class Policy(nn.Module):
    def __init__(self, spec: BehaviorSpec, architecture: Architecture) -> None:
        super().__init__()
        _require_learnable(spec)
        self.spec, self.architecture = spec, architecture
        self.inputs = Inputs(spec, architecture.network.normalize)
        self.body = Body(spec, architecture.network)
        self.memory_size = architecture.network.memory_size
        self.memories = AgentMemories(self.memory_size)  # Its caller says when episodes end.
        self.branches = Branches(spec.action_spec)
        self._head_sizes = [spec.action_spec.continuous_size, spec.action_spec.mask_size]
        self.head = linear(self.body.width, sum(self._head_sizes), gain=0.1)
        self.log_std = nn.Parameter(torch.zeros(self._head_sizes[0]))
        # Under SAC, the spread depends on the observation.
        self.log_std_weights = (
            nn.Parameter(torch.zeros(self.body.width, self._head_sizes[0]))
            if architecture.squash == "tanh"
            else None
        )
        self.mixture = None
        if architecture.mixture > 1:
            self.mixture = MixtureHead(self.body.width, architecture.mixture, self._head_sizes[0])

    @property
    def device(self) -> torch.device:
        return self.log_std.device

    def forward(
        self, observations: Sequence[Tensor], masks: Tensor, past: Past | None = None
    ) -> HybridDistribution:
        return self.distribution(self.body.forward(self.inputs.forward(observations), past), masks)

    def distribution(self, hidden: Tensor, masks: Tensor) -> HybridDistribution:
        logits = self.head.forward(hidden)
        if self._head_sizes[0]:
            mean, logits = logits.split_with_sizes(self._head_sizes, dim=1)
        else:  # Spares the backward pass a join.
            mean = logits.new_empty(len(logits), 0)
        log_std = self._log_std(hidden)
        if self.mixture:
            components = self.mixture.forward(hidden, mean)
            return MixtureDistribution(*components, log_std, logits, masks, self.branches)
        return HybridDistribution(self._converted(mean), log_std, logits, masks, self.branches)

    def sample_raw(self, hidden: Tensor, head_output: Tensor) -> Tensor:
        """Raw continuous samples, from the body's output and the head's continuous part."""
        mean = self._converted(head_output)
        return torch.addcmul(mean, self._log_std(hidden).exp(), torch.randn_like(mean))

    def _log_std(self, hidden: Tensor) -> Tensor:
        if self.log_std_weights is None:
            return self.log_std
        return (self.log_std + hidden @ self.log_std_weights).clamp(*LOG_STD_RANGE)

    def _converted(self, mean: Tensor) -> Tensor:
        if self.architecture.squash == self.architecture.learned_squash:
            return mean
        if self.architecture.squash == "clip":
            return CLIP_RANGE * mean.tanh()
        inside = (mean / CLIP_RANGE).clamp(-TANH_EDGE, TANH_EDGE)
        return inside.atanh() + (mean / CLIP_RANGE - inside)

    def squash(self, raw: Tensor) -> Tensor:
        """Raw samples as environment actions, in [-1, 1]."""
        if self.architecture.squash == "tanh":
            return raw.tanh()
        return (raw / CLIP_RANGE).clamp(-1, 1)

    def action_errors(self, raw: Tensor, targets: Tensor) -> Tensor:
        """`squash(raw) - targets`, with a gradient that does not vanish at the bounds."""
        if self.architecture.squash == "clip":
            unsquashed = raw / CLIP_RANGE
        else:  # tanh never reaches 1, so chasing it would push the mean out without end.
            unsquashed, targets = raw, targets.clamp(-TANH_EDGE, TANH_EDGE)
        return unsquashed + (self.squash(raw) - unsquashed).detach() - targets

    def squashed_log_probs(self, distribution: HybridDistribution, raw: Tensor) -> Tensor:
        """The log density of each of tanh(raw)'s values."""
        log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
        return distribution.continuous_log_probs(raw) - log_slope

    @torch.no_grad()
    def set_action_noise(self, std: Tensor) -> None:
        """Set the spread of the continuous actions, in environment scale."""
        self.log_std.copy_((std * self._raw_per_action).log())

    @property
    def action_noise(self) -> Tensor:
        return self.log_std.detach().exp() / self._raw_per_action

    @property
    def _raw_per_action(self) -> float:
        return CLIP_RANGE if self.architecture.squash == "clip" else 1.0

    @torch.inference_mode()
    def get_action(
        self,
        decisions: DecisionSteps,
        deterministic: bool = False,
        memories: AgentMemories | None = None,
    ) -> ActionInfo:
        memories = memories or self.memories
        recalled = memories.recall(decisions.agent_ids)
        masks, before, *observations = (
            torch.from_numpy(rows).to(self.device)
            for rows in (decisions.action_masks, recalled, *decisions.observations)
        )
        hidden, after = self.body.advance(self.inputs(observations), Past(before))
        memories.keep(decisions.agent_ids, after.cpu().numpy())
        distribution = self.distribution(hidden, masks)
        action = distribution.mode() if deterministic else distribution.sample()
        actions = ActionBuffers(
            self.squash(action.continuous).cpu().numpy(),
            action.discrete.cpu().numpy().astype(np.int32),
        )
        return ActionInfo(actions, action.continuous.cpu().numpy(), recalled)


def _require_learnable(spec: BehaviorSpec) -> None:
    if not sum(sensor.size for sensor in spec.observation_specs):
        raise DemotoolsError("The agent has no observations to learn from. Give it a sensor.")
    if not spec.action_spec.continuous_size + spec.action_spec.discrete_size:
        raise DemotoolsError("The agent has no actions to learn.")
