"""The network that acts: a normalizer, a backbone, an action head and any residual actor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple

import torch
from torch import Tensor, nn

from demotools import plugins
from demotools.errors import DemotoolsError
from demotools.policy.backbone import Backbone
from demotools.policy.config import DEFAULT_ENCODER, PolicyConfig
from demotools.policy.episode_start import BLANK_FLAG, guarded_state, guarded_state_to_onnx
from demotools.policy.heads.base import Action, ActionDistribution, ActionHead
from demotools.policy.history import ObservationHistory
from demotools.policy.normalizer import EncoderInputs, Normalizer, Value
from demotools.policy.onnx.graph import OnnxGraph
from demotools.policy.recurrent import RecurrentState, without_burn_in
from demotools.policy.registry import look_up, with_defaults
from demotools.policy.residual import ResidualActor
from demotools.policy.state import HISTORY, LSTM, StateLayout
from demotools.spec import ActionBounds, BehaviorSpec, ObservationSpec, Runtime


class Observation(NamedTuple, Generic[Value]):
    sensors: Sequence[Value]  # One [N, ...] each. Images may be uint8.
    action_masks: Value  # [N, sum of branches], True = allowed.


class Policy(nn.Module):
    is_seen: Tensor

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
        self.unity_runtime: Runtime | None = None  # If the link or the demos revealed it.
        # Checksums of the episodes that it has learned from. None: unknown, so it may be any.
        self.cloned_episodes: set[int] | None = set()

        self.normalizer = Normalizer(
            spec,
            config.network.normalize,
            config.encoder.type == DEFAULT_ENCODER.type,
            config.new_values,
        )
        size, self.history, encoded = spec.vector_size, None, spec
        if config.history and size:
            self.history = ObservationHistory(size, config.history)
            changes = ObservationSpec((self.history.output_size,), HISTORY)
            encoded = replace(spec, observation_specs=(*spec.observation_specs, changes))
        self.register_buffer("is_seen", _seen_values(size, config), persistent=False)
        self.backbone = Backbone(encoded, config.network, config.encoder)
        head_type, settings = look_up(plugins.ACTION_HEADS, config.action_head)
        self.head: ActionHead = head_type(settings, spec.action_spec, self.backbone.output_size)
        sizes = {HISTORY: self.history.state_size if self.history else 0, **self.head.state_sizes}
        self.residual, context_size = None, encoded.vector_size
        # Plain vectors tell a residual actor all, and features would only slow it.
        is_plain = size == sum(sensor.size for sensor in spec.observation_specs)
        self.shares_features = not is_plain or self.lstm_size > 0
        if config.residual:
            self.requires_grad_(False)
            context_size += self.shares_features * self.backbone.output_size
            self.residual = ResidualActor(config.residual, spec.action_spec, context_size)
            sizes |= self.residual.state_sizes
        # An LSTM alone keeps the `memory_size` that ML-Agents would export.
        self.state_layout = StateLayout(
            {LSTM: self.lstm_size, **sizes, BLANK_FLAG: any(sizes.values())}
        )

    @property
    def device(self) -> torch.device:
        return self.normalizer.shift.device

    @property
    def lstm_size(self) -> int:
        return self.config.network.memory_size

    def inputs(self, sensors: Sequence[Tensor], earlier: Tensor | None) -> EncoderInputs[Tensor]:
        """`earlier` holds the raw vectors of the steps before, for a policy with history."""
        inputs = self.normalizer(sensors)
        if not self.config.changes_inputs:
            return inputs
        parts = [inputs.vector]
        if self.history:
            parts.append(self.history(self.normalizer.joined_vectors(sensors), earlier))
        return inputs._replace(vector=torch.cat(parts, dim=1) * self.is_seen)

    def features(self, sensors: Sequence[Tensor], recurrent: RecurrentState | None) -> Tensor:
        """For RL, where rows may form sequences."""
        return self.backbone(self.inputs(sensors, None), recurrent)[0]

    def forward(
        self, sensors: Sequence[Tensor], masks: Tensor, recurrent: RecurrentState | None = None
    ) -> ActionDistribution:
        """For training a `DistributionHead`, or a residual actor on its inputs: the last sensor."""
        if self.residual:
            return self.residual(without_burn_in(sensors[-1], recurrent), masks)
        return self.head(self.features(sensors, recurrent), masks)

    @property
    def has_only_lstm_state(self) -> bool:
        return list(self.state_layout.slices) == [LSTM]

    def update_normalizer(self, sensors: Sequence[Tensor]) -> None:
        self.normalizer.update(sensors, only_new_values=bool(self.residual))

    def initial_state(self, agents: int) -> Tensor:
        return torch.zeros(agents, self.state_layout.size, device=self.device)

    def step(
        self, observation: Observation[Tensor], state: Tensor, deterministic: bool = False
    ) -> tuple[Action[Tensor], Tensor]:
        """One decision of each of N agents, and their states for the next."""
        layout, residual = self.state_layout, self.residual
        action, context, parts = self._base_step(
            observation, state, deterministic or bool(residual)
        )
        if residual:
            inputs, masks = residual.inputs(context, action), observation.action_masks
            action, changed = residual.sample(inputs, masks, parts, deterministic)
            parts |= changed
        return action, layout.join(parts) if layout.size else state

    def residual_inputs(
        self, observation: Observation[Tensor], state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What `step` shows the residual actor, and the frozen policy's next state."""
        assert self.residual is not None
        action, context, parts = self._base_step(observation, state, deterministic=True)
        next_state = self.state_layout.join(parts) if self.state_layout.size else state
        return self.residual.inputs(context, action), next_state

    def _base_step(
        self, observation: Observation[Tensor], state: Tensor, deterministic: bool
    ) -> tuple[Action[Tensor], Tensor, dict[str, Any]]:
        """The head's action, a residual actor's context, and the next state's slices."""
        layout, (sensors, masks), earlier = self.state_layout, observation, None
        changed = {}
        if flag := layout.slices.get(BLANK_FLAG):
            state, changed[BLANK_FLAG] = guarded_state(sensors, state, flag)
        parts = layout.split(state)
        if self.history:
            vector = self.normalizer.joined_vectors(sensors)
            earlier, changed[HISTORY] = self.history.step(vector, parts[HISTORY])
        recurrent = RecurrentState(parts[LSTM]) if self.lstm_size else None
        inputs = self.inputs(sensors, earlier)
        features, changed[LSTM] = self.backbone(inputs, recurrent)
        action, of_head = self.head.sample(features, masks, parts, deterministic)
        context = inputs.vector
        if self.residual and self.shares_features:
            context = torch.cat([context, features], dim=1)
        return action, context, {**parts, **changed, **of_head}

    def to_onnx(
        self, graph: OnnxGraph, observation: Observation[str], state: str, deterministic: bool
    ) -> tuple[Action[str], str]:
        layout, (sensors, masks), changes = self.state_layout, observation, ""
        changed = {}
        if flag := layout.slices.get(BLANK_FLAG):
            state, changed[BLANK_FLAG] = guarded_state_to_onnx(
                graph, self.spec, sensors, state, graph.columns(state, flag)
            )
        parts = layout.split_onnx(graph, state)
        if self.history:
            vector = self.normalizer.joined_vectors_to_onnx(graph, sensors)
            changes, changed[HISTORY] = self.history.to_onnx(graph, vector, parts[HISTORY])
        inputs = self.normalizer.to_onnx(graph, sensors)
        vector = graph.concat([inputs.vector, changes])
        if self.config.ignored_values:
            vector = graph.op("Mul", vector, self.is_seen)
        inputs = inputs._replace(vector=vector)
        features, changed[LSTM] = self.backbone.to_onnx(graph, inputs, parts.get(LSTM, ""))
        residual = self.residual
        action, of_head = self.head.to_onnx(
            graph, features, masks, parts, deterministic or bool(residual)
        )
        changed |= of_head
        if residual:
            context = graph.concat([vector, features if self.shares_features else ""])
            action, own = residual.to_onnx(graph, context, action, masks, parts, deterministic)
            changed |= own
        return action, layout.join_onnx(graph, parts | changed)


def _seen_values(size: int, config: PolicyConfig) -> Tensor:
    """1 for each of the encoder's vector inputs, or 0 for an ignored value and its history."""
    if (last := max(config.ignored_values, default=-1)) >= size:
        raise DemotoolsError(
            f"policy.ignored_values has {last}, but the vector sensors have {size} values. "
            "Count them from 0."
        )
    is_seen = torch.ones(1 + config.history, size)
    for index in config.ignored_values:
        is_seen[:, index] = 0
    return is_seen.view(-1)


def copy_of_weights(policy: Policy) -> Mapping[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in policy.state_dict().items()}


def _require_learnable(spec: BehaviorSpec) -> None:
    if not sum(sensor.size for sensor in spec.observation_specs):
        raise DemotoolsError("The agent has no observations to learn from. Give it a sensor.")
    if not spec.action_spec.continuous_size + spec.action_spec.discrete_size:
        raise DemotoolsError("The agent has no actions to learn.")
