"""The network that acts: a normalizer, a backbone and an action head."""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple

import torch
from torch import Tensor, nn

from demotools import plugins
from demotools.errors import DemotoolsError
from demotools.policy.backbone import Backbone
from demotools.policy.config import PolicyConfig
from demotools.policy.heads.base import Action, ActionDistribution, ActionHead
from demotools.policy.normalizer import Normalizer, Value
from demotools.policy.onnx.graph import OnnxGraph
from demotools.policy.recurrent import RecurrentState
from demotools.policy.registry import look_up, with_defaults
from demotools.policy.state import LSTM, StateLayout
from demotools.spec import ActionBounds, BehaviorSpec


class Observation(NamedTuple, Generic[Value]):
    sensors: Sequence[Value]  # One [N, ...] each. Images may be uint8.
    action_masks: Value  # [N, sum of branches], True = allowed.


class Policy(nn.Module):
    def __init__(
        self, spec: BehaviorSpec, config: PolicyConfig, action_bounds: ActionBounds | None = None
    ) -> None:
        super().__init__()
        _require_learnable(spec)
        resolved = {
            "encoder": with_defaults(plugins.ENCODERS, config.encoder),
            "action_head": with_defaults(plugins.ACTION_HEADS, config.action_head),
        }
        self.spec, self.config = spec, config.model_copy(update=resolved)
        self.action_bounds = action_bounds
        # Checksums of the episodes that it has learned from. None: unknown, so it may be any.
        self.cloned_episodes: set[int] | None = set()

        self.normalizer = Normalizer(spec, config.network.normalize)
        self.backbone = Backbone(spec, config.network, config.encoder)
        head_type, settings = look_up(plugins.ACTION_HEADS, config.action_head)
        self.head: ActionHead = head_type(settings, spec.action_spec, self.backbone.output_size)
        self.state_layout = StateLayout({LSTM: self.lstm_size, **self.head.state_sizes})

    @property
    def device(self) -> torch.device:
        return self.normalizer.shift.device

    @property
    def lstm_size(self) -> int:
        return self.config.network.memory_size

    def features(self, sensors: Sequence[Tensor], recurrent: RecurrentState | None) -> Tensor:
        """For training, where rows may form sequences."""
        return self.backbone(self.normalizer(sensors), recurrent)[0]

    def forward(
        self, sensors: Sequence[Tensor], masks: Tensor, recurrent: RecurrentState | None = None
    ) -> ActionDistribution:
        """For training a policy that has a `DistributionHead`."""
        return self.head(self.features(sensors, recurrent), masks)

    def initial_state(self, agents: int) -> Tensor:
        return torch.zeros(agents, self.state_layout.size, device=self.device)

    def step(
        self, observation: Observation[Tensor], state: Tensor, deterministic: bool = False
    ) -> tuple[Action[Tensor], Tensor]:
        """One decision of each of N agents, and their states for the next."""
        parts = self.state_layout.split(state)
        recurrent = RecurrentState(parts[LSTM]) if self.lstm_size else None
        features, parts[LSTM] = self.backbone(self.normalizer(observation.sensors), recurrent)
        action, changed = self.head.sample(features, observation.action_masks, parts, deterministic)
        return action, self.state_layout.join({**parts, **changed}) if state.shape[1] else state

    def to_onnx(
        self, graph: OnnxGraph, observation: Observation[str], state: str, deterministic: bool
    ) -> tuple[Action[str], str]:
        parts = self.state_layout.split_onnx(graph, state)
        inputs = self.normalizer.to_onnx(graph, observation.sensors)
        features, parts[LSTM] = self.backbone.to_onnx(graph, inputs, parts.get(LSTM, ""))
        masks = observation.action_masks
        action, changed = self.head.to_onnx(graph, features, masks, parts, deterministic)
        return action, self.state_layout.join_onnx(graph, {**parts, **changed})


def copy_of_weights(policy: Policy) -> Mapping[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in policy.state_dict().items()}


def _require_learnable(spec: BehaviorSpec) -> None:
    if not sum(sensor.size for sensor in spec.observation_specs):
        raise DemotoolsError("The agent has no observations to learn from. Give it a sensor.")
    if not spec.action_spec.continuous_size + spec.action_spec.discrete_size:
        raise DemotoolsError("The agent has no actions to learn.")
